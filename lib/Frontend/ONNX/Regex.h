// Turns a regular expression in RE2's syntax into a table of transitions.

#ifndef TENON_FRONTEND_ONNX_REGEX_H
#define TENON_FRONTEND_ONNX_REGEX_H

#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"
#include "llvm/ADT/StringRef.h"

#include <vector>

namespace tenon::onnx_frontend {

/// A deterministic automaton over code points, which starts in state 0.
struct Automaton {
  /// The first code point of each run that the expression treats alike.
  std::vector<int64_t> classStarts;
  /// A row for each state, with the next state for each class.
  std::vector<int64_t> transitions;
  /// For each state, 1 if a text that ends there matches in full.
  std::vector<int64_t> accepts;
};

Result<Automaton> compileRegex(StringRef pattern);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_REGEX_H
