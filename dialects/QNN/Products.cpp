// Quantized matmuls and convolutions.

#include "Codes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/Dialect/NN/KernelTraits.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/Sliding.h"

using namespace tenon;
using namespace tenon::qnn;
using nn::Expr;
using nn::Extent;
using nn::Shape;

/// Checks all but the shapes of the input and the weights.
template <typename Op>
static LogicalResult inferProduct(Op op, nn::ShapeContext &context,
                                  ArrayRef<Extent> result,
                                  const Extent &outputs) {
  for (Value side : {op.getInput(), op.getWeights()})
    if (Type type = getElementTypeOrSelf(side); !type.isInteger(8))
      return context.fail(
          "expected integers of 8 bits, but the element type is " +
          nn::getDTypeName(type));
  auto require = [&](Value value, Type type, StringRef role) {
    requireType(context, value, type, role);
    if (!nn::getShape(value).empty())
      (void)context.requireList(value, outputs, role);
  };
  if (!nn::getShape(op.getInputZero()).empty())
    return context.fail("the input's zero point must be a scalar");
  require(op.getInputZero(), getElementTypeOrSelf(op.getInput()),
          "input's zero point");
  require(op.getBias(), op.inferElementType(), "bias");
  if (op.getWeightsZero())
    require(op.getWeightsZero(), getElementTypeOrSelf(op.getWeights()),
            "weights' zero point");
  return context.addResult(result, op.inferElementType());
}

namespace {
/// The parameters of one output of a product.
struct Centering {
  template <typename Op>
  Centering(nn::LoopBuilder &b, Op op, Expr output)
      : b(b), input(op.getInput()), weights(op.getWeights()) {
    auto load = [&](Value parameter) {
      return b.load(parameter, ArrayRef(output).take_front(
                                   nn::getShape(parameter).size()));
    };
    bias = load(op.getBias());
    inputZero = load(op.getInputZero());
    weightsZero = op.getWeightsZero() ? load(op.getWeightsZero())
                                      : b.constant(b.getI8Type(), 0);
  }

  Expr operator()(Expr x, Expr weight) const {
    auto center = [&](Expr code, Expr zero, Value tensor) {
      Expr wide = widen(b, code, tensor);
      return wide - widen(b, zero, tensor);
    };
    x = center(x, inputZero, input);
    return x * center(weight, weightsZero, weights);
  }

  nn::LoopBuilder &b;
  Value input, weights;
  Expr bias, inputZero, weightsZero;
};
} // namespace

/// The shapes of the two sides of a product with one matrix on the right.
static FailureOr<std::pair<Shape, Shape>>
getMatrices(nn::ShapeContext &context, Value input, Value weights) {
  Shape lhs = nn::getShape(input), rhs = nn::getShape(weights);
  if (lhs.size() < 2 || rhs.size() != 2)
    return context.fail("the input needs at least rank 2 and the weights rank "
                        "2, but they have ranks " +
                        Twine(lhs.size()) + " and " + Twine(rhs.size()));
  return std::pair(lhs, rhs);
}

// qnn.matmul

Type MatMulOp::inferElementType() { return IntegerType::get(getContext(), 32); }

LogicalResult MatMulOp::inferShapes(nn::ShapeContext &context) {
  auto sides = getMatrices(context, getInput(), getWeights());
  if (failed(sides))
    return failure();
  auto &[shape, weights] = *sides;
  (void)context.requireEqual(
      shape.back(), weights[0],
      "the left side has {0} columns, but the right side has {1} rows");
  shape.back() = weights[1];
  return inferProduct(*this, context, shape, weights[1]);
}

void MatMulOp::lower(nn::LoopBuilder &b) {
  b.forEach(nn::getShape(getResult()), [&](ArrayRef<Expr> at) {
    Centering multiply(b, *this, at.back());
    nn::Indices position(at);
    Expr total = b.accumulate(
        nn::getShape(getInput()).back(), multiply.bias,
        [&](ArrayRef<Expr> k, Expr sum) {
          position.back() = k[0];
          Expr x = b.load(getInput(), position);
          return sum + multiply(x, b.load(getWeights(), {k[0], at.back()}));
        });
    b.store(getResult(), at, total);
  });
}

// qnn.conv

LogicalResult ConvOp::verify() { return nn::Convolution(*this).verify(); }

nn::Window ConvOp::getWindow() { return nn::Convolution(*this).window; }

Type ConvOp::inferElementType() { return IntegerType::get(getContext(), 32); }

LogicalResult ConvOp::inferShapes(nn::ShapeContext &context) {
  FailureOr<Shape> shape = nn::Convolution(*this).inferShape(context);
  return failed(shape) ? failure()
                       : inferProduct(*this, context, *shape,
                                      nn::getShape(getWeights())[0]);
}

void ConvOp::lower(nn::LoopBuilder &b) {
  nn::Convolution conv(*this);
  b.forEach(nn::getShape(getResult()), [&](ArrayRef<Expr> at) {
    Centering multiply(b, *this, at[conv.window.channelAxis()]);
    b.store(getResult(), at,
            conv.sum(b, at, multiply.bias, multiply.inputZero, multiply));
  });
}

// qnn.block_matmul

Type BlockMatMulOp::inferElementType() {
  return Float32Type::get(getContext());
}

