// All that the compiler writes to standard error.

#ifndef TENON_COMMANDS_CONSOLE_H
#define TENON_COMMANDS_CONSOLE_H

#include "mlir/IR/Diagnostics.h"
#include "tenon/Support/LLVM.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ErrorHandling.h"

#include <condition_variable>
#include <mutex>
#include <new>
#include <thread>

namespace tenon::driver {

/// While it lives, it prints a context's diagnostics, shows the current step of
/// a long job on a terminal, and turns a fatal error in LLVM or a lack of
/// memory into exit status 1. Only one may live at a time.
class Console {
public:
  /// `subject` is the model's path, which starts each message.
  Console(MLIRContext &context, std::string subject);
  ~Console();

  void setStep(StringRef newStep);

  /// Prints an error about the model, and returns the exit status.
  int fail(const Twine &message);

  /// The messages of the errors so far.
  const std::vector<std::string> &getErrors() const { return errors; }

private:
  void report(const Diagnostic &diagnostic);
  void showProgress();
  /// Needs the lock.
  void eraseProgress();

  MLIRContext &context;
  std::string subject;
  std::vector<std::string> errors;
  /// Each target of a compilation would repeat the same warnings.
  llvm::StringSet<> printed;
  ScopedDiagnosticHandler diagnostics;
  std::new_handler previousNewHandler;

  /// Guards the rest, and standard error.
  std::mutex mutex;
  std::condition_variable wake;
  std::string step = "reading";
  bool showing = false, stopping = false;
  std::thread ticker;
};

} // namespace tenon::driver

#endif // TENON_COMMANDS_CONSOLE_H
