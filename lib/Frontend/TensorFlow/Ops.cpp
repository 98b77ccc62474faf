// Registers the parsers, and reads the kinds of argument that many ops have.

#include "Ops.h"

#include "Complex.h"
#include "Reader.h"
#include "StorageTypes.h"

using namespace tenon;
using namespace tenon::tf_frontend;

TensorExpr tf_frontend::refuse(Node &node, const Twine &message) {
  node.error() << message;
  return nothing(node);
}

TensorExpr tf_frontend::readRanked(Node &node, size_t index, int64_t rank) {
  TensorExpr x = readInput(node, index);
  if (!x || getRank(x) == rank)
    return x;
  return refuse(node, "'" + node.getInputName(index) + "' must have rank " +
                          Twine(rank) + ", but is " +
                          nn::formatShape(x.shape()));
}

TensorExpr tf_frontend::readScalar(Node &node, size_t index) {
  return {node.getGraph(), onnx_frontend::getScalarInput(node, index)};
}

Type tf_frontend::readType(Node &node, StringRef name,
                           std::optional<StringRef> fallback) {
  StringRef dtype = node.getString(name, fallback);
  Type type = nn::getElementType(node.getGraph().getLoc().getContext(), dtype);
  if (!type && node.hasAttribute(name))
    node.error() << "the type " << dtype << " is not supported";
  return type;
}

/// TensorFlow computes shapes in int32, but only int64 folds to symbolic
/// extents. This redoes such a computation in int64, or gives null.
static Value widen(GraphBuilder &graph, Value value, int &budget) {
  if (nn::getSymbolicValues(value))
    return graph.cast(value, graph.getBuilder().getI64Type());
  Operation *op = value.getDefiningOp();
  Type element = getElementTypeOrSelf(value);
  if (!op || --budget < 0 ||
      !(element.isSignlessInteger(32) || element.isSignlessInteger(64)))
    return {};
  StringRef name = op->getName().stripDialect();
  if (name == "cast")
    return widen(graph, op->getOperand(0), budget);
  if (!llvm::is_contained({"add", "sub", "mul", "div", "neg", "min", "max",
                           "reshape", "transpose", "slice", "concat", "gather",
                           "reduce"},
                          name))
    return {};
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(widen(graph, operand, budget)))
      return {};
  Value wide = graph.create(name, operands, op->getAttrDictionary().getValue());
  return wide && nn::getSymbolicValues(wide) ? wide : Value();
}

static Value widen(TensorExpr x) {
  int budget = 256;
  return x ? widen(x.getGraph(), x, budget) : Value();
}

std::optional<Shape> tf_frontend::findKnown(TensorExpr x) {
  Value wide = widen(x);
  return wide ? nn::getSymbolicValues(wide) : std::nullopt;
}

TensorExpr tf_frontend::readIntegers(Node &node, size_t index) {
  TensorExpr x = readInput(node, index);
  if (!x)
    return x;
  if (!x.type().isInteger() || x.type().isInteger(1))
    return refuse(node, "'" + node.getInputName(index) +
                            "' must hold integers, but is " +
                            nn::getDTypeName(x.type()));
  Value wide = widen(x);
  return flatten(wide ? x.like(wide) : x.toInt64());
}

onnx_frontend::ListArgument tf_frontend::readList(Node &node, size_t index,
                                                  StringRef name) {
  if (node.hasInput(index) && readInput(node, index).type().isInteger())
    if (Value list = readIntegers(node, index))
      node.convertInputs(
          [&](size_t i, Value input) { return i == index ? list : input; });
  return {node, name, index};
}

FailureOr<Extent> tf_frontend::readSize(Node &node, size_t index,
                                        StringRef name) {
  FailureOr<Shape> sizes = readList(node, index, name).getSizes();
  if (failed(sizes))
    return failure();
  if (sizes->size() != 1)
    return node.error() << "'" << name << "' must be one number";
  return sizes->front();
}

// In nn a negative index counts from the end, but here it is an error.
TensorExpr tf_frontend::readIndices(Node &node, size_t index) {
  TensorExpr indices = readInput(node, index);
  if (StringRef policy = node.getString("bad_indices_policy", "");
      !llvm::is_contained({"", "DEFAULT", "ERROR"}, policy))
    return refuse(node, "the policy '" + policy + "' is not supported");
  if (!indices.type().isInteger())
    return refuse(node, "the indices must be integers");
  if (failed(node.getGraph().require(indices >= 0, "an index is negative")))
    return nothing(node);
  return indices.toInt64();
}

FailureOr<int64_t> tf_frontend::readAxis(Node &node, size_t index,
                                         int64_t rank) {
  FailureOr<SmallVector<int64_t>> axes =
      readList(node, index, "axis").getAxes(rank);
  if (failed(axes))
    return failure();
  if (axes->size() != 1)
    return node.error() << "'axis' must be one number";
  return axes->front();
}

TensorExpr tf_frontend::insertAxis(TensorExpr x, size_t axis) {
  if (!x)
    return x;
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, Extent(1));
  return x.reshape(shape);
}

