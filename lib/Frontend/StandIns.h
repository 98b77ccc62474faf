// Tells the files that a failed download leaves in place of a model or its
// weights.

#ifndef TENON_FRONTEND_STANDINS_H
#define TENON_FRONTEND_STANDINS_H

#include "tenon/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace tenon {

/// Says what such a file is and what to do, in words that follow "is". Empty
/// for any other file. `wanted` is "a model" or the like.
inline std::string explainStandIn(StringRef content, StringRef wanted) {
  content = content.take_front(4096);
  content.consume_front("\xEF\xBB\xBF");
  content = content.ltrim();
  if (content.starts_with("version https://git-lfs"))
    return "a Git LFS pointer, not " + wanted.str() +
           "; 'git lfs pull' fetches the real file";
  for (StringRef start : {"<!doctype html", "<html", "<head>", "<!-- ", "<?xml"})
    if (content.starts_with_insensitive(start))
      return "a web page, not " + wanted.str() +
             "; download the file that it links to";
  return "";
}

} // namespace tenon

#endif // TENON_FRONTEND_STANDINS_H
