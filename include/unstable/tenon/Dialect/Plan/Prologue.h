// The ops that a CPU kernel may hold before its anchor: views, which cost no
// copy, and the earlier convolutions of a chain.

#ifndef TENON_DIALECT_PLAN_PROLOGUE_H
#define TENON_DIALECT_PLAN_PROLOGUE_H

#include "tenon/Dialect/NN/KernelTraits.h"
#include "tenon/Dialect/Plan/Plan.h"

namespace tenon::plan {

/// The emitter for which the planner sets `plan.winograd`.
constexpr StringLiteral winogradEmitter = "winograd";

/// A tensor as strides over the elements of a dense one.
struct View {
  static View dense(Value tensor) {
    return {tensor, nn::getStrides(nn::getShape(tensor))};
  }

  /// Whether neighbours on the last axis are neighbours in memory.
  bool hasWholeRows() const { return strides.empty() || strides.back() == 1; }

  Value source;
  nn::Shape strides;
  nn::Extent offset;
};

/// Whether `op` is a slice, transpose, broadcast or reshape.
bool isViewOp(Operation *op);

/// The view of the result of `op`, given that of its input, if strides can
/// express it.
std::optional<View> applyView(Operation *op, View input);

/// A value in a kernel's body, seen through the views that make it. The offset
/// is invalid if strides cannot express them.
View getView(Value tensor);

/// The same elements under as few extents and strides as will do.
std::pair<nn::Shape, nn::Shape> mergeAxes(ArrayRef<nn::Extent> shape,
                                          ArrayRef<nn::Extent> strides);

/// The strides with which a tensor of shape `from` and `strides` is read when
/// it is broadcast to `to`.
nn::Shape broadcastStrides(ArrayRef<nn::Extent> from,
                           ArrayRef<nn::Extent> strides,
                           ArrayRef<nn::Extent> to);

/// Whether each output pixel of `conv` comes from all channels of the same
/// input pixel alone.
bool isPointwise(nn::ConvOp conv);
/// Whether each output channel comes from the same input channel alone.
bool isDepthwise(Value weights, uint64_t groups);
inline bool isDepthwise(nn::ConvOp conv) {
  return isDepthwise(conv.getWeights(), conv.getGroups());
}
/// Whether `conv` is 3x3, with no strides, dilations or groups.
bool suitsWinograd(nn::ConvOp conv);
/// The window of a depthwise convolution or pool that can be emitted a row
/// at a time: a small one over a float32 image, channels last.
std::optional<nn::Window> getRowWindow(Operation *op);

/// Whether a prologue holds convolutions.
inline bool isChain(ArrayRef<Operation *> prologue) {
  return llvm::any_of(prologue, llvm::IsaPred<nn::ConvOp>);
}

} // namespace tenon::plan

#endif // TENON_DIALECT_PLAN_PROLOGUE_H
