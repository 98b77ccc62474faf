// What Unicode says of code points: their categories and their cases.

#ifndef TENON_FRONTEND_ONNX_UNICODE_H
#define TENON_FRONTEND_ONNX_UNICODE_H

#include "tenon/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <map>
#include <vector>

namespace tenon::onnx_frontend {

constexpr int lastCodePoint = 0x10FFFF;

/// Inclusive ranges of code points.
using Ranges = std::vector<std::pair<int, int>>;

/// The members of a general category such as "L" or "Nd". None if it is not
/// one.
Ranges getCategory(StringRef name);

/// A character and its simple case mappings, of which at least one differs.
struct CasedLetter {
  int point, lower, upper;
};
ArrayRef<CasedLetter> getCasedLetters();

/// Gives each code point the value of the last key that is not above it. Has
/// the key 0.
using RangeMap = std::map<int, int64_t>;

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_UNICODE_H
