// ONNX's .pb files of sequences, optionals, maps and strings, from and to the
// tensors that stand for them in a model's signature. See TenonPart.

#ifndef TENON_TENSORIO_BUNDLES_H
#define TENON_TENSORIO_BUNDLES_H

#include "tenon/TensorIO/TensorIO.h"

#include <span>

namespace tenon {

/// Whether the next tensor of the signature belongs to the same value.
inline bool leadsOn(const TenonTensorInfo &info) {
  return info.part == TENON_PART_PRESENCE || info.part == TENON_PART_SHAPES ||
         info.part == TENON_PART_KEYS;
}

/// The tensors of one value.
using Parts = std::span<const TenonTensorInfo *const>;

/// Gives a tensor for each of `parts`.
Result<std::vector<HostTensor>> readBundleFile(const std::string &path,
                                               Parts parts);

/// The bytes of a .pb file, from a tensor for each of `parts`.
Result<std::string> encodeBundle(std::span<const TenonTensor> tensors,
                                 Parts parts);

} // namespace tenon

#endif // TENON_TENSORIO_BUNDLES_H
