// Claims convolutions and matmuls, and packs their weights for the NPU.

#ifndef NPU_COMPILER_H
#define NPU_COMPILER_H

#include "AcmeProgram.h"
#include "tenon/Plugin.h"

#include <algorithm>

class AcmeCompiler : public tenon::plugin::Backend {
public:
  using Op = tenon::plugin::Op;

  std::optional<std::string> findObstacle(const Op &op) const override {
    bool isConv = op.is("conv");
    if (!isConv && !op.is("matmul"))
      return "it is neither a convolution nor a matmul";
    if (op.output().dtype() != TENON_FLOAT32)
      return "it is not float32";
    tenon::plugin::Values inputs = op.inputs();
    if (inputs[0].isConstant() || !inputs[1].isConstant() ||
        !inputs.back().isConstant())
      return "only its weights and its bias must be constants";
    if (inputs[1].shape().size() != (isConv ? 4 : 2))
      return "it is not 2-D";
    if (!isConv)
      return std::nullopt;
    if (op.attr<int64_t>("groups", 1) != 1 || op.hasAttr("channels_last"))
      return "it has groups, or its channels come last";
    for (tenon::plugin::Extent pad : op.attr<tenon::plugin::Shape>("pads"))
      if (!pad.isStatic())
        return "its padding depends on the input's size";
    return std::nullopt;
  }

  /// Images and matrices are tiled along different axes.
  bool joins(const Op &producer, const Op &user) const override {
    return producer.kind() == user.kind();
  }

  tenon::plugin::Layout inputLayout(const Op &op, size_t) const override {
    auto rank = static_cast<int64_t>(op.input(0).shape().size());
    return {{}, {op.is("conv") ? 1 : rank - 1}, {lanes}};
  }
  tenon::plugin::Layout outputLayout(const Op &op, size_t) const override {
    return inputLayout(op, 0);
  }

  /// Each op has one input that is no constant, so a partition is a chain.
  std::string
  compile(const tenon::plugin::Partition &partition) const override {
    std::string code;
    for (const Op &op : partition.ops()) {
      Layer layer = describe(op);
      std::vector<float> numbers = pack(op, layer);
      code.append(reinterpret_cast<const char *>(&layer), sizeof layer);
      code.append(reinterpret_cast<const char *>(numbers.data()),
                  numbers.size() * sizeof(float));
    }
    return code;
  }

  int64_t streams() const override { return 2; }

private:
  static Layer describe(const Op &op) {
    std::vector<int64_t> weights = op.input(1).constant().shape();
    auto rank = static_cast<int64_t>(op.input(0).shape().size());
    if (op.is("matmul"))
      return {rank, 0, weights[0], weights[1], {1, 1}, {1, 1}, {1, 1}, {}, {}};
    auto strides = op.attr<std::vector<int64_t>>("strides");
    auto dilations = op.attr<std::vector<int64_t>>("dilations");
    auto pads = op.attr<std::vector<int64_t>>("pads");
    return {rank,
            1,
            weights[1],
            weights[0],
            {weights[2], weights[3]},
            {strides[0], strides[1]},
            {dilations[0], dilations[1]},
            {pads[0], pads[1]},
            {pads[2], pads[3]}};
  }

  /// The weights, and then the bias.
  static std::vector<float> pack(const Op &op, const Layer &layer) {
    std::vector<float> packed(layer.countWeights() + layer.countBiases());
    const float *weights = op.input(1).constant().data<float>();
    int64_t taps = layer.window[0] * layer.window[1];
    for (int64_t o = 0; o < layer.outputs; ++o)
      for (int64_t i = 0; i < layer.inputs; ++i)
        for (int64_t tap = 0; tap < taps; ++tap) {
          int64_t tile = o / lanes * countTiles(layer.inputs) + i / lanes;
          packed[((tile * taps + tap) * lanes + i % lanes) * lanes +
                 o % lanes] =
              weights[layer.isImage ? (o * layer.inputs + i) * taps + tap
                                    : i * layer.outputs + o];
        }
    if (op.inputs().size() > 2)
      std::copy_n(op.input(2).constant().data<float>(), layer.outputs,
                  packed.begin() + layer.countWeights());
    return packed;
  }
};

#endif // NPU_COMPILER_H
