// TFLite ops that make tensors, or move their elements in fixed patterns. On
// quantized tensors they move the stored integers.

#include "FixedPoint.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

//===----------------------------------------------------------------------===//
// Shapes and new tensors
//===----------------------------------------------------------------------===//

static LogicalResult parseShape(Node &node) {
  node.ignoreAttribute("out_type");
  TensorExpr x = readInput(node, 0);
  return node.setOutput(
      x.like(node.getGraph().extents(x.shape())).to(getOutputType(node)));
}

static LogicalResult parseRank(Node &node) {
  return node.setOutput(TensorExpr::of(
      node.getGraph(), Extent(getRank(node.getInput(0))), getOutputType(node)));
}

static LogicalResult parseReshape(Node &node) {
  SmallVector<int64_t> stated = node.getInts("new_shape", ArrayRef<int64_t>());
  Value list = node.getOptionalInput(1);
  if (list && getRank(list) == 1)
    return node.setOutput(
        OnnxOp(node, "Reshape")
            .setInt("allowzero", 1)
            .apply({node.getInput(0), readList(node, 1, "shape").getValue()}));
  // Old converters write [0] for a scalar.
  if (stated.size() == 1 && stated[0] == 0)
    stated.clear();
  return node.setOutput(
      readInput(node, 0).reshape(llvm::to_vector_of<Extent>(stated)));
}

static LogicalResult parseSqueeze(Node &node) {
  SmallVector<int64_t> axes = node.getInts("squeeze_dims", ArrayRef<int64_t>());
  OnnxOp squeeze(node, "Squeeze", 11);
  if (!axes.empty())
    squeeze.setInts("axes", axes);
  return node.setOutput(squeeze.apply({node.getInput(0)}));
}

static LogicalResult parseExpandDims(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<int64_t> axis = readAxisInput(node, 1, getRank(x) + 1);
  return failed(axis) ? failure() : node.setOutput(insertAxis(x, *axis));
}

static LogicalResult parseFill(Node &node) {
  FailureOr<Shape> shape = readList(node, 0, "dims").getSizes();
  return failed(shape) ? failure()
                       : node.setOutput(readScalar(node, 1).broadcast(*shape));
}

static LogicalResult parseZerosLike(Node &node) {
  TensorExpr x = readInput(node, 0);
  return node.setOutput(x.like(0).broadcast(x.shape()));
}

static LogicalResult parseBroadcastTo(Node &node) {
  FailureOr<Shape> shape = readList(node, 1, "shape").getSizes();
  if (failed(shape) ||
      failed(onnx_frontend::requireBroadcastsTo(node, 0, *shape)))
    return failure();
  return node.setOutput(readInput(node, 0).broadcast(*shape));
}

static Parser drawWith(StringRef opType) {
  return [opType](Node &node) {
    FailureOr<Shape> shape = readList(node, 0, "shape").getSizes();
    if (failed(shape))
      return failure();
    TensorExpr model = TensorExpr::of(node.getGraph(), 0, getOutputType(node));
    return node.setOutput(
        OnnxOp(node, opType).apply({model.broadcast(*shape)}));
  };
}

//===----------------------------------------------------------------------===//
// Joining and splitting
//===----------------------------------------------------------------------===//

static TensorExpr join(ArrayRef<TensorExpr> parts, int64_t axis) {
  return parts.front().concat(
      axis, llvm::to_vector_of<TensorExpr::Operand>(parts.drop_front()));
}

static LogicalResult parseConcatenation(Node &node) {
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", 0), getRank(node.getInput(0)));
  if (failed(axis))
    return failure();
  Quantization to = Quantization::read(node, "output", 0);
  SmallVector<TensorExpr> parts;
  for (size_t index = 0; index < node.getNumInputs(); ++index) {
    TensorExpr &x = parts.emplace_back(readInput(node, index));
    Quantization from = Quantization::read(node, "input", index);
    if (!isQuantized(node, index) || to.scales.size() != 1 ||
        from.scales.size() != 1 ||
        (from.scales == to.scales && from.zeroPoints == to.zeroPoints))
      continue;
    float factor = from.scale() * (1 / to.scale());
    float offset = -static_cast<float>(from.zeroPoint()) * factor;
    auto [low, high] = getRange(x.type());
    x = lookUp(x, std::lround(low), std::lround(high), x.type(),
               [&](int64_t q) {
                 float product = static_cast<float>(q) * factor;
                 return std::lround(std::clamp(
                     std::round(product + offset) + to.zeroPoint(), low, high));
               });
  }
  return node.setOutput(join(parts, *axis));
}

