// SequenceProto, OptionalProto, MapProto, and the TensorProto of strings.

#include "tenon/TensorIO/Bundles.h"

#include "Wire.h"
#include "tenon/Support/Files.h"

#include <algorithm>
#include <climits>
#include <set>

using namespace tenon;
using namespace tenon::tensorio;

namespace {

using Tensors = std::vector<HostTensor>;

// The fields of a sequence, which an optional shares, and the kinds of member.
constexpr uint8_t nameField = 1, kindField = 2, tensorField = 3,
                  sequenceField = 5, mapField = 6;
constexpr uint64_t noKind = 0, tensorKind = 1, sequenceKind = 3, mapKind = 4;

// The further fields of a map.
constexpr uint8_t keyTypeField = 2, keysField = 3, stringKeysField = 4,
                  valuesField = 5;

// The fields of a tensor, and the element type of strings.
constexpr uint8_t dimsField = 1, typeField = 2, stringsField = 6,
                  tensorNameField = 8;
constexpr uint64_t stringType = 8;

/// A tensor also has a field 2, but no sequence or optional has extents, or any
/// field past 7.
std::optional<WireMessage> parseContainer(std::string_view bytes) {
  auto fields = WireMessage::parse(bytes, [](uint64_t field) {
    return field == kindField ? Varint : Delimited;
  });
  if (fields && (fields->numbers.contains(dimsField) ||
                 fields->payloads.upper_bound(7) != fields->payloads.end()))
    return std::nullopt;
  return fields;
}

std::string encodeBytes(uint8_t field, std::string_view bytes) {
  return joinText(encodeField(field, Delimited, bytes.size()), bytes);
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

struct Strings {
  std::vector<int64_t> shape;
  std::vector<std::string_view> elements;
};

Result<Strings> parseStrings(std::string_view bytes) {
  auto fields = WireMessage::parse(bytes, [](uint64_t field) {
    return field == dimsField || field == typeField ? Varint : Delimited;
  });
  if (!fields || fields->scalar(typeField) != stringType)
    return Failure("this is not an ONNX TensorProto of strings");
  const std::vector<uint64_t> &dims = fields->numbers[dimsField];
  if (dims.size() > maxFileRank)
    return tooManyAxes();
  Strings strings{{dims.begin(), dims.end()},
                  std::move(fields->payloads[stringsField])};
  if (tensorByteSize(strings.shape, 1) != strings.elements.size())
    return Failure("the tensor has ",
                   countOf(strings.elements.size(), "string"),
                   ", but its shape is ", formatExtents(strings.shape));
  return strings;
}

Result<HostTensor> padStrings(std::vector<int64_t> shape,
                              std::span<const std::string_view> strings) {
  size_t width = 0;
  for (std::string_view string : strings) {
    if (string.find('\0') != std::string_view::npos)
      return Failure("a string with a zero byte is not supported");
    width = std::max(width, string.size());
    if (width > INT_MAX / strings.size())
      return Failure("the strings pass 2 GiB when padded to one length");
  }
  HostTensor tensor{.dtype = TENON_UINT8, .shape = std::move(shape)};
  tensor.shape.push_back(static_cast<int64_t>(width));
  tensor.data.resize(strings.size() * width);
  for (size_t i = 0; i < strings.size(); ++i)
    std::ranges::copy(strings[i], tensor.data.data() + i * width);
  return tensor;
}

Result<HostTensor> readStrings(std::string_view bytes) {
  Result<Strings> strings = parseStrings(bytes);
  if (!strings)
    return strings.failure();
  return padStrings(strings->shape, strings->elements);
}

Result<HostTensor> readMember(std::string_view bytes) {
  Result<HostTensor> tensor = readTensorProto(bytes);
  if (tensor && tensor->dtype == TENON_BOOL)
    for (char &element : tensor->data)
      element = static_cast<char>(element != 0);
  return tensor;
}

/// The bytes of each TensorProto in a sequence.
Result<std::vector<std::string_view>> parseSequence(std::string_view bytes) {
  std::optional<WireMessage> fields = parseContainer(bytes);
  if (!fields || fields->scalar(kindField) > tensorKind ||
      fields->payloads.upper_bound(tensorField) != fields->payloads.end())
    return Failure("this is not an ONNX SequenceProto of tensors");
  return std::move(fields->payloads[tensorField]);
}

Result<Tensors> readSequence(std::string_view bytes,
                             const TenonTensorInfo &info) {
  Result<std::vector<std::string_view>> members = parseSequence(bytes);
  if (!members)
    return members.failure();
  HostTensor elements{.dtype = static_cast<TenonDataType>(info.dtype)};
  const DataTypeInfo &type = *findDataType(info.dtype);
  std::vector<std::vector<int64_t>> rows;
  size_t width = 0;
  for (std::string_view payload : *members) {
    Result<HostTensor> member = readMember(payload);
    if (!member)
      return Failure("member ", rows.size(), ": ", member.message());
    if (member->dtype != info.dtype)
      return Failure("member ", rows.size(), " has type ",
                     findDataType(member->dtype)->name,
                     ", but the model expects ", type.name);
    elements.data.insert(elements.data.end(), member->data.begin(),
                         member->data.end());
    width = std::max(width, member->shape.size());
    rows.push_back(std::move(member->shape));
  }
  elements.shape = {static_cast<int64_t>(elements.data.size() / type.bytes)};

  HostTensor shapes{.dtype = TENON_INT64,
                    .shape = {std::ssize(rows), static_cast<int64_t>(width)}};
  for (std::vector<int64_t> &row : rows) {
    row.resize(width, -1);
    const auto *first = reinterpret_cast<const char *>(row.data());
    shapes.data.insert(shapes.data.end(), first,
                       first + width * sizeof(int64_t));
  }
  return Tensors{std::move(shapes), std::move(elements)};
}

template <typename Key>
bool areDistinct(const std::vector<Key> &keys) {
  return std::set(keys.begin(), keys.end()).size() == keys.size();
}

Result<HostTensor> readKeys(WireMessage &map, const TenonTensorInfo &info) {
  const std::vector<uint64_t> &numbers = map.numbers[keysField];
  const std::vector<std::string_view> &strings = map.payloads[stringKeysField];
  bool isText = info.dtype == TENON_UINT8;
  if (isText ? !numbers.empty() : !strings.empty())
    return Failure("the model expects keys that are ",
                   isText ? "strings" : "integers");
  if (!areDistinct(numbers) || !areDistinct(strings))
    return Failure("the map has a key twice");
  if (isText)
    return padStrings({std::ssize(strings)}, strings);
  const auto *first = reinterpret_cast<const char *>(numbers.data());
  return HostTensor{.dtype = TENON_INT64,
                    .shape = {std::ssize(numbers)},
                    .data = {first, first + numbers.size() * sizeof(int64_t)}};
}

/// A map's values are a sequence of tensors that have one element each.
Result<HostTensor> readMapValues(std::string_view bytes,
                                 const TenonTensorInfo &info) {
  Failure notScalars("each value of a map must have one element");
  if (info.dtype != TENON_UINT8) {
    Result<Tensors> parts = readSequence(bytes, info);
    if (!parts)
      return parts.failure();
    const HostTensor &shapes = parts->front();
    for (size_t at = 0; at < shapes.data.size(); at += sizeof(int64_t))
      if (uint64_t extent = readNumber({shapes.data.data(), shapes.data.size()},
                                       at, sizeof(int64_t));
          extent != 1 && extent != UINT64_MAX)
        return notScalars;
    return std::move(parts->back());
  }
  Result<std::vector<std::string_view>> members = parseSequence(bytes);
  if (!members)
    return members.failure();
  for (std::string_view &member : *members) {
    Result<Strings> strings = parseStrings(member);
    if (!strings || strings->elements.size() != 1)
      return strings ? notScalars : strings.failure();
    member = strings->elements.front();
  }
  return padStrings({std::ssize(*members)}, *members);
}

Result<Tensors> readMap(std::string_view bytes, Parts parts) {
  auto fields = WireMessage::parse(bytes, [](uint64_t field) {
    return field == keyTypeField || field == keysField ? Varint : Delimited;
  });
  if (!fields || fields->numbers.contains(dimsField) ||
      fields->payloads[valuesField].size() != 1)
    return Failure("this is not an ONNX MapProto");
  Result<HostTensor> keys = readKeys(*fields, *parts.front());
  if (!keys)
    return keys.failure();
  Result<HostTensor> values =
      readMapValues(fields->payloads[valuesField][0], *parts.back());
  if (!values)
    return Failure("its values: ", values.message());
  if (keys->shape[0] != values->shape[0])
    return Failure("the map has ", countOf(keys->shape[0], "key"), ", but ",
                   countOf(values->shape[0], "value"));
  return Tensors{std::move(*keys), std::move(*values)};
}

/// What stands for the value of an empty optional.
Result<Tensors> makeZeros(Parts parts) {
  Tensors tensors;
  for (const TenonTensorInfo *info : parts) {
    HostTensor &tensor = tensors.emplace_back();
    tensor.dtype = static_cast<TenonDataType>(info->dtype);
    for (int64_t extent : std::span(info->shape, std::max(info->rank, 0)))
      tensor.shape.push_back(std::max<int64_t>(extent, 0));
    std::optional<size_t> size =
        tensorByteSize(tensor.shape, findDataType(info->dtype)->bytes);
    if (!size)
      return Failure("input '", info->name, "' is too large");
    tensor.data.resize(*size);
  }
  return tensors;
}

Result<Tensors> readValue(std::string_view bytes, Parts parts) {
  if (parts[0]->part == TENON_PART_SHAPES)
    return readSequence(bytes, *parts.back());
  if (parts[0]->part == TENON_PART_KEYS)
    return readMap(bytes, parts);
  if (parts[0]->part != TENON_PART_PRESENCE) {
    Result<HostTensor> tensor = parts[0]->part == TENON_PART_STRINGS
                                    ? readStrings(bytes)
                                    : readMember(bytes);
    if (!tensor)
      return tensor.failure();
    return Tensors{std::move(*tensor)};
  }

  bool isSequence = parts.back()->part == TENON_PART_ELEMENTS;
  std::optional<WireMessage> fields = parseContainer(bytes);
  uint8_t field = isSequence ? sequenceField : tensorField;
  if (!fields || fields->payloads[field].size() > 1 ||
      (fields->scalar(kindField) != noKind &&
       fields->scalar(kindField) != (isSequence ? sequenceKind : tensorKind)))
    return Failure("this is not an ONNX OptionalProto of a ",
                   isSequence ? "sequence" : "tensor");
  bool isPresent = !fields->payloads[field].empty();
  Result<Tensors> tensors =
      isPresent ? readValue(fields->payloads[field][0], parts.subspan(1))
                : makeZeros(parts.subspan(1));
  if (tensors)
    tensors->insert(tensors->begin(), {.dtype = TENON_BOOL,
                                       .data = {static_cast<char>(isPresent)}});
  return tensors;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

Result<std::string> encodeMember(const TenonTensor &tensor,
                                 std::string_view name) {
  Result<EncodedTensor> encoded = encodeTensor(tensor, name, TensorFormat::Pb);
  if (!encoded)
    return encoded.failure();
  return joinText(encoded->header, encoded->elements);
}

std::string_view getString(const TenonTensor &tensor, int64_t index) {
  int64_t width = tensor.shape[tensor.rank - 1];
  std::string_view padded(
      static_cast<const char *>(tensor.data) + index * width, width);
  return padded.substr(0, padded.find('\0'));
}

std::string encodeStrings(const TenonTensor &tensor, std::string_view name) {
  std::string bytes;
  int64_t count = 1;
  for (int64_t extent : std::span(tensor.shape, tensor.rank - 1)) {
    bytes += encodeField(dimsField, Varint, extent);
    count *= extent;
  }
  bytes += encodeField(typeField, Varint, stringType);
  for (int64_t i = 0; i < count; ++i)
    bytes += encodeBytes(stringsField, getString(tensor, i));
  return bytes + encodeBytes(tensorNameField, name);
}

/// A sequence of `count` scalars, from the element `first` of `values` on.
Result<std::string> encodeMapValues(const TenonTensor &values, int64_t first,
                                    int64_t count) {
  bool isText = values.dtype == TENON_UINT8;
  int64_t stride =
      isText ? values.shape[1]
             : static_cast<int64_t>(findDataType(values.dtype)->bytes);
  std::string bytes = encodeField(kindField, Varint, tensorKind);
  for (int64_t i = first; i < first + count; ++i) {
    TenonTensor value{values.dtype, isText, &stride,
                      static_cast<const char *>(values.data) + i * stride};
    Result<std::string> member =
        isText ? encodeStrings(value, "") : encodeMember(value, "");
    if (!member)
      return member;
    bytes += encodeBytes(tensorField, *member);
  }
  return bytes;
}

/// A map, or a sequence of maps.
Result<std::string> encodeMaps(const TenonTensor &keys,
                               const TenonTensor &values,
                               std::string_view name) {
  bool isText = keys.dtype == TENON_UINT8;
  bool isSequence = values.dtype != TENON_UINT8 && values.rank == 2;
  int64_t count = keys.shape[0];
  if (values.shape[isSequence] != count)
    return Failure("the map's values do not fit its keys");
  std::string keyFields =
      encodeField(keyTypeField, Varint, isText ? stringType : keys.dtype);
  for (int64_t i = 0; i < count; ++i)
    keyFields += isText
                     ? encodeBytes(stringKeysField, getString(keys, i))
                     : encodeField(keysField, Varint,
                                   static_cast<const int64_t *>(keys.data)[i]);

  std::string bytes = encodeBytes(nameField, name);
  if (isSequence)
    bytes += encodeField(kindField, Varint, mapKind);
  for (int64_t row = 0; row < (isSequence ? values.shape[0] : 1); ++row) {
    Result<std::string> list = encodeMapValues(values, row * count, count);
    if (!list)
      return list;
    std::string map = keyFields + encodeBytes(valuesField, *list);
    bytes += isSequence ? encodeBytes(mapField, map) : map;
  }
  return bytes;
}

Result<std::string> encodeSequence(const TenonTensor &shapes,
                                   const TenonTensor &elements,
                                   std::string_view name) {
  std::string bytes =
      encodeBytes(nameField, name) + encodeField(kindField, Varint, tensorKind);
  size_t elementBytes = findDataType(elements.dtype)->bytes;
  std::span rest(static_cast<const char *>(elements.data),
                 elements.shape[0] * elementBytes);
  for (int64_t i = 0; i < shapes.shape[0]; ++i) {
    std::span row(static_cast<const int64_t *>(shapes.data) +
                      i * shapes.shape[1],
                  shapes.shape[1]);
    row = {row.begin(), std::ranges::find(row, -1)};
    std::optional<size_t> size = tensorByteSize(row, elementBytes);
    if (!size || *size > rest.size())
      return Failure("the sequence's shapes do not fit its elements");
    Result<std::string> member =
        encodeMember({elements.dtype, static_cast<int32_t>(row.size()),
                      row.data(), rest.data()},
                     "");
    if (!member)
      return member;
    bytes += encodeBytes(tensorField, *member);
    rest = rest.subspan(*size);
  }
  return bytes;
}

Result<std::string> encodeValue(std::span<const TenonTensor> tensors,
                                Parts parts) {
  const char *name = parts.back()->name;
  if (parts[0]->part == TENON_PART_SHAPES)
    return encodeSequence(tensors[0], tensors.back(), name);
  if (parts[0]->part == TENON_PART_KEYS)
    return encodeMaps(tensors[0], tensors.back(), name);
  if (parts[0]->part == TENON_PART_STRINGS)
    return encodeStrings(tensors[0], name);
  if (parts[0]->part != TENON_PART_PRESENCE)
    return encodeMember(tensors[0], name);

  std::string bytes = encodeBytes(nameField, name);
  if (!*static_cast<const char *>(tensors[0].data))
    return bytes + encodeField(kindField, Varint, noKind);
  Result<std::string> inner = encodeValue(tensors.subspan(1), parts.subspan(1));
  if (!inner)
    return inner;
  bool isSequence = parts.back()->part == TENON_PART_ELEMENTS;
  return bytes +
         encodeField(kindField, Varint,
                     isSequence ? sequenceKind : tensorKind) +
         encodeBytes(isSequence ? sequenceField : tensorField, *inner);
}

} // namespace

Result<Tensors> tenon::readBundleFile(const std::string &path, Parts parts) {
  Result<MappedBytes> file = MappedBytes::open(path);
  if (!file)
    return file.failure();
  return readValue(file->view(), parts);
}

Result<std::string> tenon::encodeBundle(std::span<const TenonTensor> tensors,
                                        Parts parts) {
  Result<std::string> bytes = encodeValue(tensors, parts);
  if (bytes && bytes->size() > INT_MAX)
    return Failure("a .pb file holds at most 2 GiB");
  return bytes;
}
