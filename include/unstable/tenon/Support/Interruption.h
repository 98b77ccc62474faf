// Lets the program that holds the compiler end a compilation early.

#ifndef TENON_SUPPORT_INTERRUPTION_H
#define TENON_SUPPORT_INTERRUPTION_H

#include "mlir/IR/Location.h"

#include <functional>

namespace tenon {

/// While it lives, `poll` answers for the compilations of its thread.
class InterruptionScope {
public:
  /// Once `poll` has returned true, it must keep doing so.
  explicit InterruptionScope(std::function<bool()> poll);
  InterruptionScope(const InterruptionScope &) = delete;
  ~InterruptionScope();

  /// Whether the compilation should fail as soon as it can. The thread may be
  /// paused in this call for a fork, so it must hold no lock.
  static bool isInterrupted();

private:
  std::function<bool()> poll;
  InterruptionScope *outer;
};

/// Reports an error if the compilation is interrupted.
llvm::LogicalResult checkInterruption(mlir::Location loc);

} // namespace tenon

#endif // TENON_SUPPORT_INTERRUPTION_H
