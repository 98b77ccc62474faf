// NumPy's .npy format: a magic string, a version, a Python dictionary that
// describes the array, and its elements.

#include "Formats.h"

#include <algorithm>
#include <charconv>

using namespace tenon;
using namespace tenon::tensorio;

namespace {

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortranOrder;
  std::optional<std::vector<int64_t>> shape;
};

/// Reads the few Python literals that a header holds.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Result<Header> parse() {
    Header header;
    bool valid = take("{") && takeItems("}", [&] { return takeEntry(header); });
    if (isStructured)
      return Failure("the array has a structured type, which is not supported");
    if (header.shape && header.shape->size() > maxFileRank)
      return tooManyAxes();
    if (!valid || !header.descr || !header.fortranOrder || !header.shape)
      return Failure("the .npy header is malformed");
    return header;
  }

private:
  void skipSpace() {
    rest.remove_prefix(
        std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
  }

  bool take(std::string_view token) {
    skipSpace();
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  template <typename TakeItem>
  bool takeItems(std::string_view close, TakeItem takeItem) {
    while (!take(close)) {
      if (!takeItem())
        return false;
      if (!take(","))
        return take(close);
    }
    return true;
  }

  std::optional<std::string_view> takeString() {
    char quote = take("'") ? '\'' : '"';
    if (quote == '"' && !take("\""))
      return std::nullopt;
    size_t end = rest.find(quote);
    if (end == std::string_view::npos)
      return std::nullopt;
    std::string_view text = rest.substr(0, end);
    rest.remove_prefix(end + 1);
    return text;
  }

  bool takeExtent(std::vector<int64_t> &shape) {
    skipSpace();
    const char *begin = rest.data();
    auto [end, error] =
        std::from_chars(begin, begin + rest.size(), shape.emplace_back());
    rest.remove_prefix(end - begin);
    take("L"); // Python 2 marks its long integers.
    return error == std::errc() && shape.size() <= maxFileRank;
  }

  bool takeEntry(Header &header) {
    std::optional<std::string_view> key = takeString();
    if (!take(":"))
      return false;
    if (key == "descr") {
      isStructured = take("[");
      header.descr = takeString();
      return header.descr.has_value();
    }
    if (key == "fortran_order") {
      bool isTrue = take("True");
      header.fortranOrder = isTrue;
      return isTrue || take("False");
    }
    std::vector<int64_t> &shape = header.shape.emplace();
    return key == "shape" && take("(") &&
           takeItems(")", [&] { return takeExtent(shape); });
  }

  std::string_view rest;
  bool isStructured = false;
};

std::string typeCode(const DataTypeInfo &type) {
  return joinText(type.kind, type.bytes);
}

const DataTypeInfo *findTypeCode(std::string_view descr) {
  if (descr.find_first_of("<>|=") == 0)
    descr.remove_prefix(1);
  for (const DataTypeInfo &type : dataTypeTable)
    if (type.kind && typeCode(type) == descr)
      return &type;
  return nullptr;
}

/// Fills the tensor from elements in which the first axis varies fastest.
void copyFromFortranOrder(std::string_view source, size_t width,
                          HostTensor &tensor) {
  struct Axis {
    size_t extent, stride, index = 0;
  };
  std::vector<Axis> axes;
  size_t stride = width;
  for (size_t extent : tensor.shape) {
    if (extent > 1)
      axes.push_back({extent, stride});
    stride *= extent;
  }
  std::ranges::reverse(axes);
  size_t from = 0;
  for (size_t to = 0; to < tensor.data.size(); to += width) {
    std::memcpy(&tensor.data[to], &source[from], width);
    for (Axis &axis : axes) {
      from += axis.stride;
      if (++axis.index < axis.extent)
        break;
      from -= axis.stride * std::exchange(axis.index, 0);
    }
  }
}

} // namespace

Result<HostTensor> tensorio::readNpy(std::string_view bytes) {
  if (!bytes.starts_with(npyMagic))
    return Failure("this is not a .npy file");
  uint64_t version = readNumber(bytes, npyMagic.size(), 1);
  size_t lengthWidth = version == 1 ? 2 : 4;
  size_t textStart = npyMagic.size() + 2 + lengthWidth;
  size_t textBytes = readNumber(bytes, textStart - lengthWidth, lengthWidth);
  if (bytes.size() >= textStart && (version < 1 || version > 3))
    return Failure("version ", version, " of the .npy format is not supported");
  if (bytes.size() < textStart + textBytes)
    return Failure("the .npy file is truncated in its header");

  Result<Header> header =
      HeaderParser(bytes.substr(textStart, textBytes)).parse();
  if (!header)
    return header.failure();
  std::string_view descr = header->descr.value_or("");
  const DataTypeInfo *type = findTypeCode(descr);
  if (!type)
    return Failure("the array's type '", descr.substr(0, 40),
                   "' is not supported");
  HostTensor tensor{.dtype = type->type,
                    .shape = header->shape.value_or(std::vector<int64_t>())};
  std::optional<size_t> size = tensorByteSize(tensor.shape, type->bytes);
  if (!size)
    return Failure("the array has the impossible shape ",
                   formatExtents(tensor.shape));
  std::string_view elements = bytes.substr(textStart + textBytes);
  if (elements.size() < *size)
    return Failure("the .npy file is truncated: ", type->name, " of shape ",
                   formatExtents(tensor.shape), " needs ", *size,
                   " bytes, but there are ", elements.size());

  tensor.data.assign(elements.begin(), elements.begin() + *size);
  if (header->fortranOrder == true)
    copyFromFortranOrder(elements, type->bytes, tensor);
  if (descr.starts_with('>'))
    for (size_t i = 0; i < *size; i += type->bytes)
      std::ranges::reverse(std::span(tensor.data).subspan(i, type->bytes));
  return tensor;
}

Result<std::string> tensorio::npyHeader(const DataTypeInfo &type,
                                        std::span<const int64_t> shape) {
  if (!type.kind)
    return Failure("the .npy format has no type for ", type.name,
                   "; use the format pb or bin");
  if (shape.size() > maxFileRank)
    return Failure("rank ", shape.size(), " is too high for a .npy file");
  std::string text =
      joinText("{'descr': '", type.bytes == 1 ? '|' : '<', typeCode(type),
               "', 'fortran_order': False, 'shape': (");
  for (size_t i = 0; i < shape.size(); ++i)
    text += joinText(i ? ", " : "", shape[i]);
  text += shape.size() == 1 ? ",), }" : "), }";
  // The format asks that the elements start at a multiple of 64.
  size_t prefixBytes = npyMagic.size() + 4;
  text.append(63 - (prefixBytes + text.size()) % 64, ' ');
  text += '\n';
  return joinText(npyMagic, '\1', '\0', static_cast<char>(text.size()),
                  static_cast<char>(text.size() >> 8), text);
}
