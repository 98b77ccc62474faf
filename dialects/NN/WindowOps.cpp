// Convolution and pooling.

#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/Sliding.h"
#include "tenon/Dialect/NN/Tap.h"

using namespace tenon;
using namespace tenon::nn;

static LogicalResult verifyWindow(Operation *op, const Window &window,
                                  size_t numPads,
                                  ArrayRef<int64_t> shape = {}) {
  size_t rank = window.rank();
  if (!rank || window.dilations.size() != rank || numPads != 2 * rank)
    return op->emitOpError()
           << "each spatial axis needs a stride, a dilation "
              "and two pads, but there are "
           << rank << ", " << window.dilations.size() << " and " << numPads;
  for (int64_t value :
       llvm::concat<const int64_t>(window.strides, window.dilations, shape))
    if (value < 1)
      return op->emitOpError() << "strides, dilations and window extents must "
                                  "be positive, but one is "
                               << value;
  return success();
}

template <typename Op>
static LogicalResult verifyPool(Op op) {
  if (op.getWindowShape().size() != op.getStrides().size())
    return op.emitOpError()
           << "the window has rank " << op.getWindowShape().size()
           << ", but there are " << op.getStrides().size() << " strides";
  return verifyWindow(op, op.getWindow(), op.getPads().getValues().size(),
                      op.getWindowShape());
}

/// The input's shape with the spatial extents of the result.
static FailureOr<Shape> slide(const Window &window, Value input,
                              ShapeContext &context) {
  Shape shape = getShape(input);
  if (shape.size() != window.rank() + 2)
    return context.fail("the input must have rank " + Twine(window.rank() + 2) +
                        ", but has rank " + Twine(shape.size()));
  for (size_t i = 0; i < window.rank(); ++i) {
    Extent &extent = shape[window.spatialAxis(i)];
    for (const Extent &pad : {window.padsBefore[i], window.padsAfter[i]})
      (void)context.requireAtMost(0, pad,
                                  "a pad must not be negative, but is {1}");
    (void)context.requireAtMost(1, window.shape[i],
                                "the window has an extent of {1}");
    Extent reach = extent + window.padsBefore[i];
    Extent padded = reach + window.padsAfter[i];
    Extent span = (window.shape[i] - 1) * window.dilations[i] + 1;
    int64_t stride = window.strides[i];
    (void)context.requireAtMost(
        window.ceilMode ? span - (stride - 1) : span, padded,
        Twine(window.ceilMode ? "a partial window needs" : "the window spans") +
            " {0} elements, but the padded input has {1}");
    extent = window.ceilMode
                 ? Extent::min(Extent::ceilDiv(padded - span, stride) + 1,
                               Extent::ceilDiv(reach, stride))
                 : Extent::floorDiv(padded - span, stride) + 1;
  }
  return shape;
}

Tap::Tap(LoopBuilder &b, const Window &window, Value input, ArrayRef<Expr> at,
         ArrayRef<Expr> offsets)
    : indices(at), inInput(b.constant(b.getI1Type(), 1)), inPadded(inInput) {
  Shape shape = getShape(input);
  for (size_t i = 0; i < window.rank(); ++i) {
    size_t axis = window.spatialAxis(i);
    Expr position = at[axis] * window.strides[i];
    position = position + offsets[i] * window.dilations[i];
    indices[axis] = position = position - b.extent(window.padsBefore[i]);
    inInput = inInput & position.isBelow(b.extent(shape[axis]));
    inPadded =
        inPadded & (position < b.extent(shape[axis] + window.padsAfter[i]));
  }
}

Expr Tap::load(LoopBuilder &b, Value input, Expr padding) const {
  return b.branch(
      inInput, padding.getType(), [&] { return b.load(input, indices); },
      [&] { return padding; });
}

LogicalResult Convolution::verify() const {
  if (groups < 1)
    return op->emitOpError()
           << "the number of groups must be positive, but is " << groups;
  return verifyWindow(op, window, numPads);
}

FailureOr<Shape> Convolution::inferShape(ShapeContext &context) const {
  Shape weights = getShape(op->getOperand(1));
  if (weights.size() != window.rank() + 2)
    return context.fail("the weights must have rank " +
                        Twine(window.rank() + 2) + ", but have rank " +
                        Twine(weights.size()));
  FailureOr<Shape> shape = slide(window, op->getOperand(0), context);
  if (failed(shape))
    return failure();
  Extent &channels = (*shape)[window.channelAxis()];
  (void)context.requireEqual(
      channels, weights[1] * groups,
      "the input has {0} channels, but the weights expect {1}");
  (void)context.requireEqual(
      weights[0], Extent::floorDiv(weights[0], groups) * groups,
      "{0} output channels do not divide into " + Twine(groups) + " groups");
  channels = weights[0];
  return shape;
}