LogicalResult BlockMatMulOp::inferShapes(nn::ShapeContext &context) {
  auto sides = getMatrices(context, getInput(), getCodes());
  if (failed(sides))
    return failure();
  auto &[shape, codes] = *sides;
  Type bytes = IntegerType::get(getContext(), 8, IntegerType::Unsigned);
  requireType(context, getInput(), inferElementType(), "input");
  requireType(context, getCodes(), bytes, "type of the codes");
  requireType(context, getScales(), inferElementType(), "type of the scales");
  if (!getElementTypeOrSelf(getZeros()).isF32())
    requireType(context, getZeros(), bytes, "type of the zero points");
  (void)context.requireAtMost(
      shape.back(), codes[1] * (8 / static_cast<int64_t>(getBits())),
      "the left side has {0} columns, but the right side has {1} rows");

  Shape blocks{codes[0], Extent::ceilDiv(shape.back(),
                                         static_cast<int64_t>(getBlockSize()))};
  for (Value parameter : {getScales(), getZeros()}) {
    Shape own = nn::getShape(parameter);
    if (own != blocks && (!own.empty() || parameter == getScales()))
      return context.fail("the scales and zero points must be " +
                          nn::formatShape(blocks) + ", but one is " +
                          nn::formatShape(own));
  }
  auto bits = static_cast<int64_t>(getBits()),
       size = static_cast<int64_t>(getBlockSize());
  if (getRoundsInput() &&
      (!canRoundInput(bits, size) || codes[1] != blocks[1] * (size * bits / 8)))
    return context.fail("to round the input, it needs whole blocks of 16 to "
                        "256 fields, of 4 or 8 bits");
  shape.back() = codes[0];
  return context.addResult(shape, inferElementType());
}

constexpr double largestInt8 = 127;

/// A block with a NaN or an infinity becomes zeros, and its scale makes NaN of
/// its products.
std::pair<Expr, Expr> BlockMatMulOp::scaleInput(Expr largest) {
  Expr factor = largest.like(largestInt8) / largest;
  return {largest / largestInt8, (factor < HUGE_VAL).select(factor, 0)};
}

Expr BlockMatMulOp::roundInput(Expr x, Expr factor) {
  // Adding 1.5 * 2^23 rounds to an integer, with no call to libm.
  return (factor > 0).select(x * factor, 0) + 0x1.8p23 - 0x1.8p23;
}

void BlockMatMulOp::lower(nn::LoopBuilder &b) {
  auto bits = static_cast<int64_t>(getBits()),
       size = static_cast<int64_t>(getBlockSize());
  Extent depth = nn::getShape(getInput()).back();
  b.forEach(nn::getShape(getResult()), [&](ArrayRef<Expr> at) {
    nn::Indices position(at);
    auto loadInput = [&](Expr k) {
      position.back() = k;
      return b.load(getInput(), position);
    };
    auto loadCentered = [&](Expr k) {
      Expr byte =
          widen(b, b.load(getCodes(), {at.back(), k / (8 / bits)}), getCodes());
      Expr shift = (k % (8 / bits) * bits).to(b.getI32Type());
      Expr code = byte.apply<arith::ShRUIOp>(shift) & ((1 << bits) - 1);
      nn::Indices block{at.back(), k / size};
      Expr zero =
          b.load(getZeros(),
                 ArrayRef(block).take_front(nn::getShape(getZeros()).size()));
      if (!zero.getType().isF32())
        zero = widen(b, zero, getZeros()).to(b.getF32Type());
      return code.to(b.getF32Type()) - zero;
    };
    auto addTerm = [&](ArrayRef<Expr> k, Expr sum) {
      Expr weight = loadCentered(k[0]);
      weight = weight * b.load(getScales(), {at.back(), k[0] / size});
      return sum + loadInput(k[0]) * weight;
    };
    Expr zero = b.constant(b.getF32Type(), 0);
    auto addRoundedBlock = [&](ArrayRef<Expr> block, Expr sum) {
      auto fold = [&](function_ref<Expr(Expr, Expr)> step) {
        Expr first = block[0] * size, end = first + size;
        return nn::carry(b, first, end.min(b.extent(depth)), 1, zero,
                         [&](Expr k, const nn::Sums &sofar) {
                           return nn::Sums{step(k, sofar[0])};
                         })[0];
      };
      auto [scale, factor] = scaleInput(fold([&](Expr k, Expr most) {
        return most.max(loadInput(k).apply<math::AbsFOp>());
      }));
      Expr dot = fold([&](Expr k, Expr sofar) {
        Expr x = roundInput(loadInput(k), factor);
        return sofar + x * loadCentered(k);
      });
      dot = dot * scale;
      return sum + dot * b.load(getScales(), {at.back(), block[0]});
    };
    b.store(getResult(), at,
            getRoundsInput() ? nn::sumOver(b, Extent::ceilDiv(depth, size),
                                           zero, addRoundedBlock)
                             : nn::sumOver(b, depth, zero, addTerm));
  });
}

StringRef qnn::MatMulOp::getEpilogueFusion(bool isResidual) {
  return nn::getMatMulFusion(isResidual);
}

StringRef qnn::ConvOp::getEpilogueFusion(bool isResidual) {
  return nn::getConvFusion(isResidual);
}

StringRef qnn::BlockMatMulOp::getEpilogueFusion(bool isResidual) {
  return nn::getMatMulFusion(isResidual);
}
