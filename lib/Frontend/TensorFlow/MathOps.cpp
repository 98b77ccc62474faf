// Elementwise arithmetic, reductions and matrix products.

#include "Ops.h"

#include <numbers>

using namespace tenon;
using namespace tenon::tf_frontend;

using X = TensorExpr;

static OpEntry unary(StringRef name, X (*formula)(X)) {
  return {name, 1, [=](Node &node) { return formula(readInput(node, 0)); }};
}

static OpEntry binary(StringRef name, X (*formula)(X, X)) {
  return {name, 2, [=](Node &node) {
            if (!node.getInt("incompatible_shape_error", 1) &&
                readInput(node, 0).shape() != readInput(node, 1).shape() &&
                getRank(node.getInput(0)) && getRank(node.getInput(1)))
              return refuse(node, "without 'incompatible_shape_error', the "
                                  "shapes must be equal or one a scalar's");
            return formula(readInput(node, 0), readInput(node, 1));
          }};
}

static X floorDivide(X x, X y) {
  if (isa<FloatType>(x.type()))
    return (x / y).apply("floor");
  // A plain quotient of sizes folds.
  auto isSize = [](X operand) {
    std::optional<Shape> known = findKnown(operand);
    return known && llvm::all_of(*known, [](const Extent &value) {
             return Extent(0).isAtMost(value);
           });
  };
  if (isSize(x) && isSize(y))
    return x / y;
  return x / y - (~x.apply("rem", {y}).equals(floorMod(x, y))).to(x.type());
}

X tf_frontend::arcTangent(X y, X x) {
  auto isNegative = [](X value) { return (value < 0) | (1 / value < 0); };
  X rise = y.apply("abs"), run = x.apply("abs");
  // Two zeros and two infinities have no quotient.
  X slope = rise.equals(run).select((rise > 0).to(x.type()), rise / run);
  X angle = slope.apply("atan");
  angle = isNegative(x).select(std::numbers::pi - angle, angle);
  return isNegative(y).select(-angle, angle);
}

static X shift(StringRef op, X x, X count) {
  return x.apply(op, {count.clamp(0, x.type().getIntOrFloatBitWidth() - 1)});
}

static X parseSelect(Node &node) {
  X condition = readInput(node, 0), x = readInput(node, 1);
  // A list picks along the first axis.
  if (node.getOpType() == "Select" && getRank(condition) == 1 && getRank(x) > 1)
    condition = condition.appendAxes(getRank(x) - 1);
  return condition.select(x, readInput(node, 2));
}

static X parseAddN(Node &node) {
  X sum = readInput(node, 0);
  for (size_t i = 1; i < node.getNumInputs(); ++i)
    sum = sum + readInput(node, i);
  return sum;
}

static X parseCheckNumerics(Node &node) {
  X x = readInput(node, 0);
  return failed(node.getGraph().require(
             isFinite(x), node.getString("message", "") +
                              ": the tensor holds NaN or infinity"))
             ? nothing(node)
             : x;
}

static X parseCross(Node &node) {
  X a = readInput(node, 0), b = readInput(node, 1);
  if (a.shape().empty() || a.shape().back() != 3)
    return refuse(node, "the last extent must be 3");
  if (failed(requireShape(b, a.shape(), "the second input")))
    return nothing(node);
  size_t axis = getRank(a) - 1;
  Value next = node.getGraph().extents({1, 2, 0});
  Value last = node.getGraph().extents({2, 0, 1});
  return a.gather(axis, next) * b.gather(axis, last) -
         a.gather(axis, last) * b.gather(axis, next);
}

static X reduce(Node &node, StringRef onnxOp, X x) {
  return OnnxOp(node, onnxOp)
      .setInt("keepdims", node.getInt("keep_dims", 0))
      .setInt("noop_with_empty_axes", 1)
      .apply({x, readIntegers(node, 1)});
}

static X parseArgExtreme(Node &node) {
  X x = readInput(node, 0);
  FailureOr<int64_t> axis = readAxis(node, 1, getRank(x));
  if (failed(axis))
    return nothing(node);
  return OnnxOp(node, node.getOpType())
      .setInt("axis", *axis)
      .setInt("keepdims", 0)
      .apply({x})
      .to(readType(node, "output_type", "int64"));
}