TensorExpr tf_frontend::concatenate(GraphBuilder &graph, ArrayRef<Value> parts,
                                    size_t axis) {
  return {graph, graph.create("concat", parts, graph.intAttr("axis", axis))};
}

bool tf_frontend::readChannelsLast(Node &node, int64_t rank) {
  StringRef last = rank == 5 ? "NDHWC" : "NHWC";
  StringRef format = node.getString("data_format", last);
  if (format == "NCHW" || format == "NCDHW")
    return false;
  if (format != "NHWC" && format != "NDHWC")
    node.error() << "the data format '" << format << "' is not supported";
  return true;
}

/// Rotates the axes after the first, so that `second` comes second.
static TensorExpr rotateAxes(TensorExpr x, int64_t second) {
  if (!x)
    return x;
  auto order = llvm::to_vector(llvm::seq(getRank(x)));
  std::rotate(order.begin() + 1, order.begin() + second, order.end());
  return x.transpose(order);
}

TensorExpr tf_frontend::toChannelsFirst(TensorExpr x) {
  return rotateAxes(x, std::ssize(x.shape()) - 1);
}

TensorExpr tf_frontend::toChannelsLast(TensorExpr x) {
  return rotateAxes(x, 2);
}

static LogicalResult parseInFloat32(const OpEntry &op, Node &node) {
  // These only move elements, to a rank that a run may decide.
  if (op.opType == "Reshape" || op.opType == "Squeeze")
    return op.parse(node);
  GraphBuilder &graph = node.getGraph();
  Type half, single = graph.getBuilder().getF32Type();
  bool seeksOverflow = op.opType == "IsInf" || op.opType == "IsFinite" ||
                       op.opType.starts_with("CheckNumerics");
  node.convertInputs([&](size_t, Value input) {
    Type element = getElementTypeOrSelf(input);
    if (!nn::isHalf(element))
      return input;
    half = element;
    return seeksOverflow ? widenAsStored(graph, input)
                         : castImplicitly(graph, input, single);
  });
  if (failed(op.parse(node)))
    return failure();
  // These ops give float32 for every type of input.
  if (!half || op.opType.starts_with("ResizeBi") ||
      op.opType == "CropAndResize")
    return success();
  // A batch norm's statistics are float32 too.
  ArrayRef<Node::Output> outputs = node.getOutputs();
  if (op.opType.starts_with("FusedBatchNorm"))
    outputs = outputs.take_front();
  for (auto [index, output] : llvm::enumerate(outputs))
    if (output.value && getElementTypeOrSelf(output.value) == single &&
        failed(
            node.setOutput(index, castImplicitly(graph, output.value, half))))
      return failure();
  return success();
}

/// These repeat what the inputs show, or only matter to training or to a GPU.
static constexpr std::array idleAttributes = {"Index",
                                              "N",
                                              "SrcT",
                                              "T",
                                              "TI",
                                              "T_threshold",
                                              "Taxis",
                                              "Tblock_shape",
                                              "Tcomplex",
                                              "Tcond",
                                              "Tcrops",
                                              "Tdim",
                                              "Tidx",
                                              "Tin",
                                              "Tindex",
                                              "Tindices",
                                              "Tk",
                                              "Tlabels",
                                              "Tlen",
                                              "Tmultiples",
                                              "Tnumsegments",
                                              "Tout",
                                              "Tpaddings",
                                              "Tparams",
                                              "Tperm",
                                              "Treal",
                                              "Tshape",
                                              "Tshift",
                                              "U",
                                              "grad_a",
                                              "grad_b",
                                              "grad_x",
                                              "grad_y",
                                              "index_type",
                                              "output_shapes",
                                              "parallel_iterations",
                                              "use_cudnn_on_gpu",
                                              "validate_indices"};

static std::vector<OpEntry> collectOps() {
  std::vector<OpEntry> ops;
  for (auto table : {getControlOps, getListOps, getSignalOps})
    llvm::append_range(ops, table());
  for (auto table : {getBoxOps, getImageOps, getIndexingOps, getLayerOps,
                     getMathOps, getMatrixOps, getSearchOps, getShapeOps})
    for (const OpEntry &op : table())
      ops.emplace_back(op.opType, op.minInputs,
                       onRealsOrComplex([op](Node &node) {
                         return parseInFloat32(op, node);
                       }),
                       op.limits);
  for (OpEntry &op : ops)
    op.parse = [op](Node &node) -> LogicalResult {
      if (node.getNumInputs() < op.minInputs)
        return node.error() << "it needs " << countOf(op.minInputs, "input")
                            << ", but has " << node.getNumInputs();
      for (StringRef name : idleAttributes)
        node.ignoreAttribute(name);
      return op.parse(node);
    };
  return ops;
}

const std::vector<OpEntry> &tf_frontend::getAllOps() {
  static const std::vector<OpEntry> ops = collectOps();
  return ops;
}

void tf_frontend::registerOps(Registry &registry) {
  for (const OpEntry &op : getAllOps())
    registry.nodeParsers.add(
        {std::string(formatName), "", op.opType.str(), 1, std::cref(op.parse)});
}
