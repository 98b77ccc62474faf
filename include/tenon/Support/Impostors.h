// Files that a failed download leaves in place of the real one.

#ifndef TENON_SUPPORT_IMPOSTORS_H
#define TENON_SUPPORT_IMPOSTORS_H

#include "tenon/Support/Result.h"

#include <algorithm>
#include <strings.h>

namespace tenon {

/// Fails if `bytes` are such a file. `wanted` is, for example, "a model".
inline Result<> refuseImpostor(std::string_view bytes, const char *wanted) {
  if (bytes.starts_with("version https://git-lfs"))
    return Failure("this is a Git LFS pointer, not ", wanted,
                   "; 'git lfs pull' fetches the real file");
  // A byte order mark and white space may come first.
  bytes.remove_prefix(
      std::min(bytes.find_first_not_of("\xEF\xBB\xBF \t\r\n"), bytes.size()));
  for (std::string_view start : {"<!doctype html", "<html"})
    if (bytes.size() >= start.size() &&
        ::strncasecmp(bytes.data(), start.data(), start.size()) == 0)
      return Failure("this is a web page, not ", wanted,
                     "; download the file that it links to");
  return {};
}

} // namespace tenon

#endif // TENON_SUPPORT_IMPOSTORS_H