static X parseCumulate(Node &node) {
  X x = readInput(node, 0);
  FailureOr<int64_t> axis = readAxis(node, 1, getRank(x));
  if (failed(axis))
    return nothing(node);
  bool isSum = node.getOpType() == "Cumsum";
  bool isReversed = node.getInt("reverse", 0);
  Extent length = x.shape()[*axis];
  if (isReversed)
    x = flip(x, *axis);
  if (node.getInt("exclusive", 0))
    x = x.pad(*axis, 1, 0, isSum ? 0 : 1).slice(*axis, 0, length);
  x = cumulate(x, *axis, isSum ? "sum" : "product");
  return isReversed ? flip(x, *axis) : x;
}

static X parseMatMul(Node &node) {
  bool isBatched = node.getOpType() != "MatMul";
  auto read = [&](size_t index, StringRef flag) {
    X x = isBatched ? readInput(node, index) : readRanked(node, index, 2);
    if (x && getRank(x) < 2)
      return refuse(node, "each input must have rank 2 or more");
    if (!x || !node.getInt(flag, 0))
      return x;
    auto order = llvm::to_vector(llvm::seq(getRank(x)));
    std::swap(order[order.size() - 2], order.back());
    return x.transpose(order);
  };
  X a = read(0, isBatched ? "adj_x" : "transpose_a");
  X b = read(1, isBatched ? "adj_y" : "transpose_b");
  if (node.getOpType() == "BatchMatMulV3") {
    node.ignoreAttribute("Ta");
    node.ignoreAttribute("Tb");
    if (Type type = readType(node, "Tout"); type && type.isInteger()) {
      a = a.to(type);
      b = b.to(type);
    }
  }
  return a.apply("matmul", {b});
}

static X parseEinsum(Node &node) {
  return OnnxOp(node, "Einsum")
      .setString("equation", node.getString("equation"))
      .apply(llvm::to_vector_of<std::optional<Value>>(node.getInputs()));
}

