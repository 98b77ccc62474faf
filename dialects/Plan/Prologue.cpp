// Strides through views, and the kinds of convolution that make a chain.

#include "tenon/Dialect/Plan/Prologue.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace tenon;
using nn::Extent;
using nn::Shape;

bool plan::isViewOp(Operation *op) {
  return isa_and_present<nn::SliceOp, nn::TransposeOp, nn::BroadcastOp,
                         nn::ReshapeOp>(op);
}

Shape plan::broadcastStrides(ArrayRef<Extent> from, ArrayRef<Extent> strides,
                             ArrayRef<Extent> to) {
  Shape result(to.size() - from.size(), Extent(0));
  for (auto [size, target, stride] :
       llvm::zip_equal(from, to.take_back(from.size()), strides))
    // An extent that may differ from the result's is 1 if it does.
    result.push_back(size == target
                         ? stride
                         : stride * Extent::min(Extent::max(size - 1, 0), 1));
  return result;
}

std::pair<Shape, Shape> plan::mergeAxes(ArrayRef<Extent> shape,
                                        ArrayRef<Extent> strides) {
  Shape sizes, steps;
  for (auto [size, stride] : llvm::zip_equal(shape, strides)) {
    if (size == 1)
      continue;
    if (!steps.empty() && steps.back() == stride * size) {
      sizes.back() = sizes.back() * size;
      steps.back() = stride;
    } else {
      sizes.push_back(size);
      steps.push_back(stride);
    }
  }
  return {sizes, steps};
}

/// A reshape may split a run of evenly spaced elements, but not join two runs.
static std::optional<Shape> reshapeStrides(ArrayRef<Extent> from,
                                           ArrayRef<Extent> strides,
                                           ArrayRef<Extent> to) {
  auto [sizes, steps] = plan::mergeAxes(from, strides);
  Shape result(to.size(), Extent(1));
  Extent covered = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1)
      continue;
    if (sizes.empty())
      return std::nullopt;
    result[axis] = steps.back() * covered;
    covered = covered * to[axis];
    if (covered == sizes.back()) {
      sizes.pop_back();
      steps.pop_back();
      covered = 1;
    }
  }
  return sizes.empty() ? std::optional(result) : std::nullopt;
}

std::optional<plan::View> plan::applyView(Operation *op, View view) {
  if (!isViewOp(op))
    return std::nullopt;
  Shape from = nn::getShape(op->getOperand(0)),
        to = nn::getShape(op->getResult(0));
  if (auto transpose = dyn_cast<nn::TransposeOp>(op)) {
    applyPermutationToVector(view.strides, transpose.getPermutation());
  } else if (auto slice = dyn_cast<nn::SliceOp>(op)) {
    for (auto [stride, start, step] : llvm::zip(
             view.strides, slice.getStarts().getValues(), slice.getSteps())) {
      view.offset = view.offset + start * stride;
      stride = stride * step;
    }
  } else if (isa<nn::BroadcastOp>(op)) {
    view.strides = broadcastStrides(from, view.strides, to);
  } else if (auto strides = reshapeStrides(from, view.strides, to)) {
    view.strides = *strides;
  } else {
    return std::nullopt;
  }
  // A step far past the end of an axis is fine for one element, yet overflows.
  if (!view.offset.isValid() ||
      !llvm::all_of(view.strides, std::mem_fn(&Extent::isValid)))
    return std::nullopt;
  return view;
}

plan::View plan::getView(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  View view = View::dense(tensor);
  if (!isViewOp(op))
    return view;
  view.offset = Extent::invalid();
  return applyView(op, getView(op->getOperand(0))).value_or(view);
}

bool plan::isPointwise(nn::ConvOp conv) {
  nn::Window window = conv.getWindow();
  return conv.getGroups() == 1 &&
         llvm::all_of(llvm::seq(window.rank()), [&](size_t axis) {
           return window.shape[axis] == 1 && window.strides[axis] == 1 &&
                  window.padsBefore[axis] == 0 && window.padsAfter[axis] == 0;
         });
}

bool plan::isDepthwise(Value weights, uint64_t groups) {
  Shape shape = nn::getShape(weights);
  return shape[1] == 1 && shape[0] == static_cast<int64_t>(groups);
}

bool plan::suitsWinograd(nn::ConvOp conv) {
  nn::Window window = conv.getWindow();
  return window.channelsLast && conv.getGroups() == 1 && window.rank() == 2 &&
         llvm::all_of(llvm::seq(2), [&](int axis) {
           return window.shape[axis] == 3 && window.strides[axis] == 1 &&
                  window.dilations[axis] == 1;
         });
}

std::optional<nn::Window> plan::getRowWindow(Operation *op) {
  std::optional<nn::Window> window;
  if (auto pool = dyn_cast<nn::MaxPoolOp>(op))
    window = pool.getWindow();
  else if (auto average = dyn_cast<nn::AveragePoolOp>(op))
    window = average.getWindow();
  else if (auto conv = dyn_cast<nn::ConvOp>(op); conv && isDepthwise(conv))
    window = conv.getWindow();
  if (!window || !window->channelsLast || window->rank() != 2 ||
      !getElementTypeOrSelf(op->getResult(0)).isF32())
    return std::nullopt;
  auto isWithin = [](ArrayRef<Extent> extents, int64_t least, int64_t most) {
    return llvm::all_of(extents, [&](const Extent &extent) {
      std::optional<int64_t> value = extent.getStatic();
      return value && *value >= least && *value <= most;
    });
  };
  bool suits =
      isWithin(window->shape, 1, 7) &&
      isWithin({window->strides[1], window->dilations[0], window->dilations[1]},
               1, 2) &&
      isWithin(nn::getShape(op->getResult(0)).back(), 1, 1 << 16);
  return suits ? window : std::nullopt;
}
