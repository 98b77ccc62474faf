// Diagnostics, progress and fatal errors.

#include "tenon/Commands/Console.h"

#include "tenon/Support/Files.h"
#include "tenon/Support/Flags.h"
#include "tenon/Support/Messages.h"
#include "tenon/Support/Origin.h"

#include <sys/ioctl.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::driver;
using namespace std::chrono_literals;

/// Goes to the start of the line and clears it.
static constexpr std::string_view eraseLine = "\r\033[K";

/// The handlers below take no argument that could carry this.
static const std::string *fatalSubject;

static void write(std::string_view text) {
  writeToDescriptor(STDERR_FILENO, text);
}

/// Allocates nothing. Unwinding is not safe, since LLVM has no cleanups for it.
[[noreturn]] static void die(std::string_view kind, std::string_view reason) {
  if (isatty(STDERR_FILENO))
    write(eraseLine);
  for (std::string_view part : std::initializer_list<std::string_view>{
           *fatalSubject, ": error: ", kind, reason, "\n"})
    write(part);
  std::_Exit(cli::exitFailure);
}

[[noreturn]] static void dieOfMemory() {
  die("", "there is not enough memory to compile the model");
}

Console::Console(MLIRContext &context, std::string subject)
    : context(context), subject(std::move(subject)),
      diagnostics(&context, [this](Diagnostic &found) { report(found); }) {
  // The process and its terminal are then another program's.
  if (cli::MessageCapture::isActive())
    return;
  previousNewHandler = std::set_new_handler(dieOfMemory);
  fatalSubject = &this->subject;
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    die("the compiler cannot go on: ", reason);
  });
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { dieOfMemory(); });

  const char *terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) && StringRef(terminal) != "dumb")
    ticker = std::thread([this] { showProgress(); });
}

Console::~Console() {
  if (cli::MessageCapture::isActive())
    return;
  {
    std::lock_guard lock(mutex);
    stopping = true;
    eraseProgress();
  }
  wake.notify_one();
  if (ticker.joinable())
    ticker.join();
  llvm::remove_bad_alloc_error_handler();
  llvm::remove_fatal_error_handler();
  std::set_new_handler(previousNewHandler);
}

void Console::setStep(StringRef newStep) {
  std::lock_guard lock(mutex);
  step = newStep;
}

int Console::fail(const Twine &message) {
  emitError(UnknownLoc::get(&context), message);
  return cli::exitFailure;
}

void Console::report(const Diagnostic &diagnostic) {
  // MLIR's own messages know nothing of nodes.
  std::string message = diagnostic.str();
  std::string node = describeNode(diagnostic.getLocation());
  if (!StringRef(message).contains(node))
    message = node + ": " + message;

  const char *kind = "note";
  if (diagnostic.getSeverity() == DiagnosticSeverity::Warning) {
    kind = "warning";
  } else if (diagnostic.getSeverity() == DiagnosticSeverity::Error) {
    kind = "error";
    errors.push_back(message);
  }
  std::string text = joinText(subject, ": ", kind, ": ", message, "\n");
  for (const Diagnostic &note : diagnostic.getNotes())
    text += "  note: " + note.str() + "\n";
  if (!printed.insert(text).second)
    return;

  std::lock_guard lock(mutex);
  eraseProgress();
  cli::printMessage(text);
}

void Console::eraseProgress() {
  if (std::exchange(showing, false))
    write(eraseLine);
}

void Console::showProgress() {
  auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex);
  for (auto pause = 1000ms;
       !wake.wait_for(lock, pause, [&] { return stopping; }); pause = 200ms) {
    int64_t seconds = (std::chrono::steady_clock::now() - start) / 1s;
    std::string line = joinText("[", seconds, " s] ", step, ": ", subject);
    // A line that wraps could not be erased.
    winsize size{};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 &&
        line.size() >= size.ws_col)
      line.resize(size.ws_col - 1);
    write(joinText(eraseLine, line));
    showing = true;
  }
}