Expr Convolution::sum(LoopBuilder &b, ArrayRef<Expr> at, Expr initial,
                      Expr padding,
                      function_ref<Expr(Expr, Expr)> multiply) const {
  Value input = op->getOperand(0), weights = op->getOperand(1);
  Shape shape = getShape(weights);
  Expr output = at[window.channelAxis()];
  Expr group = output / b.extent(Extent::floorDiv(shape[0], groups)).max(1);
  Expr firstInput = group * b.extent(shape[1]);
  Shape terms = window.shape;
  terms.push_back(shape[1]);
  return sumOver(b, terms, initial, [&](ArrayRef<Expr> term, Expr sofar) {
    ArrayRef<Expr> offsets = term.drop_back();
    Tap tap(b, window, input, at, offsets);
    tap.indices[window.channelAxis()] = firstInput + term.back();
    Indices position{output, term.back()};
    llvm::append_range(position, offsets);
    Expr x = tap.load(b, input, padding);
    return sofar + multiply(x, b.load(weights, position));
  });
}

// nn.conv

LogicalResult ConvOp::verify() { return Convolution(*this).verify(); }

Window ConvOp::getWindow() { return Convolution(*this).window; }

LogicalResult ConvOp::inferShapes(ShapeContext &context) {
  (void)context.requireElements(getOperands(), ElementClass::Number);
  FailureOr<Shape> shape = Convolution(*this).inferShape(context);
  if (failed(shape))
    return failure();
  if (getBias())
    (void)context.requireList(getBias(), getShape(getWeights())[0], "bias");
  return context.addResult(*shape, inferElementType());
}

void ConvOp::lower(LoopBuilder &b) {
  Convolution conv(*this);
  b.forEach(getShape(getResult()), [&](ArrayRef<Expr> at) {
    Expr zero = b.constant(getSignlessType(inferElementType()), 0);
    Expr total = conv.sum(b, at, zero, zero, std::multiplies());
    b.store(getResult(), at,
            getBias() ? total + b.load(getBias(), at[conv.window.channelAxis()])
                      : total);
  });
}

template <typename Op>
static LogicalResult inferPool(Op op, ShapeContext &context) {
  // Quantization is monotonic, so it commutes with the maximum.
  if (!std::is_same_v<Op, MaxPoolOp> || !op.inferElementType().isInteger(8))
    (void)context.requireElements(op.getInput(), ElementClass::Float);
  FailureOr<Shape> shape = slide(op.getWindow(), op.getInput(), context);
  return failed(shape) ? failure()
                       : context.addResult(*shape, op.inferElementType());
}

// nn.max_pool

LogicalResult MaxPoolOp::verify() { return verifyPool(*this); }

Window MaxPoolOp::getWindow() {
  return makeWindow(*this, Shape(getWindowShape()), getCeilMode());
}

LogicalResult MaxPoolOp::inferShapes(ShapeContext &context) {
  return inferPool(*this, context);
}

void MaxPoolOp::lower(LoopBuilder &b) {
  Window window = getWindow();
  b.forEach(getShape(getResult()), [&](ArrayRef<Expr> at) {
    Type type = inferElementType();
    Expr lowest = b.constant(getSignlessType(type),
                             isa<FloatType>(type)       ? -HUGE_VAL
                             : type.isUnsignedInteger() ? 0
                                                        : INT8_MIN);
    Expr largest = b.accumulate(
        window.shape, lowest, [&](ArrayRef<Expr> offsets, Expr most) {
          return b.extreme(/*isMax=*/true, type, most,
                           Tap(b, window, getInput(), at, offsets)
                               .load(b, getInput(), lowest));
        });
    b.store(getResult(), at, largest);
  });
}

// nn.average_pool

LogicalResult AveragePoolOp::verify() { return verifyPool(*this); }

Window AveragePoolOp::getWindow() {
  return makeWindow(*this, Shape(getWindowShape()), getCeilMode());
}

LogicalResult AveragePoolOp::inferShapes(ShapeContext &context) {
  return inferPool(*this, context);
}

void AveragePoolOp::lower(LoopBuilder &b) {
  Window window = getWindow();
  Type type = inferElementType(), wide = b.getF64Type();
  b.forEach(getShape(getResult()), [&](ArrayRef<Expr> at) {
    auto sumOverTaps = [&](auto term) {
      return b.accumulate(
          window.shape, b.constant(wide, 0),
          [&](ArrayRef<Expr> offsets, Expr sum) {
            return sum + term(Tap(b, window, getInput(), at, offsets));
          });
    };
    Expr total = sumOverTaps([&](const Tap &tap) {
      return tap.load(b, getInput(), b.constant(type, 0)).to(wide);
    });
    Expr count = sumOverTaps([&](const Tap &tap) {
      return (getCountPadding() ? tap.inPadded : tap.inInput)
          .select(b.constant(wide, 1), 0);
    });
    b.store(getResult(), at, (total / count).to(type));
  });
}
