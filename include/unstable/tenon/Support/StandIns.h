// Tells the files that a failed download leaves in place of the real one.

#ifndef TENON_SUPPORT_STANDINS_H
#define TENON_SUPPORT_STANDINS_H

#include "tenon/Support/Result.h"

#include <algorithm>
#include <cctype>

namespace tenon {

/// Says what such a file is and what to do, in words that follow "is". Empty
/// for any other file. `wanted` is "a model" or the like.
inline std::string explainStandIn(std::string_view content,
                                  std::string_view wanted) {
  // A byte order mark and white space may come first.
  content = content.substr(0, 4096);
  content.remove_prefix(std::min(
      content.find_first_not_of("\xEF\xBB\xBF \t\r\n"), content.size()));
  if (content.starts_with("version https://git-lfs"))
    return joinText("a Git LFS pointer, not ", wanted,
                    "; 'git lfs pull' fetches the real file");
  for (std::string_view start :
       {"<!doctype html", "<html", "<head>", "<!-- ", "<?xml"})
    if (std::ranges::equal(content.substr(0, start.size()), start,
                           [](unsigned char c, char lower) {
                             return std::tolower(c) == lower;
                           }))
      return joinText("a web page, not ", wanted,
                      "; download the file that it links to");
  return "";
}

} // namespace tenon

#endif // TENON_SUPPORT_STANDINS_H