static LogicalResult parsePack(Node &node) {
  node.ignoreAttribute("values_count");
  FailureOr<int64_t> axis = normalizeAxis(node, node.getInt("axis", 0),
                                          getRank(node.getInput(0)) + 1);
  if (failed(axis))
    return failure();
  SmallVector<TensorExpr> parts;
  for (size_t index = 0; index < node.getNumInputs(); ++index)
    parts.push_back(
        insertAxis(readRanked(node, index, getRank(node.getInput(0))), *axis));
  return node.setOutput(join(parts, *axis));
}

/// Gives each output a piece of `axis`, which `dropsAxis` removes.
static LogicalResult setPieces(Node &node, TensorExpr x, int64_t axis,
                               ArrayRef<Extent> sizes, bool dropsAxis = false) {
  node.ignoreAttribute("num");
  node.ignoreAttribute("num_splits");
  SmallVector<Value> pieces;
  Extent total = 0;
  for (const Extent &size : sizes)
    total = total + size;
  if (failed(
          nn::requireEqual(node.getGraph(), total, x.shape()[axis],
                           "the pieces add up to {0}, but the axis has {1}")))
    return failure();
  Extent start = 0;
  for (const Extent &size : sizes) {
    pieces.push_back(dropsAxis ? x.at(axis, start)
                               : x.slice(axis, start, size));
    start = start + size;
  }
  return setOutputs(node, pieces);
}

static LogicalResult parseUnpack(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", 0), getRank(x));
  if (failed(axis))
    return failure();
  return setPieces(node, x, *axis, Shape(node.getNumOutputs(), Extent(1)),
                   /*dropsAxis=*/true);
}

static LogicalResult parseSplit(Node &node) {
  TensorExpr x = readInput(node, 1);
  FailureOr<int64_t> axis = readAxisInput(node, 0, getRank(x));
  if (failed(axis))
    return failure();
  auto count = static_cast<int64_t>(node.getNumOutputs());
  return setPieces(node, x, *axis,
                   Shape(count, Extent::floorDiv(x.shape()[*axis], count)));
}

static LogicalResult parseSplitV(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<int64_t> axis = readAxisInput(node, 2, getRank(x));
  FailureOr<Shape> sizes = readList(node, 1, "size_splits").getOffsets();
  if (failed(axis) || failed(sizes))
    return failure();
  Extent rest = x.shape()[*axis] - 1;
  for (const Extent &size : *sizes)
    rest = rest - size;
  if (Extent *open = llvm::find(*sizes, Extent(-1)); open != sizes->end())
    *open = rest;
  return setPieces(node, x, *axis, *sizes);
}

//===----------------------------------------------------------------------===//
// Rearranging
//===----------------------------------------------------------------------===//

static LogicalResult parseTranspose(Node &node) {
  TensorExpr x = readInput(node, 0);
  auto order = readList(node, 1, "perm").getAxes(getRank(x));
  return failed(order) ? failure() : node.setOutput(x.transpose(*order));
}

static LogicalResult parseReverse(Node &node) {
  TensorExpr x = readInput(node, 0);
  auto axes = readList(node, 1, "axis").getAxes(getRank(x));
  if (failed(axes))
    return failure();
  for (int64_t axis : *axes)
    x = nn::flip(x, axis);
  return node.setOutput(x);
}

static LogicalResult parseTile(Node &node) {
  return node.setOutput(
      OnnxOp(node, "Tile")
          .apply({node.getInput(0), readList(node, 1, "shape").getValue()}));
}

/// TFLite pairs the amounts of each axis. Those before come first here.
static FailureOr<Shape> readPads(Node &node, size_t index, size_t numAxes) {
  FailureOr<Shape> pairs = readSizes(node, index, 2 * numAxes);
  if (failed(pairs))
    return failure();
  Shape pads;
  for (size_t side : {0, 1})
    for (size_t axis = 0; axis < numAxes; ++axis)
      pads.push_back((*pairs)[2 * axis + side]);
  return pads;
}

/// The element of the output that stands for 0.
static TensorExpr getZero(Node &node) {
  Quantization to = Quantization::read(node, "output", 0);
  return readInput(node, 0).like(
      isQuantized(node, 0) && !to.scales.empty() ? to.zeroPoint() : 0);
}

static LogicalResult parsePad(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<Shape> pads = readPads(node, 1, getRank(x));
  if (failed(pads))
    return failure();
  return node.setOutput(
      x.apply("pad", {node.hasInput(2) ? readScalar(node, 2) : getZero(node)},
              node.getGraph().extentsAttr("pads", *pads)));
}

static LogicalResult parseMirrorPad(Node &node) {
  TensorExpr x = readInput(node, 0);
  Shape shape = x.shape();
  FailureOr<Shape> pads = readPads(node, 1, shape.size());
  if (failed(pads))
    return failure();
  return node.setOutput(
      nn::mirror(x, *pads, node.getString("mode", "REFLECT") == "REFLECT"));
}

