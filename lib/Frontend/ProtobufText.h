// What the readers of protobuf's text form share. Library TenonProtobufText.

#ifndef TENON_FRONTEND_PROTOBUFTEXT_H
#define TENON_FRONTEND_PROTOBUFTEXT_H

#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"

namespace google::protobuf {
class Message;
} // namespace google::protobuf

namespace tenon {

/// Drops a byte order mark, spaces and `#` comments from the start.
StringRef dropSpaceAndComments(StringRef text);

/// The name of the field that `text` opens with, or "" if it opens with none.
/// That tells the formats apart, whose top-level messages share no name.
StringRef getFirstField(StringRef text);

/// With no byte order mark, and a line feed for each lone carriage return. To a
/// tokenizer only a line feed ends a comment, which would swallow the rest.
std::string normalizeText(StringRef text);

/// A failure gives the line. `depth` limits how deeply messages nest.
Result<> parseProtobufText(StringRef text, google::protobuf::Message &message,
                           int depth);

} // namespace tenon

#endif // TENON_FRONTEND_PROTOBUFTEXT_H
