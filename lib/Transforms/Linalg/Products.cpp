// Raises contractions, convolutions and pooling, whatever the order of their
// loops and axes.

#include "Space.h"

#include <cmath>

using namespace tenon;
using namespace tenon::raising;

/// Sorts `loops` as the axes of `x` are, which saves a transposition.
static Loops orderLike(Loops loops, const Indexed &x) {
  llvm::stable_sort(loops, [&](int a, int b) {
    return llvm::find(x.loops, a) < llvm::find(x.loops, b);
  });
  return loops;
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

Value Reduction::contract(Indexed lhs, Indexed rhs) const {
  Translator &t = space.t;
  Loops parallel;
  for (int loop : layout)
    if (loop != noLoop && (lhs.has(loop) || rhs.has(loop)))
      parallel.push_back(loop);
  auto isOnlyIn = [&](const Indexed &x) {
    return
        [&](int loop) { return x.has(loop) && lhs.has(loop) != rhs.has(loop); };
  };
  bool hasRows = llvm::any_of(parallel, isOnlyIn(lhs)),
       hasColumns = llvm::any_of(parallel, isOnlyIn(rhs));
  if (!hasRows && !hasColumns)
    return reduce(space.apply(
        {lhs, rhs}, space.getAllLoops(), [&](ArrayRef<Value> x) -> Value {
          return combine(t, CombiningKind::MUL, x[0], x[1]);
        }));
  // The result's last axis should be the columns.
  if (hasRows && hasColumns && isOnlyIn(lhs)(parallel.back()))
    std::swap(lhs, rhs);

  // All rows but the last are leading axes, along which `rhs` broadcasts.
  SmallVector<Loops> leading;
  Loops row, columns, depth = orderLike(carried, lhs);
  auto lastRow = llvm::find_if(llvm::reverse(parallel), isOnlyIn(lhs));
  for (int loop : parallel) {
    if (isOnlyIn(rhs)(loop))
      columns.push_back(loop);
    else if (lastRow != parallel.rend() && loop == *lastRow)
      row.push_back(loop);
    else
      leading.push_back({loop});
  }
  auto withMatrix = [&](const Loops &first, const Loops &second) {
    SmallVector<Loops> groups = leading;
    groups.append({first, second});
    return groups;
  };
  TensorExpr left = t.widen(space.arrange(lhs, withMatrix(row, depth), depth));
  TensorExpr right =
      t.wrap(space.arrange(rhs, withMatrix(depth, columns), depth));
  Shape shape = right.shape();
  while (shape.size() > 2 && shape.front() == 1)
    shape.erase(shape.begin());
  right = t.widen(t.reshape(right, shape));
  return finishSum(
      withMatrix(row, columns), leading.size() + 1, [&](Value bias) {
        return bias ? left.apply<nn::MatMulOp>(right, bias)
                    : left.apply<nn::MatMulOp>(right, std::nullopt);
      });
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

namespace {
/// An image as nn's window ops take it.
class Sliding {
public:
  Sliding(const Space &space, const Indexed &image, ArrayRef<Slide> slides)
      : space(space), t(space.t), image(image), slides(slides),
        channelsLast(!image.loops.empty() &&
                     llvm::none_of(slides, [&](const Slide &slide) {
                       return slide.axis == image.loops.back();
                     })) {}

  bool has(int Slide::*role, int loop) const {
    return llvm::any_of(
        slides, [&](const Slide &slide) { return slide.*role == loop; });
  }
  /// The axes of the image or of the result.
  SmallVector<Loops> getGroups(const Loops &batch, const Loops &channels,
                               int Slide::*role) const;
  size_t getChannelAxis() const { return channelsLast ? slides.size() + 1 : 1; }

  /// Takes in a pad before the image, if that fills with `padding`.
  TensorExpr getImage(const Loops &batch, const Loops &channels,
                      double padding);
  /// Builds a window op on that image, with as many positions as the loops.
  Value build(StringRef name, ArrayRef<Value> operands,
              NamedAttribute attribute) const;

private:
  const Space &space;
  Translator &t;
  const Indexed &image;
  ArrayRef<Slide> slides;
  bool channelsLast;
  Shape pads;
};
} // namespace

SmallVector<Loops> Sliding::getGroups(const Loops &batch, const Loops &channels,
                                      int Slide::*role) const {
  SmallVector<Loops> groups{batch};
  for (const Slide &slide : slides)
    groups.push_back({slide.*role});
  groups.insert(groups.begin() + getChannelAxis(), channels);
  return groups;
}

TensorExpr Sliding::getImage(const Loops &batch, const Loops &channels,
                             double padding) {
  Value tensor = space.arrange(image, getGroups(batch, channels, &Slide::axis),
                               space.getAllLoops());
  pads.assign(2 * slides.size(), 0);
  auto pad = tensor ? tensor.getDefiningOp<nn::PadOp>() : nullptr;
  if (!pad || getNumber(pad.getValue()) != padding)
    return t.widen(tensor);
  Shape spatial;
  for (auto [index, amount] : llvm::enumerate(pad.getPads().getValues())) {
    size_t axis = index % (slides.size() + 2);
    bool isSpatial = axis != 0 && axis != getChannelAxis();
    if (isSpatial ? !Extent(0).isAtMost(amount) : amount != 0)
      return t.widen(tensor);
    if (isSpatial)
      spatial.push_back(amount);
  }
  pads = spatial;
  return t.widen(pad.getInput());
}

Value Sliding::build(StringRef name, ArrayRef<Value> operands,
                     NamedAttribute attribute) const {
  SmallVector<int64_t> strides, dilations;
  for (const Slide &slide : slides) {
    strides.push_back(slide.stride);
    dilations.push_back(slide.dilation);
  }
  nn::GraphBuilder &graph = t.getGraph();
  TensorExpr result = t.wrap(graph.create(
      name, operands,
      {attribute, graph.intsAttr("strides", strides),
       graph.intsAttr("dilations", dilations), graph.extentsAttr("pads", pads),
       graph.flagAttr("channels_last", channelsLast)}));
  // The loops may leave the end of the image unread.
  for (auto [index, slide] : llvm::enumerate(slides))
    result = result.slice(index + (channelsLast ? 1 : 2), 0,
                          space.sizes[slide.position]);
  return result;
}

Value Reduction::convolve(const Indexed &image, const Indexed &filter,
                          ArrayRef<Slide> slides) const {
  Translator &t = space.t;
  Sliding sliding(space, image, slides);
  Loops batch, group, outputs, inputs;
  for (int loop : layout)
    if (loop != noLoop && !sliding.has(&Slide::position, loop))
      (!image.has(loop)   ? outputs
       : filter.has(loop) ? group
                          : batch)
          .push_back(loop);
  for (int loop : carried)
    if (!sliding.has(&Slide::tap, loop))
      inputs.push_back(loop);
  std::optional<int64_t> groups =
      nn::product(space.getShape(group)).getStatic();
  if (!groups)
    return {};
  inputs = orderLike(inputs, image);
  outputs.insert(outputs.begin(), group.begin(), group.end());
  SmallVector<Loops> weightAxes{outputs, inputs};
  for (const Slide &slide : slides)
    weightAxes.push_back({slide.tap});
  inputs.insert(inputs.begin(), group.begin(), group.end());

  SmallVector<Value> operands{
      sliding.getImage(batch, inputs, 0),
      t.widen(space.arrange(filter, weightAxes, space.getAllLoops()))};
  return finishSum(sliding.getGroups(batch, outputs, &Slide::position),
                   sliding.getChannelAxis(), [&](Value bias) {
                     if (bias)
                       operands.push_back(bias);
                     return sliding.build(
                         "conv", operands,
                         t.getGraph().intAttr("groups", *groups));
                   });
}

Value Reduction::pool(const Indexed &image, ArrayRef<Slide> slides) const {
  Translator &t = space.t;
  Sliding sliding(space, image, slides);
  Loops batch, channels, taps;
  for (int loop : layout)
    if (loop != noLoop && !sliding.has(&Slide::position, loop))
      (batch.empty() ? batch : channels).push_back(loop);
  for (const Slide &slide : slides)
    taps.push_back(slide.tap);
  auto window = nn::getStatic(space.getShape(taps));
  Type element = getElementTypeOrSelf(image.tensor);
  if (!window || taps.size() != carried.size())
    return {};

  // Unlike an average times the count, a depthwise filter of ones is exact.
  if (kind == CombiningKind::ADD) {
    Loops loops = channels;
    loops.append(taps);
    auto sizes = nn::getStatic(space.getShape(loops));
    if (!sizes || !nn::product(Shape(ArrayRef(*sizes))).isAtMost(1 << 20))
      return {};
    ElementsAttr one = nn::getConstant(t.getGraph().scalar(1, element));
    auto type = RankedTensorType::get(*sizes, element);
    Value ones =
        t.getGraph().constant(cast<DenseElementsAttr>(one).resizeSplat(type));
    return convolve(image, {ones, loops}, slides);
  }

  bool isMax = kind == CombiningKind::MAXIMUMF ||
               (kind == CombiningKind::MAXSI && element.isInteger(8));
  if (!isMax && kind != CombiningKind::MINIMUMF)
    return {};
  double padding = element.isInteger() ? INT8_MIN
                   : isMax             ? -HUGE_VAL
                                       : HUGE_VAL;
  TensorExpr x = sliding.getImage(batch, channels, padding);
  TensorExpr most =
      t.wrap(sliding.build("max_pool", {isMax ? x : -x},
                           t.getGraph().intsAttr("window_shape", *window)));
  return finish(
      space.split(t.narrow(isMax ? most : -most, element),
                  sliding.getGroups(batch, channels, &Slide::position)));
}
