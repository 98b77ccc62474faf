// Builds a tree of fields from the tokens of protobuf text.

#include "Prototxt.h"

#include "ProtobufText.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tenon/Support/Limits.h"

#include <cmath>

using namespace tenon;
using namespace tenon::caffe_frontend;
using google::protobuf::io::Tokenizer;

SmallVector<const Field *> Field::findAll(StringRef wanted) const {
  SmallVector<const Field *> found;
  for (const Field &field : fields)
    if (field.name == wanted)
      found.push_back(&field);
  return found;
}

const Field *Field::find(StringRef wanted) const {
  SmallVector<const Field *> found = findAll(wanted);
  return found.empty() ? nullptr : found.front();
}

namespace {
/// A method that gives false has recorded an error.
class TextParser : google::protobuf::io::ErrorCollector {
public:
  TextParser(StringRef text, Builder builder)
      : stream(text.data(), static_cast<int>(text.size())),
        tokens(&stream, this), builder(builder) {
    tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokens.set_allow_f_after_float(true);
    tokens.Next();
  }

  Result<Field> run() {
    Field root;
    while (!is(Tokenizer::TYPE_END) && parseField(root, 0))
      continue;
    if (!status)
      return status.failure();
    return root;
  }

private:
  void RecordError(int line, int, absl::string_view what) override {
    if (status)
      status = Failure("line ", line + 1, ": ", what);
  }
  Result<> expected(StringRef what) {
    RecordError(tokens.current().line, 0,
                joinText("expected ", what.str(), ", but found ",
                         is(Tokenizer::TYPE_END)
                             ? "the end of the file"
                             : "'" + tokens.current().text + "'"));
    return status;
  }
  bool is(Tokenizer::TokenType type) { return tokens.current().type == type; }
  bool consume(StringRef symbol) {
    if (tokens.current().text != symbol)
      return false;
    tokens.Next();
    return true;
  }

  Result<> parseField(Field &parent, int depth);
  Result<> parseValue(Field &field, int depth);
  Attribute parseScalar();

  google::protobuf::io::ArrayInputStream stream;
  /// Keeps the first failure, which may be the tokenizer's.
  Result<> status;
  Tokenizer tokens;
  Builder builder;
};
} // namespace

Attribute TextParser::parseScalar() {
  if (is(Tokenizer::TYPE_STRING)) {
    std::string text;
    for (; is(Tokenizer::TYPE_STRING); tokens.Next())
      Tokenizer::ParseStringAppend(tokens.current().text, &text);
    return builder.getStringAttr(text);
  }
  int sign = consume("-") ? -1 : 1;
  const std::string &text = tokens.current().text;
  std::string lower = StringRef(text).lower();
  uint64_t integer = 0;
  double real = 0;
  Attribute value;
  if (is(Tokenizer::TYPE_INTEGER) &&
      Tokenizer::ParseInteger(text, INT64_MAX, &integer))
    value = builder.getI64IntegerAttr(sign * static_cast<int64_t>(integer));
  else if ((is(Tokenizer::TYPE_FLOAT) || is(Tokenizer::TYPE_INTEGER)) &&
           Tokenizer::TryParseFloat(text, &real))
    value = builder.getF64FloatAttr(sign * real);
  else if (lower == "inf" || lower == "infinity" || lower == "nan")
    value = builder.getF64FloatAttr(lower == "nan" ? NAN : sign * HUGE_VAL);
  else if (sign < 0 || !is(Tokenizer::TYPE_IDENTIFIER))
    return {};
  else if (lower == "true" || lower == "false" || text == "t" || text == "f")
    value = builder.getI64IntegerAttr(lower[0] == 't');
  else
    value = builder.getStringAttr(text);
  tokens.Next();
  return value;
}

Result<> TextParser::parseValue(Field &field, int depth) {
  StringRef close = consume("{") ? "}" : consume("<") ? ">" : "";
  if (close.empty()) {
    field.value = parseScalar();
    return field.value ? Result<>() : expected("a value");
  }
  if (depth == limits::nesting)
    return expected("less nesting");
  while (!consume(close))
    if (!parseField(field, depth + 1))
      return status;
  return {};
}

Result<> TextParser::parseField(Field &parent, int depth) {
  if (!is(Tokenizer::TYPE_IDENTIFIER))
    return expected(depth ? "a field's name or '}'" : "a field's name");
  Field blank;
  blank.name = builder.getStringAttr(tokens.current().text);
  blank.line = tokens.current().line + 1;
  tokens.Next();
  if (!consume(":") &&
      !llvm::is_contained({"{", "<", "["}, tokens.current().text))
    return expected("':' or '{'");
  bool isList = consume("[");
  if (!isList || !consume("]")) {
    do {
      if (!parseValue(parent.fields.emplace_back(blank), depth))
        return status;
    } while (isList && consume(","));
    if (isList && !consume("]"))
      return expected("',' or ']'");
  }
  if (!consume(","))
    consume(";");
  return {};
}

Result<Field> caffe_frontend::parsePrototxt(StringRef text, Builder builder) {
  if (text.size() > INT_MAX)
    return Failure("a prototxt cannot be larger than 2 GiB");
  return TextParser(normalizeText(text), builder).run();
}

bool caffe_frontend::isPrototxt(StringRef text) {
  return llvm::is_contained(netFields, getFirstField(text));
}
