// Splits text into lines, however its editor ends them.

#ifndef TENON_SUPPORT_LINES_H
#define TENON_SUPPORT_LINES_H

#include "llvm/ADT/StringRef.h"

namespace tenon {

/// Removes the first line from `text`, and gives it without its end.
inline llvm::StringRef takeLine(llvm::StringRef &text) {
  llvm::StringRef line = text.take_front(text.find_first_of("\r\n"));
  text = text.drop_front(line.size());
  text.consume_front("\r");
  text.consume_front("\n");
  return line;
}

} // namespace tenon

#endif // TENON_SUPPORT_LINES_H
