// ONNX's TensorProto, straight from and to the protobuf wire format.

#include "Wire.h"

using namespace tenon;
using namespace tenon::tensorio;

namespace {

enum Field : uint8_t {
  Dims = 1,
  DataType = 2,
  Segment = 3,
  FloatData = 4,
  Int32Data = 5,
  Int64Data = 7,
  Name = 8,
  RawData = 9,
  DoubleData = 10,
  Uint64Data = 11,
  DataLocation = 14
};

/// How a field's numbers are encoded, or Delimited if it does not hold numbers.
Wire numberEncoding(uint64_t field) {
  switch (field) {
  case FloatData:
    return Fixed32;
  case DoubleData:
    return Fixed64;
  case Dims:
  case DataType:
  case Int32Data:
  case Int64Data:
  case Uint64Data:
  case DataLocation:
    return Varint;
  default:
    return Delimited;
  }
}

/// The field for a type's elements when `raw_data` is absent. Narrow types,
/// float16 among them, keep their bits in the low end of each number.
Field typedField(TenonDataType type) {
  switch (type) {
  case TENON_FLOAT32:
    return FloatData;
  case TENON_FLOAT64:
    return DoubleData;
  case TENON_INT64:
    return Int64Data;
  case TENON_UINT32:
  case TENON_UINT64:
    return Uint64Data;
  default:
    return Int32Data;
  }
}

} // namespace

Result<HostTensor> tensorio::readTensorProto(std::string_view bytes) {
  std::optional<WireMessage> message =
      WireMessage::parse(bytes, numberEncoding);
  if (!message || message->scalar(DataType) == 0)
    return Failure("this is not an ONNX TensorProto, or it is truncated");
  if (message->payloads.contains(Segment))
    return Failure("this is a sequence, an optional or a segment, but a whole "
                   "tensor is needed");
  if (message->scalar(DataLocation) != 0)
    return Failure("the tensor keeps its data in another file, which is not "
                   "supported");
  auto code = static_cast<int64_t>(message->scalar(DataType));
  const DataTypeInfo *type = findDataType(code);
  if (!type)
    return Failure("ONNX element type ", code, " is not supported");

  const std::vector<uint64_t> &dims = message->numbers[Dims];
  if (dims.size() > maxFileRank)
    return tooManyAxes();
  HostTensor tensor{.dtype = type->type, .shape = {dims.begin(), dims.end()}};
  std::optional<size_t> size = tensorByteSize(tensor.shape, type->bytes);
  if (!size)
    return Failure("the tensor has the impossible shape ",
                   formatExtents(tensor.shape));

  if (const auto &raw = message->payloads[RawData]; !raw.empty()) {
    tensor.data.assign(raw.back().begin(), raw.back().end());
  } else {
    for (uint64_t number : message->numbers[typedField(type->type)]) {
      if (type->type == TENON_BOOL)
        number = number != 0;
      const auto *low = reinterpret_cast<const char *>(&number);
      tensor.data.insert(tensor.data.end(), low, low + type->bytes);
    }
  }
  size_t bits = getStoredBits(*type, !message->payloads[RawData].empty());
  if (size_t needed = packedSize(*size, bits); tensor.data.size() != needed)
    return Failure(type->name, " of shape ", formatExtents(tensor.shape),
                   " needs ", needed, " bytes, but the tensor holds ",
                   tensor.data.size());
  if (type->packedBits < 8)
    tensor.data = unpackElements(tensor.data, *size, bits, *type);
  return tensor;
}

std::string tensorio::tensorProtoHeader(const DataTypeInfo &type,
                                        std::span<const int64_t> shape,
                                        std::string_view name,
                                        size_t dataBytes) {
  std::string header;
  for (int64_t extent : shape)
    header += encodeField(Dims, Varint, extent);
  return joinText(header, encodeField(DataType, Varint, type.type),
                  encodeField(Name, Delimited, name.size()), name,
                  encodeField(RawData, Delimited, dataBytes));
}