std::vector<OpEntry> tf_frontend::getMathOps() {
  std::vector<OpEntry> ops{
      unary("Inv", [](X x) { return 1 / x; }),
      unary("Invert", [](X x) { return ~x; }),
      unary("IsFinite", isFinite),
      unary("IsInf", [](X x) { return x.equals(x) & ~isFinite(x); }),
      unary("IsNan", nn::isNaN),
      unary("L2Loss", [](X x) { return flatten(x * x).reduce("sum", 0) / 2; }),
      unary("LogicalNot", [](X x) { return ~x; }),
      unary("OnesLike", [](X x) { return x.like(1).broadcast(x.shape()); }),
      unary("Reciprocal", [](X x) { return 1 / x; }),
      unary("Relu6", [](X x) { return x.clamp(0, 6); }),
      unary("Rint", [](X x) { return x.apply("round"); }),
      unary("Round",
            [](X x) { return x.type().isInteger() ? x : x.apply("round"); }),
      unary("Rsqrt", [](X x) { return 1 / x.apply("sqrt"); }),
      unary("Square", [](X x) { return x * x; }),
      unary("ZerosLike", [](X x) { return x.like(0).broadcast(x.shape()); }),
      binary("Atan2", arcTangent),
      binary("DivNoNan", [](X x, X y) { return y.equals(0).select(0, x / y); }),
      binary("Equal", [](X x, X y) { return x.equals(y); }),
      binary("FloorDiv", floorDivide),
      binary("FloorMod", [](X x, X y) { return floorMod(x, y); }),
      binary("Greater", [](X x, X y) { return x > y; }),
      binary("GreaterEqual", [](X x, X y) { return x >= y; }),
      binary("LeftShift", [](X x, X y) { return shift("shift_left", x, y); }),
      binary("MulNoNan", [](X x, X y) { return y.equals(0).select(0, x * y); }),
      binary("NotEqual", [](X x, X y) { return ~x.equals(y); }),
      binary("RightShift", [](X x, X y) { return shift("shift_right", x, y); }),
      binary("SquaredDifference",
             [](X x, X y) {
               X difference = x - y;
               return difference * difference;
             }),
      binary("TruncateDiv",
             [](X x, X y) {
               X ratio = x / y;
               return x.type().isInteger()
                          ? ratio
                          : (ratio < 0).select(ratio.apply("ceil"),
                                               ratio.apply("floor"));
             }),
      binary("Xdivy", [](X x, X y) { return x.equals(0).select(0, x / y); }),
      binary(
          "Xlog1py",
          [](X x, X y) { return x.equals(0).select(0, x * y.apply("log1p")); }),
      binary(
          "Xlogy",
          [](X x, X y) { return x.equals(0).select(0, x * y.apply("log")); }),
      {"AddN", 1, parseAddN},
      {"ApproximateEqual", 2,
       [](Node &node) {
         return (readInput(node, 0) - readInput(node, 1)).apply("abs") <
                node.getFloat("tolerance", 1e-5);
       }},
      {"ArgMax", 2, parseArgExtreme},
      {"ArgMin", 2, parseArgExtreme},
      {"BatchMatMul", 2, parseMatMul},
      {"BatchMatMulV2", 2, parseMatMul},
      {"BatchMatMulV3", 2, parseMatMul},
      {"CheckNumerics", 1, parseCheckNumerics},
      {"CheckNumericsV2", 1, parseCheckNumerics},
      {"ClipByValue", 3,
       [](Node &node) {
         X capped = readInput(node, 0).min(readInput(node, 2));
         return capped.max(readInput(node, 1));
       }},
      {"Cross", 2, parseCross},
      {"Cumprod", 2, parseCumulate},
      {"Cumsum", 2, parseCumulate},
      {"Einsum", 1, parseEinsum},
      {"LeakyRelu", 1,
       [](Node &node) {
         return OnnxOp(node, "LeakyRelu")
             .setFloat("alpha", node.getFloat("alpha", 0.2))
             .apply({node.getInput(0)});
       }},
      {"MatMul", 2, parseMatMul},
      {"Select", 3, parseSelect},
      {"SelectV2", 3, parseSelect}};

  for (StringRef name :
       {"Abs",   "Acos", "Acosh", "Asin", "Asinh", "Atan",    "Atanh",
        "Ceil",  "Cos",  "Cosh",  "Erf",  "Erfc",  "Exp",     "Expm1",
        "Floor", "Log",  "Log1p", "Neg",  "Relu",  "Sigmoid", "Sin",
        "Sinh",  "Sqrt", "Tan",   "Tanh"})
    ops.emplace_back(name, 1, [=](Node &node) {
      return readInput(node, 0).apply(name.lower());
    });
  for (StringRef name : {"Elu", "Selu", "Sign", "Softplus", "Softsign"})
    ops.emplace_back(name, 1, [=](Node &node) {
      return OnnxOp(node, name).apply({node.getInput(0)});
    });

  using Names = std::initializer_list<std::pair<StringRef, StringRef>>;
  for (auto [name, op] : Names{{"Add", "add"},
                               {"AddV2", "add"},
                               {"BitwiseAnd", "and"},
                               {"BitwiseOr", "or"},
                               {"BitwiseXor", "xor"},
                               {"Div", "div"},
                               {"Less", "less"},
                               {"LessEqual", "less_equal"},
                               {"LogicalAnd", "and"},
                               {"LogicalOr", "or"},
                               {"Maximum", "max"},
                               {"Minimum", "min"},
                               {"Mod", "rem"},
                               {"Mul", "mul"},
                               {"Pow", "pow"},
                               {"RealDiv", "div"},
                               {"Sub", "sub"},
                               {"TruncateMod", "rem"}})
    ops.emplace_back(name, 2, [op](Node &node) {
      return node.getGraph().create(op, {node.getInput(0), node.getInput(1)});
    });
  for (auto [name, op] : Names{{"All", "ReduceMin"},
                               {"Any", "ReduceMax"},
                               {"EuclideanNorm", "ReduceL2"},
                               {"Max", "ReduceMax"},
                               {"Mean", "ReduceMean"},
                               {"Min", "ReduceMin"},
                               {"Prod", "ReduceProd"},
                               {"Sum", "ReduceSum"}})
    ops.emplace_back(name, 2, [op](Node &node) {
      return reduce(node, op, readInput(node, 0));
    });
  return ops;
}
