// Suggestions for a misspelt name. Library TenonText, which needs no LLVM.

#ifndef TENON_SUPPORT_SUGGEST_H
#define TENON_SUPPORT_SUGGEST_H

#include <span>
#include <string>
#include <string_view>

namespace tenon {

/// Returns "; did you mean 'X'?" if a candidate is close to `word`, or "".
std::string suggest(std::string_view word,
                    std::span<const std::string> candidates);

} // namespace tenon

#endif // TENON_SUPPORT_SUGGEST_H
