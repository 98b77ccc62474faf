// Keeps each thread's innermost scope.

#include "tenon/Support/Interruption.h"

#include "mlir/IR/Diagnostics.h"

#include <utility>

using namespace tenon;

static thread_local InterruptionScope *innermost = nullptr;

InterruptionScope::InterruptionScope(std::function<bool()> poll)
    : poll(std::move(poll)), outer(std::exchange(innermost, this)) {}

InterruptionScope::~InterruptionScope() { innermost = outer; }

bool InterruptionScope::isInterrupted() {
  return innermost && innermost->poll();
}

llvm::LogicalResult tenon::checkInterruption(mlir::Location loc) {
  if (InterruptionScope::isInterrupted())
    return mlir::emitError(loc, "the compilation was interrupted");
  return llvm::success();
}
