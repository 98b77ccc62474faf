// Holds back the diagnostics of a step whose failure need not end the import.

#ifndef TENON_FRONTEND_ATTEMPT_H
#define TENON_FRONTEND_ATTEMPT_H

#include "mlir/IR/Diagnostics.h"
#include "tenon/Support/LLVM.h"

#include <string>

namespace tenon {

/// A diagnostic that has not been shown.
struct HeldDiagnostic {
  void emit() const;
  /// The text after the node's name.
  StringRef getCause() const;

  Location loc;
  DiagnosticSeverity severity;
  std::string text;
  SmallVector<std::string, 0> notes;
  /// Whether the node's op rejects these operands, so that any runtime would
  /// fail on reaching it. If not, the model is malformed or Tenon lacks
  /// something.
  bool rejectsOperands = false;
};

struct Attempt {
  static Attempt run(MLIRContext *context, function_ref<LogicalResult()> step);

  /// Shows the diagnostics, and gives the step's result.
  LogicalResult commit() const;
  /// Null if the step succeeded, or its error was reported in another way.
  const HeldDiagnostic *getError() const;
  /// Whether it failed, and only because ops reject their operands.
  bool rejectsOperands() const;
  /// Warns that runs which reach the failed node will fail.
  void warn() const;

  bool hasSucceeded = false;
  SmallVector<HeldDiagnostic, 0> diagnostics;
};

/// While it lives, it says who raises errors. The innermost one counts.
class ErrorSource : ScopedDiagnosticHandler {
public:
  enum Kind : uint8_t { Importer, Parser };
  ErrorSource(MLIRContext *context, Kind kind);
};

} // namespace tenon

#endif // TENON_FRONTEND_ATTEMPT_H
