// Guesses which name a user meant.

#ifndef TENON_SUPPORT_NEAREST_H
#define TENON_SUPPORT_NEAREST_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <algorithm>

namespace tenon {

/// The one of `names`, which must not be empty, that is most like `word` in any
/// letter case. A missing ending counts as two slips, however long it is.
inline llvm::StringRef findNearest(llvm::StringRef word,
                                   llvm::ArrayRef<llvm::StringRef> names) {
  return std::ranges::min(names, {}, [&](llvm::StringRef name) {
    unsigned distance = word.edit_distance_insensitive(name);
    return name.starts_with_insensitive(word) ? std::min(distance, 2U)
                                              : distance;
  });
}

} // namespace tenon

#endif // TENON_SUPPORT_NEAREST_H
