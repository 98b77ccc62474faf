// Which names users may choose, and how any name becomes text.

#ifndef TENON_SUPPORT_NAMES_H
#define TENON_SUPPORT_NAMES_H

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace tenon {

/// Whether `c` may be in the name of a stage, or of a Tenonfile's target.
inline bool isNameCharacter(char c) {
  return llvm::isAlnum(c) || llvm::StringRef("_.+-").contains(c) || c & 0x80;
}

/// Valid UTF-8, since a name from a model or a path may hold any bytes.
inline std::string toText(llvm::StringRef name) {
  return llvm::json::isUTF8(name) ? name.str() : llvm::json::fixUTF8(name);
}

} // namespace tenon

#endif // TENON_SUPPORT_NAMES_H
