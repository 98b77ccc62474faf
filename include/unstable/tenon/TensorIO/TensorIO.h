// Tensor files: .npy, .npz, ONNX .pb and raw .bin. Library TenonTensorIO, which
// needs neither LLVM nor protobuf. Messages do not repeat the path.

#ifndef TENON_TENSORIO_TENSORIO_H
#define TENON_TENSORIO_TENSORIO_H

#include "tenon/Runtime.h"
#include "tenon/Support/Result.h"

#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// A dense, row-major, little-endian tensor that owns its elements.
struct HostTensor {
  /// Its name within an .npz archive; empty for any other format.
  std::string name;
  TenonDataType dtype = TENON_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<char> data;

  TenonTensor view() const {
    return {dtype, static_cast<int32_t>(shape.size()), shape.data(),
            data.data()};
  }
};

/// Reads the tensors of a file: one, or all the members of an archive. A raw
/// file takes its type and shape from `expected`, which may otherwise be null,
/// and in which only `name`, `dtype`, `rank` and `shape` are read. One dynamic
/// extent may follow from the file's size. A rank that is unknown is -1.
Result<std::vector<HostTensor>> readTensorFile(const std::string &path,
                                               const TenonTensorInfo *expected);

/// Reads a file's only tensor, or the member of an archive named as `expected`.
/// If the type or the rank is unknown, set `expected.dtype` to 0.
Result<HostTensor> readTensor(const std::string &path,
                              const TenonTensorInfo &expected);

enum class TensorFormat : uint8_t { Npy, Pb, Bin };

/// The bytes of a tensor file: `header`, then `elements`.
struct EncodedTensor {
  std::string header;
  /// Points into the tensor.
  std::string_view elements;
};

/// Only .pb stores the name.
Result<EncodedTensor> encodeTensor(const TenonTensor &tensor,
                                   std::string_view name, TensorFormat format);

} // namespace tenon

#endif // TENON_TENSORIO_TENSORIO_H
