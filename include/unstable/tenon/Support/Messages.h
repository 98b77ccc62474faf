// Where errors and warnings go. Library TenonText.

#ifndef TENON_SUPPORT_MESSAGES_H
#define TENON_SUPPORT_MESSAGES_H

#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

/// Shows one whole message, with its notes and its last newline.
void printMessage(std::string_view text);

/// While it lives, this thread's messages are kept from standard error. It is
/// for a program that uses the compiler as a library.
class MessageCapture {
public:
  MessageCapture();
  MessageCapture(const MessageCapture &) = delete;
  ~MessageCapture();

  static bool isActive();

  std::vector<std::string> messages;

private:
  MessageCapture *outer;
};

} // namespace tenon::cli

#endif // TENON_SUPPORT_MESSAGES_H
