// Recognizes protobuf's text form, and hands it to protobuf's parser.

#include "ProtobufText.h"

#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "llvm/ADT/StringExtras.h"

#include <climits>

using namespace tenon;
namespace protobuf = google::protobuf;

static StringRef dropByteOrderMark(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

StringRef tenon::dropSpaceAndComments(StringRef text) {
  text = dropByteOrderMark(text).ltrim();
  while (text.starts_with("#"))
    text = text.substr(text.find_first_of("\r\n")).ltrim();
  return text;
}

StringRef tenon::getFirstField(StringRef text) {
  text = dropSpaceAndComments(text);
  StringRef name =
      text.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  StringRef next = dropSpaceAndComments(text.substr(name.size())).take_front();
  return next == ":" || next == "{" || next == "<" || next == "[" ? name : "";
}

std::string tenon::normalizeText(StringRef text) {
  std::string lines = dropByteOrderMark(text).str();
  for (size_t i = 0; i < lines.size(); ++i)
    if (lines[i] == '\r' && lines[i + 1] != '\n')
      lines[i] = '\n';
  return lines;
}

namespace {
struct FirstError : protobuf::io::ErrorCollector {
  void RecordError(int line, int, absl::string_view what) override {
    if (message.empty())
      message = joinText("line ", line + 1, ": ", what);
  }
  std::string message;
};
} // namespace

Result<> tenon::parseProtobufText(StringRef text, protobuf::Message &message,
                                  int depth) {
  if (text.size() > INT_MAX)
    return Failure("protobuf text cannot be larger than 2 GiB");
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(depth);
  if (!parser.ParseFromString(normalizeText(text), &message))
    return Failure(error.message);
  return {};
}