static Parser moveBlocks(StringRef opType) {
  return [opType](Node &node) {
    return node.setOutput(
        OnnxOp(node, opType)
            .setInt("blocksize", node.getInt("block_size", 0))
            .apply({readRanked(node, 0, 4).transpose({0, 3, 1, 2})})
            .transpose({0, 2, 3, 1}));
  };
}

/// SPACE_TO_BATCH_ND, or its inverse. The batch is `[blocks..., images]`.
static Parser moveBatches(bool toBatch) {
  return [toBatch](Node &node) -> LogicalResult {
    TensorExpr x = readInput(node, 0);
    auto blocks = readList(node, 1, "block_shape").getConstants();
    if (failed(blocks))
      return failure();
    int64_t count = std::ssize(*blocks);
    Extent volume = nn::product(llvm::to_vector_of<Extent>(*blocks));
    if (count >= getRank(x) || !volume.isValid() ||
        llvm::any_of(*blocks, [](int64_t block) { return block < 1; }))
      return node.error() << "there must be one positive block size for each "
                             "spatial axis";
    FailureOr<Shape> pads = readPads(node, 2, count);
    if (failed(pads))
      return failure();
    auto pad = [&](int64_t sign) {
      for (int64_t i = 0; i < count; ++i)
        x = x.pad(i + 1, (*pads)[i] * sign, (*pads)[count + i] * sign,
                  getZero(node));
    };
    if (toBatch)
      pad(1);
    if (!x)
      return failure();

    Shape from = x.shape(), to = from;
    Extent images = toBatch ? from[0] : Extent::floorDiv(from[0], volume);
    to[0] = toBatch ? images * volume : images;
    Shape spatial{images}, batched;
    SmallVector<int64_t> order(2 * count + 1, 0);
    for (auto [i, block] : llvm::enumerate(*blocks)) {
      to[i + 1] =
          toBatch ? Extent::floorDiv(from[i + 1], block) : from[i + 1] * block;
      spatial.append({toBatch ? to[i + 1] : from[i + 1], block});
      order[i] = 2 * static_cast<int64_t>(i) + 2;
      order[count + 1 + i] = order[i] - 1;
    }
    spatial.push_back(nn::product(ArrayRef(from).drop_front(count + 1)));
    order.push_back(2 * count + 1);
    SmallVector<int64_t> inverse(order.size());
    for (auto [position, axis] : llvm::enumerate(order)) {
      batched.push_back(spatial[axis]);
      inverse[axis] = static_cast<int64_t>(position);
    }
    x = x.reshape(toBatch ? spatial : batched)
            .transpose(toBatch ? order : inverse)
            .reshape(to);
    if (!toBatch)
      pad(-1);
    return node.setOutput(x);
  };
}

std::vector<OpEntry> tflite_frontend::getShapeOps() {
  StringRef axes = "The axes must be constant.";
  StringRef blocks = "The block sizes must be constant.";
  return {
      {"BATCH_TO_SPACE_ND", 3, moveBatches(false), blocks},
      {"BROADCAST_ARGS", 2, asTensorFlow("BroadcastArgs")},
      {"BROADCAST_TO", 2, parseBroadcastTo},
      {"CONCATENATION", 1, parseConcatenation, "No fused activation."},
      // The reader makes every sparse constant dense.
      {"DENSIFY", 1,
       [](Node &node) { return node.setOutput(node.getInput(0)); }},
      {"DEPTH_TO_SPACE", 1, moveBlocks("DepthToSpace")},
      {"EXPAND_DIMS", 2, parseExpandDims, axes},
      {"FILL", 2, parseFill},
      {"MIRROR_PAD", 2, parseMirrorPad},
      {"PACK", 1, parsePack},
      {"PAD", 2, parsePad},
      {"PADV2", 2, parsePad},
      {"RANDOM_STANDARD_NORMAL", 1, drawWith("RandomNormalLike"), "No seeds."},
      {"RANDOM_UNIFORM", 1, drawWith("RandomUniformLike"), "No seeds."},
      {"RANGE", 3, asTensorFlow("Range")},
      {"RANK", 1, parseRank},
      {"RESHAPE", 1, parseReshape},
      {"REVERSE_V2", 2, parseReverse, axes},
      {"SHAPE", 1, parseShape},
      {"SPACE_TO_BATCH_ND", 3, moveBatches(true), blocks},
      {"SPACE_TO_DEPTH", 1, moveBlocks("SpaceToDepth")},
      {"SPLIT", 2, parseSplit, axes},
      {"SPLIT_V", 3, parseSplitV, axes},
      {"SQUEEZE", 1, parseSqueeze},
      {"TILE", 2, parseTile},
      {"TRANSPOSE", 2, parseTranspose, axes},
      {"UNPACK", 1, parseUnpack},
      {"ZEROS_LIKE", 1, parseZerosLike},
  };
}
