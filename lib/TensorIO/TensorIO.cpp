// Tells a tensor file's format, and reads raw files.

#include "Formats.h"

#include "tenon/Support/Files.h"
#include "tenon/Support/StandIns.h"

#include <algorithm>
#include <climits>
#include <utility>

using namespace tenon;
using namespace tenon::tensorio;

namespace {

using Tensors = std::vector<HostTensor>;

Result<Tensors> single(Result<HostTensor> tensor) {
  if (!tensor)
    return tensor.failure();
  Tensors tensors;
  tensors.push_back(std::move(*tensor));
  return tensors;
}

std::string packElements(std::string_view elements, const DataTypeInfo &type) {
  size_t bits = type.packedBits;
  std::string packed(packedSize(elements.size(), bits), '\0');
  for (size_t i = 0; i < elements.size(); ++i) {
    size_t first = i * bits;
    int pair = getLowBits(elements[i], type) << first % 8;
    packed[first / 8] = static_cast<char>(packed[first / 8] | pair);
    if (pair >> 8)
      packed[first / 8 + 1] = static_cast<char>(pair >> 8);
  }
  return packed;
}

Result<HostTensor> readRaw(std::string_view bytes,
                           const TenonTensorInfo *expected) {
  const DataTypeInfo *type = expected ? findDataType(expected->dtype) : nullptr;
  if (!type)
    return Failure("a raw file takes its type and shape from an input of the "
                   "model, and there is none to give them");
  if (expected->rank < 0)
    return Failure("input '", expected->name, "' has no shape to give a raw ",
                   "file; use a .npy file, or state one with --input-shape");
  HostTensor tensor{
      .dtype = type->type,
      .shape = {expected->shape, expected->shape + expected->rank}};
  std::string wanted = joinText("input '", expected->name, "' (", type->name,
                                " of shape ", formatExtents(tensor.shape), ")");

  int64_t *dynamic = nullptr;
  for (int64_t &extent : tensor.shape) {
    if (extent >= 0)
      continue;
    if (dynamic)
      return Failure("a raw file cannot give the several dynamic extents of ",
                     wanted, "; use a .npy file");
    dynamic = &extent;
    extent = 1;
  }
  std::optional<size_t> unit = tensorByteSize(tensor.shape, type->bytes);
  if (!unit || (dynamic && *unit == 0))
    return Failure("a raw file cannot give the shape of ", wanted);
  if (dynamic ? bytes.size() % *unit != 0 : bytes.size() != *unit)
    return Failure("the raw file has ", bytes.size(), " bytes, but ", wanted,
                   " needs ", dynamic ? "a multiple of " : "", *unit);
  if (dynamic)
    *dynamic = static_cast<int64_t>(bytes.size() / *unit);
  tensor.data.assign(bytes.begin(), bytes.end());
  return tensor;
}

/// Only .npy has a magic string that raw elements will not match by chance. So
/// a name that ends in .bin decides for raw wherever the size fits, and any
/// other name only chooses the message.
Result<Tensors> decode(std::string_view path, std::string_view bytes,
                       const TenonTensorInfo *expected) {
  if (bytes.starts_with(npyMagic))
    return single(readNpy(bytes));
  if (path.ends_with(".bin"))
    if (Result<HostTensor> raw = readRaw(bytes, expected))
      return single(std::move(raw));
  if (std::string what = explainStandIn(bytes, "a tensor"); !what.empty())
    return Failure("this is ", what);
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"))
    return readNpz(bytes);
  Result<HostTensor> proto = readTensorProto(bytes);
  if (proto || path.ends_with(".pb"))
    return single(std::move(proto));
  if (path.ends_with(".npy") || path.ends_with(".npz"))
    return Failure("this is not a NumPy file");

  Result<HostTensor> raw = readRaw(bytes, expected);
  // With a dynamic extent, too many files of other kinds would fit.
  bool fitsExactly =
      raw && std::ranges::equal(raw->shape,
                                std::span(expected->shape, expected->rank));
  if (fitsExactly || path.ends_with(".bin"))
    return single(std::move(raw));
  return Failure("this is not a .npy, .npz or ONNX .pb file; if it holds raw "
                 "elements, end its name in .bin");
}

} // namespace

Result<Tensors> tenon::readTensorFile(const std::string &path,
                                      const TenonTensorInfo *expected) {
  Result<MappedBytes> file = MappedBytes::open(path);
  if (!file)
    return file.failure();
  Result<Tensors> tensors = decode(path, file->view(), expected);
  if (!tensors)
    return tensors;
  // Files may hold any nonzero byte for true, but generated code relies on 1.
  for (HostTensor &tensor : *tensors) {
    if (tensor.dtype == TENON_BOOL)
      for (char &element : tensor.data)
        element = static_cast<char>(element != 0);
    // A raw file may extend the sign of a narrower element through its byte.
    if (const DataTypeInfo &type = *findDataType(tensor.dtype);
        type.packedBits < 8)
      for (char &element : tensor.data)
        element = getLowBits(element, type);
  }
  return tensors;
}

Result<HostTensor> tenon::readTensor(const std::string &path,
                                     const TenonTensorInfo &expected) {
  Result<Tensors> tensors = readTensorFile(path, &expected);
  if (!tensors)
    return tensors.failure();
  for (HostTensor &tensor : *tensors)
    if (tensors->size() == 1 || tensor.name == expected.name)
      return std::move(tensor);
  return Failure("none of the archive's ", tensors->size(),
                 " arrays is named '", expected.name, "'");
}

Result<EncodedTensor> tenon::encodeTensor(const TenonTensor &tensor,
                                          std::string_view name,
                                          TensorFormat format) {
  const DataTypeInfo *type = findDataType(tensor.dtype);
  std::span shape(tensor.shape, tensor.rank);
  std::optional<size_t> size =
      type ? tensorByteSize(shape, type->bytes) : std::nullopt;
  if (!size)
    return Failure("the tensor has an unknown type or an impossible shape");

  EncodedTensor encoded{{}, {static_cast<const char *>(tensor.data), *size}};
  if (format == TensorFormat::Npy) {
    Result<std::string> header = npyHeader(*type, shape);
    if (!header)
      return header.failure();
    encoded.header = std::move(*header);
  } else if (format == TensorFormat::Pb) {
    encoded.header = tensorProtoHeader(*type, shape, name,
                                       packedSize(*size, type->packedBits));
    if (type->packedBits < 8)
      encoded.header +=
          packElements(std::exchange(encoded.elements, {}), *type);
    if (encoded.header.size() + encoded.elements.size() > INT_MAX)
      return Failure("a .pb file holds at most 2 GiB; use the format npy");
  }
  return encoded;
}
