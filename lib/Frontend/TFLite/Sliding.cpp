// Reads a window's options, and works out its padding.

#include "Sliding.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

FailureOr<Sliding> Sliding::read(Node &node, ArrayRef<Extent> window) {
  Sliding sliding{Shape(window)};
  for (char axis : StringRef("dhw").take_back(window.size())) {
    std::string name(1, axis);
    sliding.strides.push_back(node.getInt("stride_" + name, 0));
    sliding.dilations.push_back(node.getInt("dilation_" + name + "_factor", 1));
    if (sliding.strides.back() < 1 || sliding.dilations.back() < 1)
      return node.error() << "strides and dilations must be positive";
  }
  sliding.isSame = node.getString("padding") == "SAME";
  return sliding;
}

Shape Sliding::getPads(ArrayRef<Extent> image) const {
  Shape pads(2 * window.size(), Extent(0));
  for (size_t i = 0; isSame && i < window.size(); ++i) {
    const Extent &size = image[i + 1];
    Extent total =
        Extent::max((Extent::ceilDiv(size, strides[i]) - 1) * strides[i] +
                        getSpan(i) - size,
                    0);
    pads[i] = Extent::floorDiv(total, 2);
    pads[window.size() + i] = total - pads[i];
  }
  return pads;
}

SmallVector<NamedAttribute> Sliding::getAttributes(TensorExpr image) const {
  GraphBuilder &graph = image.getGraph();
  return {graph.intsAttr("strides", strides),
          graph.intsAttr("dilations", dilations),
          graph.extentsAttr("pads", getPads(image.shape())),
          graph.flagAttr("channels_last", true)};
}

TensorExpr Sliding::spread(Node &node, TensorExpr x, TensorExpr weights,
                           ArrayRef<Extent> sizes) const {
  TensorExpr y = tf_frontend::toChannelsLast(
      OnnxOp(node, "ConvTranspose")
          .setInts("strides", strides)
          .setInts("dilations", dilations)
          .apply({tf_frontend::toChannelsFirst(x), weights}));
  // What the forward convolution would pad is cut off.
  Shape pads = getPads(sizes);
  for (size_t axis = 1; y && axis <= window.size(); ++axis)
    y = y.pad(axis, 0 - pads[axis - 1],
              sizes[axis] + pads[axis - 1] - y.shape()[axis]);
  return y;
}
