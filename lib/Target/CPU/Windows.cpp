// Taps and origins of windows, and depthwise weights.

#include "tenon/Target/CPU/Windows.h"

using namespace tenon;
using namespace tenon::cpu;

TapRange cpu::getTapRange(KernelBuilder &b, const nn::Window &window,
                          size_t axis, Expr origin, const Extent &limit) {
  int64_t dilation = window.dilations[axis];
  auto tapsIn = [&](Expr distance) {
    return (distance.max(0) + (dilation - 1)) / dilation;
  };
  Expr end = tapsIn(b.extent(limit) - origin);
  return {tapsIn(-origin), end.min(b.extent(window.shape[axis]))};
}

Expr cpu::getDivisor(KernelBuilder &b, nn::AveragePoolOp pool,
                     ArrayRef<Expr> origin) {
  nn::Window window = pool.getWindow();
  Shape input = nn::getShape(pool.getInput());
  bool isPadded = pool.getCountPadding();
  Expr count = b.index(1);
  for (auto [i, position] : llvm::enumerate(origin)) {
    auto [begin, end] =
        getTapRange(b, window, i, position,
                    input[i + 1] + (isPadded ? window.padsAfter[i] : 0));
    count = count * (isPadded ? end : end - begin).max(0);
  }
  return b.splat(count.to(b.getF32Type()));
}

WindowOrigin cpu::getWindowOrigin(KernelBuilder &b, const nn::Window &window,
                                  Expr pixel) {
  nn::Indices at = b.delinearize(
      ArrayRef(nn::getShape(b.anchor->getResult(0))).drop_back(), pixel);
  for (size_t i = 0; i < window.rank(); ++i) {
    at[i + 1] = at[i + 1] * window.strides[i];
    at[i + 1] = at[i + 1] - b.extent(window.padsBefore[i]);
  }
  Expr offset = b.index(0);
  for (auto [position, stride] :
       llvm::zip(at, plan::getView(b.anchor->getOperand(0)).strides))
    offset = offset + position * b.extent(stride);
  return {nn::Indices(ArrayRef(at).drop_front()), offset};
}

Value cpu::packDepthwise(KernelBuilder &b, nn::ConvOp conv) {
  ArrayRef<int64_t> shape = conv.getWeights().getType().getShape();
  return b.getPacked(
      conv.getWeights(),
      exec::Panels{.taps = ShapedType::getNumElements(shape.drop_front()),
                   .columns = shape[0],
                   .panelWidth =
                       llvm::divideCeilSigned(shape[0], b.target.lanes) *
                       b.target.lanes,
                   .isFilter = true});
}
