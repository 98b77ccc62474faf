// Prints messages, or keeps them for the caller.

#include "tenon/Support/Messages.h"

#include "tenon/Support/Files.h"

#include <unistd.h>
#include <utility>

using namespace tenon::cli;

static thread_local MessageCapture *innermost;

MessageCapture::MessageCapture() : outer(std::exchange(innermost, this)) {}

MessageCapture::~MessageCapture() { innermost = outer; }

bool MessageCapture::isActive() { return innermost; }

void tenon::cli::printMessage(std::string_view text) {
  if (innermost)
    innermost->messages.emplace_back(text);
  else
    writeToDescriptor(STDERR_FILENO, text);
}
