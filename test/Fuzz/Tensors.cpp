// Reads the input as each kind of tensor file. What is read must be whole, and
// must come back the same from each format that can hold it.

#include "Fuzz.h"
#include "TensorIO/Formats.h"
#include "tenon/TensorIO/Bundles.h"

#include <algorithm>

using namespace tenon;
using fuzz::require;

namespace {

void checkWhole(const HostTensor &tensor) {
  const DataTypeInfo *type = findDataType(tensor.dtype);
  require(type &&
              tensorByteSize(tensor.shape, type->bytes) == tensor.data.size(),
          "as many bytes as the type and the shape need");
  require(tensor.dtype != TENON_BOOL ||
              std::ranges::all_of(tensor.data, [](uint8_t b) { return b < 2; }),
          "each bool to be 0 or 1");
}

bool isSame(const HostTensor &a, const HostTensor &b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.data == b.data;
}

bool readTensors(const std::string &path, const TenonTensorInfo *expected) {
  Result<std::vector<HostTensor>> tensors = readTensorFile(path, expected);
  if (!tensors)
    return false;
  for (const HostTensor &tensor : *tensors) {
    checkWhole(tensor);
    for (TensorFormat format : {TensorFormat::Npy, TensorFormat::Pb})
      if (auto encoded = encodeTensor(tensor.view(), tensor.name, format)) {
        std::string bytes = joinText(encoded->header, encoded->elements);
        Result<HostTensor> again = format == TensorFormat::Npy
                                       ? tensorio::readNpy(bytes)
                                       : tensorio::readTensorProto(bytes);
        require(again && isSame(*again, tensor), "to read what was written");
      }
  }
  return true;
}

bool readBundle(const std::string &path,
                const std::vector<const TenonTensorInfo *> &parts) {
  Result<std::vector<HostTensor>> tensors = readBundleFile(path, parts);
  if (!tensors)
    return false;
  require(tensors->size() == parts.size(), "a tensor for each part");
  std::vector<TenonTensor> views;
  for (const HostTensor &tensor : *tensors) {
    checkWhole(tensor);
    views.push_back(tensor.view());
  }
  Result<std::string> bytes = encodeBundle(views, parts);
  require(static_cast<bool>(bytes), "to write a value that was read");
  auto again =
      readBundleFile(fuzz::writeScratchFile("again.pb", *bytes), parts);
  require(again && std::ranges::equal(*again, *tensors, isSame),
          "to read the value that was written");
  return true;
}

} // namespace

bool fuzz::tryInput(std::string_view bytes) {
  static constexpr int64_t open[] = {-1, -1}, rows[] = {-1, 3};
  static constexpr TenonTensorInfo plain{"x", TENON_FLOAT32, 2, rows},
      presence{"x", TENON_BOOL, 0, nullptr, nullptr, TENON_PART_PRESENCE},
      shapes{"x", TENON_INT64, 2, open, nullptr, TENON_PART_SHAPES},
      elements{"x", TENON_FLOAT32, 1, open, nullptr, TENON_PART_ELEMENTS},
      strings{"x", TENON_UINT8, 2, open, nullptr, TENON_PART_STRINGS},
      keys{"x", TENON_INT64, 1, open, nullptr, TENON_PART_KEYS},
      words{"x", TENON_UINT8, 2, open, nullptr, TENON_PART_KEYS},
      values{"x", TENON_FLOAT32, 1, open, nullptr, TENON_PART_VALUES},
      texts{"x", TENON_UINT8, 2, open, nullptr, TENON_PART_VALUES};

  std::string path = writeScratchFile("input", bytes);
  bool accepted = readTensors(path, nullptr);
  accepted |= readBundle(path, {&strings});
  accepted |= readBundle(path, {&shapes, &elements});
  accepted |= readBundle(path, {&presence, &plain});
  accepted |= readBundle(path, {&presence, &shapes, &elements});
  accepted |= readBundle(path, {&keys, &texts});
  accepted |= readBundle(path, {&words, &values});

  // A raw file has no header, so here its size chooses the model's input.
  TenonTensorInfo raw = plain;
  raw.dtype = dataTypeTable[bytes.size() % std::size(dataTypeTable)].type;
  raw.rank = static_cast<int32_t>(bytes.size() / 24 % 3);
  raw.shape = bytes.size() % 5 ? rows : open;
  readTensors(writeScratchFile("input.bin", bytes), &raw);
  return accepted;
}
