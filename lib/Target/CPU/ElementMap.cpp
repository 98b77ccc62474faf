// Strided reads for elementwise ops.

#include "tenon/Target/CPU/ElementMap.h"

#include "tenon/Dialect/QNN/QNN.h"

using namespace tenon;
using namespace tenon::cpu;

Expr cpu::getOffset(KernelBuilder &b, ArrayRef<Extent> shape,
                    ArrayRef<Extent> strides, Expr position) {
  // Each axis that merges with its neighbour saves a division.
  auto [sizes, steps] = plan::mergeAxes(shape, strides);
  Expr offset = b.index(0);
  for (auto [index, step] :
       llvm::zip_equal(b.delinearize(sizes, position), steps))
    offset = offset + index * b.extent(step);
  return offset;
}

static SmallVector<Operation *>
getElementwiseOps(Operation *anchor, ArrayRef<Operation *> epilogue) {
  SmallVector<Operation *> ops(epilogue);
  if (isa<nn::Elementwise>(anchor))
    ops.insert(ops.begin(), anchor);
  return ops;
}

/// Whether `op` is a chain of 15 instructions or more.
static bool isLong(Operation *op) {
  return isa<nn::SigmoidOp, nn::GeluOp, nn::GeluTanhOp, nn::TanhOp, nn::ErfOp,
             nn::ErfcOp, nn::ExpOp, nn::Expm1Op, nn::LogOp, nn::Log1pOp,
             nn::PowOp, nn::RemOp, nn::SinOp, nn::CosOp, nn::TanOp, nn::AsinOp,
             nn::AcosOp, nn::AtanOp, nn::SinhOp, nn::CoshOp, nn::AsinhOp,
             nn::AcoshOp, nn::AtanhOp>(op);
}

bool ElementMap::canVectorize(Operation *op) {
  auto isFloatOrBool = [](Type type) {
    Type element = getElementTypeOrSelf(type);
    return element.isF32() || element.isInteger(1);
  };
  if (!isa<nn::NNDialect, qnn::QNNDialect>(op->getDialect()))
    return llvm::all_of(op->getOperandTypes(), isFloatOrBool) &&
           llvm::all_of(op->getResultTypes(), isFloatOrBool);
  Type element = getElementTypeOrSelf(op->getOperand(0));
  // On integers, these check each element or loop over its bits.
  if (isa<nn::DivOp, nn::RemOp, nn::PowOp>(op) && !isa<FloatType>(element))
    return false;
  // Functions of float64 call libm for each element.
  return !isa<nn::BitcastOp>(op) && !(element.isF64() && isLong(op));
}

bool ElementMap::canVectorize(const plan::KernelOps &kernel) {
  return kernel.anchor->getNumResults() == 1 &&
         llvm::all_of(getElementwiseOps(kernel.anchor, kernel.epilogue),
                      [](Operation *op) { return canVectorize(op); });
}

ElementMap::ElementMap(KernelBuilder &b, Operation *anchor,
                       ArrayRef<Operation *> epilogue)
    : ElementMap(b, anchor->getResult(0), getElementwiseOps(anchor, epilogue)) {
  storeAt(nn::getStrides(shape), 0);
}

ElementMap ElementMap::forOperand(KernelBuilder &b, Value operand) {
  SmallVector<Operation *> ops;
  DenseSet<Value> needed{operand};
  for (Operation *op : llvm::reverse(b.prologue))
    if (isa<nn::Elementwise>(op) && needed.contains(op->getResult(0))) {
      ops.insert(ops.begin(), op);
      needed.insert_range(op->getOperands());
    }
  ElementMap map(b, operand, std::move(ops));
  if (map.ops.empty())
    map.readAnchorFrom(operand, plan::getView(operand).strides, 0);
  return map;
}

ElementMap::ElementMap(KernelBuilder &b, Value source,
                       SmallVector<Operation *> elementwise)
    : b(b), source(source), ops(std::move(elementwise)),
      shape(nn::getShape(source)) {
  if (shape.empty())
    shape.push_back(1);
  DenseSet<Value> seen;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if ((isa<BlockArgument>(operand) ||
           plan::isViewOp(operand.getDefiningOp())) &&
          operand != source && seen.insert(operand).second)
        streams.push_back(
            {operand, operand,
             plan::broadcastStrides(nn::getShape(operand),
                                    plan::getView(operand).strides, shape)});
}

void ElementMap::readAnchorFrom(Value input, Shape strides, Extent offset) {
  strides.resize(shape.size());
  streams.push_back({source, input, std::move(strides), std::move(offset)});
}

void ElementMap::storeAt(Shape strides, Extent offset) {
  result = {ops.empty() ? source : ops.back()->getResult(0), Value(),
            std::move(strides), std::move(offset)};
}

void ElementMap::pickAxes(ArrayRef<int64_t> order) {
  auto pick = [&](Shape &values) {
    values =
        llvm::map_to_vector<4>(order, [&](int64_t i) { return values[i]; });
  };
  pick(shape);
  for (Stream &stream : streams)
    pick(stream.strides);
}

