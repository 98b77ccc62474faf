// Turns a regular expression in RE2's syntax into a table of transitions.

#ifndef TENON_FRONTEND_ONNX_REGEX_H
#define TENON_FRONTEND_ONNX_REGEX_H

#include "Unicode.h"
#include "tenon/Support/Result.h"

namespace tenon::onnx_frontend {

/// A deterministic automaton over code points, in the form that `ml.match`
/// takes.
struct Automaton {
  /// Numbers the sets of code points that the expression treats alike.
  RangeMap classes;
  int64_t numClasses = 0;
  /// A row for each state, with an entry for each class.
  std::vector<int64_t> transitions;
  bool matchesEmptyString = false;
};

/// With `matchesInFull`, a match must be a whole string.
Result<Automaton> compileRegex(StringRef pattern, bool matchesInFull = false);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_REGEX_H
