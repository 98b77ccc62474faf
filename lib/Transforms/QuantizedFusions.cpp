// Registers the fusions of quantized graphs, and defines the one that keeps
// tensors quantized while they are only moved.

#include "Quantized.h"

using namespace tenon;

nn::Shape tenon::extendShape(Value value, size_t rank) {
  nn::Shape shape = nn::getShape(value);
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

std::optional<float> tenon::getUniformScale(Operation *op) {
  if (!op || !llvm::all_of(op->getOperands().drop_front(), [&](Value operand) {
        return broadcastsInto(operand, op->getOperand(0)) &&
               nn::product(nn::getShape(operand)) == 1;
      }))
    return std::nullopt;
  SmallVector<double> scale = readFloats(op->getOperand(1));
  if (scale.empty() || !(scale[0] > 0x1p-60 && scale[0] < 0x1p60))
    return std::nullopt;
  return static_cast<float>(scale[0]);
}

qnn::DequantizeOp tenon::matchQuantizedConstant(Value value) {
  auto op = value.getDefiningOp<qnn::DequantizeOp>();
  if (!op || !llvm::all_of(op->getOperands(), [&](Value operand) {
        ElementsAttr elements = nn::getConstant(operand);
        return elements && !elements.empty() &&
               broadcastsInto(operand, op.getInput());
      }))
    return {};
  return op;
}

/// `conversion` once more, on `input`.
template <typename Op>
static Value convertLike(nn::GraphBuilder &graph, Op conversion, Value input) {
  return graph.create<Op>(input, graph.reshape(conversion.getScale(), {}),
                          graph.reshape(conversion.getZero(), {}));
}

/// A window that holds only padding gives minus infinity, which no code does.
static bool alwaysSeesInput(const nn::Window &window) {
  return llvm::all_of(llvm::seq(window.rank()), [&](size_t axis) {
    nn::Extent most = window.dilations[axis] == 1 ? window.shape[axis] - 1 : 0;
    return window.padsBefore[axis].isAtMost(most) &&
           window.padsAfter[axis].isAtMost(most);
  });
}

template <typename Op>
static LogicalResult moveCodes(Op op, PatternRewriter &rewriter) {
  auto source = op.getInput().template getDefiningOp<qnn::DequantizeOp>();
  if (!getUniformScale(source) || nn::getConstant(source.getInput()))
    return failure();
  if constexpr (std::is_same_v<Op, nn::MaxPoolOp>)
    if (!getElementTypeOrSelf(source.getInput()).isInteger(8) ||
        !alwaysSeesInput(op.getWindow()))
      return rewriter.notifyMatchFailure(op,
                                         "a result may not be an 8-bit code");
  nn::GraphBuilder graph(rewriter, op.getLoc());
  SmallVector<Value> operands(op->getOperands());
  operands[0] = source.getInput();
  Value moved = graph.rebuild(op, operands);
  return replaceIfBuilt(rewriter, op, convertLike(graph, source, moved));
}

/// Looks up the rows of a table before they are dequantized.
static LogicalResult gatherCodes(nn::GatherOp op, PatternRewriter &rewriter) {
  // A table whose rows have several blocks is dequantized with one more axis.
  Value table = op.getInput();
  if (auto join = table.getDefiningOp<nn::ReshapeOp>())
    table = join.getInput();
  qnn::DequantizeOp source = matchQuantizedConstant(table);
  if (!source || !nn::hasKnownShape(op.getResult()))
    return failure();
  size_t axis = op.getAxis();
  nn::Shape shape = nn::getShape(table), joined = nn::getShape(op.getInput());
  if (ArrayRef(shape).take_front(axis + 1) !=
      ArrayRef(joined).take_front(axis + 1))
    return rewriter.notifyMatchFailure(op, "the blocks lie along its axis");

  nn::GraphBuilder graph(rewriter, op.getLoc());
  SmallVector<Value> operands;
  for (Value operand : source->getOperands()) {
    nn::Shape own = extendShape(operand, shape.size());
    if (own[axis] != 1 || operands.empty()) {
      operands.push_back(
          graph.rebuild(op, {graph.reshape(operand, own), op.getIndices()}));
      continue;
    }
    own.insert(own.erase(own.begin() + axis),
               nn::getShape(op.getIndices()).size(), 1);
    operands.push_back(graph.reshape(operand, own));
  }
  return replaceIfBuilt(rewriter, op,
                        graph.reshape(graph.create<qnn::DequantizeOp>(operands),
                                      nn::getShape(op.getResult())));
}

static LogicalResult dropRoundTrip(qnn::QuantizeOp op,
                                   PatternRewriter &rewriter) {
  auto source = op.getInput().getDefiningOp<qnn::DequantizeOp>();
  std::optional<float> scale = getUniformScale(source);
  if (!scale || scale != getUniformScale(op) ||
      source.getInput().getType() != op.getType())
    return failure();
  std::optional<nn::Shape> zero = nn::getSymbolicValues(op.getZero());
  if (!zero || zero != nn::getSymbolicValues(source.getZero()))
    return failure();
  return replaceIfBuilt(rewriter, op, source.getInput());
}

static LogicalResult joinCodes(qnn::QuantizeOp op, PatternRewriter &rewriter) {
  auto concat = op.getInput().getDefiningOp<nn::ConcatOp>();
  if (!concat || !concat->hasOneUse() || !getUniformScale(op))
    return failure();
  nn::GraphBuilder graph(rewriter, fuseLocations({concat, op}));
  SmallVector<Value> parts;
  for (Value part : concat->getOperands())
    parts.push_back(convertLike(graph, op, part));
  return replaceIfBuilt(rewriter, op, graph.rebuild(concat, parts));
}

void tenon::registerQuantizedFusions(Registry &registry) {
  addFusion(
      registry, "QuantizedMoveFusion",
      "Moves, pools and looks up codes, and not the floats that they stand for",
      &moveCodes<nn::ReshapeOp>, &moveCodes<nn::TransposeOp>,
      &moveCodes<nn::SliceOp>, &moveCodes<nn::GatherOp>,
      &moveCodes<nn::ExtendOp>, &moveCodes<nn::MaxPoolOp>, &gatherCodes,
      &dropRoundTrip, &joinCodes);
  addFusion(registry, "QuantizedConvFusion",
            "Convolves dequantized 8-bit tensors in integer arithmetic",
            &fuseQuantizedConv);
  addFusion(registry, "QuantizedMatMulFusion",
            "Multiplies dequantized 8-bit matrices in integer arithmetic",
            &fuseQuantizedMatMul);
  addFusion(registry, "WeightOnlyMatMulFusion",
            "Dequantizes the weights of a matrix product inside its kernel",
            &fuseWeightOnlyMatMul);
}