void ElementMap::widenRows(size_t firstAxis) {
  auto all = llvm::to_vector(llvm::make_pointer_range(streams));
  if (result.value)
    all.push_back(&result);
  for (; shape.size() > firstAxis + 1; shape.pop_back()) {
    size_t outer = shape.size() - 2, inner = outer + 1;
    auto mergedStride = [&](const Stream *stream) {
      const Shape &strides = stream->strides;
      if (shape[inner] == 1)
        return strides[outer].isAtMost(1) && Extent(0).isAtMost(strides[outer])
                   ? strides[outer]
                   : Extent::invalid();
      return shape[outer] == 1 ||
                     strides[outer] == strides[inner] * shape[inner]
                 ? strides[inner]
                 : Extent::invalid();
    };
    if (!llvm::all_of(all,
                      [&](Stream *s) { return mergedStride(s).isValid(); }))
      return;
    for (Stream *stream : all) {
      stream->strides[outer] = mergedStride(stream);
      stream->strides.pop_back();
    }
    shape[outer] = shape[outer] * shape[inner];
  }
}

ElementMap::Row ElementMap::getRow(Expr row) {
  auto locate = [&](const Stream &stream, Value start) {
    Expr offset = getOffset(b, ArrayRef(shape).drop_back(),
                            ArrayRef(stream.strides).drop_back(), row);
    return b.advance(start, offset + b.extent(stream.offset),
                     getElementTypeOrSelf(stream.value));
  };
  Row addresses;
  for (const Stream &stream : streams)
    addresses.push_back(locate(stream, b.getInput(stream.input)));
  if (result.value)
    addresses.push_back(locate(result, b.getOutput()));
  return addresses;
}

void ElementMap::prefetch(const Row &row, Expr column) {
  for (auto [stream, address] : llvm::zip(streams, row))
    if (nn::getShape(stream.input) == shape)
      b.prefetch(b.advance(address, column, getElementTypeOrSelf(stream.input)),
                 /*soon=*/false);
  b.prefetch(b.advance(row.back(), column, getElementTypeOrSelf(result.value)),
             /*soon=*/false);
}

Expr ElementMap::read(Value value, const Row &row, const Span &span) {
  const auto *stream =
      llvm::find_if(streams, [&](Stream &s) { return s.value == value; });
  if (stream == streams.end())
    return b.splat(b.load(value, {}), span.vectors);
  if (!stream->pixel.empty())
    return readPixels(*stream, row[stream - streams.begin()], span.first);
  return b.loadOrRepeat(row[stream - streams.begin()], stream->strides.back(),
                        span, getElementTypeOrSelf(value));
}

size_t ElementMap::getBatch() const {
  // A core's window holds too few long chains to hide their latency.
  bool isFloat = llvm::all_of(ops, [](Operation *op) {
    return getElementTypeOrSelf(op->getResult(0)).isF32();
  });
  return llvm::any_of(ops, isLong) && isFloat ? 2 : 1;
}

int64_t ElementMap::getWidestBatch() const {
  int64_t bytes = nn::getElementBytes(getElementTypeOrSelf(source));
  for (Operation *op : ops)
    for (Type type :
         llvm::concat<Type>(SmallVector<Type>(op->getOperandTypes()),
                            SmallVector<Type>(op->getResultTypes())))
      bytes = std::max<int64_t>(
          bytes, nn::getElementBytes(getElementTypeOrSelf(type)));
  // Narrow elements need several vectors to fill a register, and with one op
  // the loop's own steps would count.
  if (llvm::none_of(ops, isLong))
    return std::max<int64_t>(4 / bytes, ops.size() == 1 ? 2 : 1);
  bool isShort =
      llvm::count_if(ops, isLong) == 1 &&
      llvm::none_of(
          ops,
          llvm::IsaPred<nn::PowOp, nn::RemOp, nn::SinOp, nn::CosOp, nn::TanOp>);
  return isShort ? 4 : 2;
}

Expr ElementMap::computeJoined(ArrayRef<Piece> batch) {
  auto readAll = [&](Value value) {
    return b.join(llvm::map_to_vector(batch, [&](const Piece &piece) {
      return value == source && piece.anchorValue
                 ? b.wrap(piece.anchorValue)
                 : read(value, piece.row, {piece.column, 1, piece.mask});
    }));
  };
  return ops.empty()
             ? readAll(source)
             : b.computeElements(ops, DenseMap<Value, Value>(), readAll);
}

void ElementMap::emit(ArrayRef<Piece> pieces,
                      function_ref<void(size_t, Expr)> take) {
  for (size_t done = 0; done < pieces.size();) {
    ArrayRef<Piece> batch = pieces.slice(
        done, std::bit_floor(std::min(getBatch(), pieces.size() - done)));
    for (auto [piece, value] :
         llvm::zip_equal(batch, b.split(computeJoined(batch)))) {
      if (take)
        take(done, value);
      else
        b.storeVector(b.advance(piece.row.back(), piece.column,
                                getElementTypeOrSelf(result.value)),
                      value, piece.mask);
      ++done;
    }
  }
}

Expr ElementMap::computeSpan(const Row &row, const Span &span,
                             Value anchorValue) {
  auto readSpan = [&](Value value) {
    return value == source && anchorValue ? b.wrap(anchorValue)
                                          : read(value, row, span);
  };
  return ops.empty()
             ? readSpan(source)
             : b.computeElements(ops, DenseMap<Value, Value>(), readSpan);
}

void ElementMap::emit(const Row &row, const Span &span, Value anchorValue) {
  b.storeSpan(row.back(), span, computeSpan(row, span, anchorValue));
}
