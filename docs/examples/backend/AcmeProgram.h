// The NPU's code, which the compiler writes and the driver reads.
//
// A program is a chain of layers. Each is a Layer, its weights and its bias.
// Tensors are NC8HW8, and a matrix is an image of one pixel for each row.

#ifndef NPU_PROGRAM_H
#define NPU_PROGRAM_H

#include <cstdint>

/// The channels in one tile.
constexpr int64_t lanes = 8;

constexpr int64_t countTiles(int64_t channels) {
  return (channels + lanes - 1) / lanes;
}

/// A convolution. Each pair is for the height, and then the width.
struct Layer {
  /// The rank of the tensors in the graph, and whether they are images.
  int64_t rank, isImage;
  int64_t inputs, outputs;
  int64_t window[2], strides[2], dilations[2], padsBefore[2], padsAfter[2];

  /// The weights are [output tiles][input tiles][height][width][8 in][8 out].
  int64_t countWeights() const {
    return countTiles(outputs) * countTiles(inputs) * window[0] * window[1] *
           lanes * lanes;
  }
  int64_t countBiases() const { return countTiles(outputs) * lanes; }
};

#endif // NPU_PROGRAM_H
