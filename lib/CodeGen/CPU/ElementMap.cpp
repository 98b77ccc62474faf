// Strided reads for elementwise ops, and the kernel that consists of them.

#include "ElementMap.h"

#include "TunedKernels.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace tenon;
using namespace tenon::cpu;

Shape cpu::getBroadcastStrides(ArrayRef<Extent> from, ArrayRef<Extent> to) {
  Shape strides(to.size() - from.size(), Extent(0));
  for (auto [size, target, stride] :
       llvm::zip_equal(from, to.take_back(from.size()), nn::getStrides(from)))
    // An extent that may differ from the result's is 1 if it does.
    strides.push_back(size == target
                          ? stride
                          : stride * Extent::min(Extent::max(size - 1, 0), 1));
  return strides;
}

Expr cpu::getOffset(KernelBuilder &b, ArrayRef<Extent> shape,
                    ArrayRef<Extent> strides, Expr position) {
  // Each axis that merges with its neighbour saves a division.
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
  Expr offset = b.index(0);
  for (auto [index, step] :
       llvm::zip_equal(b.delinearize(sizes, position), steps))
    offset = offset + index * b.extent(step);
  return offset;
}

static SmallVector<Operation *> getElementwiseOps(KernelBuilder &b) {
  SmallVector<Operation *> ops = b.epilogue;
  if (isa<nn::Elementwise>(b.anchor))
    ops.insert(ops.begin(), b.anchor);
  return ops;
}

bool ElementMap::canVectorize(KernelBuilder &b) {
  auto isFloatOrBool = [](Type type) {
    Type element = getElementTypeOrSelf(type);
    return element.isF32() || element.isInteger(1);
  };
  return llvm::all_of(getElementwiseOps(b), [&](Operation *op) {
    // These take vectors of any type, which keeps the products of
    // half-precision and quantized models in the tuned kernels.
    return isa<nn::CastOp, nn::SelectOp, nn::AddOp, nn::SubOp>(op) ||
           (llvm::all_of(op->getOperandTypes(), isFloatOrBool) &&
            llvm::all_of(op->getResultTypes(), isFloatOrBool));
  });
}

ElementMap::ElementMap(KernelBuilder &b)
    : b(b), ops(getElementwiseOps(b)),
      shape(nn::getShape(b.anchor->getResult(0))),
      resultElement(getElementTypeOrSelf(
          (ops.empty() ? b.anchor : ops.back())->getResult(0))) {
  if (shape.empty())
    shape.push_back(1);
  DenseSet<Value> seen;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (isa<BlockArgument>(operand) && seen.insert(operand).second)
        streams.push_back({operand, operand,
                           getBroadcastStrides(nn::getShape(operand), shape)});
}

void ElementMap::readAnchorFrom(Value input, Shape strides, Extent offset) {
  strides.resize(shape.size());
  streams.push_back(
      {b.anchor->getResult(0), input, std::move(strides), std::move(offset)});
}

void ElementMap::widenRows() {
  for (; shape.size() > 1; shape.pop_back()) {
    size_t outer = shape.size() - 2, inner = outer + 1;
    auto mergedStride = [&](const Stream &stream) {
      if (shape[inner] == 1)
        return stream.strides[outer].isAtMost(1) &&
                       Extent(0).isAtMost(stream.strides[outer])
                   ? stream.strides[outer]
                   : Extent::invalid();
      return shape[outer] == 1 || stream.strides[outer] ==
                                      stream.strides[inner] * shape[inner]
                 ? stream.strides[inner]
                 : Extent::invalid();
    };
    if (!llvm::all_of(streams,
                      [&](Stream &s) { return mergedStride(s).isValid(); }))
      return;
    for (Stream &stream : streams) {
      stream.strides[outer] = mergedStride(stream);
      stream.strides.pop_back();
    }
    shape[outer] = shape[outer] * shape[inner];
  }
}

ElementMap::Row ElementMap::getRow(Expr row) {
  Row addresses;
  for (const Stream &stream : streams) {
    Expr offset = getOffset(b, ArrayRef(shape).drop_back(),
                            ArrayRef(stream.strides).drop_back(), row);
    offset = offset + b.extent(stream.offset);
    addresses.push_back(b.advance(b.getInput(stream.input), offset,
                                  getElementTypeOrSelf(stream.input)));
  }
  Expr offset = row * b.extent(getColumns());
  addresses.push_back(b.advance(b.getOutput(), offset, resultElement));
  return addresses;
}

void ElementMap::prefetch(const Row &row, Expr column) {
  for (auto [stream, address] : llvm::zip(streams, row))
    if (nn::getShape(stream.input) == shape)
      b.prefetch(b.advance(address, column, getElementTypeOrSelf(stream.input)),
                 /*soon=*/false);
  b.prefetch(b.advance(row.back(), column, resultElement), /*soon=*/false);
}

Expr ElementMap::read(Value value, const Row &row, Expr column, Value mask) {
  const auto *stream =
      llvm::find_if(streams, [&](Stream &s) { return s.value == value; });
  if (stream == streams.end())
    return b.splat(b.load(value, {}));
  Value address = row[stream - streams.begin()];
  Type element = getElementTypeOrSelf(value);
  auto along = [&] {
    return b.loadVector(b.advance(address, column, element), mask, element);
  };
  auto repeated = [&] { return b.splat(b.loadScalar(address, element)); };
  const Extent &stride = stream->strides.back();
  if (stride.isStatic())
    return stride == 0 ? repeated() : along();
  return b.branch(b.extent(stride).equals(0),
                  b.getVectorType(nn::getSignlessType(element)), repeated,
                  along);
}

void ElementMap::emit(const Row &row, Expr column, Value mask,
                      Value anchorValue) {
  auto readHere = [&](Value value) { return read(value, row, column, mask); };
  Value anchor = b.anchor->getResult(0);
  DenseMap<Value, Value> known;
  if (!isa<nn::Elementwise>(b.anchor))
    known[anchor] = anchorValue ? anchorValue : readHere(anchor);
  Expr result = ops.empty() ? b.wrap(known[anchor])
                            : b.computeElements(ops, known, readHere);
  b.storeVector(b.advance(row.back(), column, resultElement), result, mask);
}

/// Describes an anchor that only moves elements to `map`, if its rows are
/// whole.
static bool viewAnchor(Operation *anchor, ElementMap &map) {
  if (!isa<nn::TransposeOp, nn::SliceOp, nn::BroadcastOp>(anchor))
    return false;
  Value input = anchor->getOperand(0);
  Shape strides = nn::getStrides(nn::getShape(input));
  Extent offset;
  if (auto transpose = dyn_cast<nn::TransposeOp>(anchor)) {
    applyPermutationToVector(strides, transpose.getPermutation());
  } else if (auto slice = dyn_cast<nn::SliceOp>(anchor)) {
    for (auto [stride, start, step] :
         llvm::zip(strides, slice.getStarts().getValues(), slice.getSteps())) {
      offset = offset + start * stride;
      stride = stride * step;
    }
  } else {
    strides = getBroadcastStrides(nn::getShape(input),
                                  nn::getShape(anchor->getResult(0)));
  }
  if (!strides.empty() &&
      !(Extent(0).isAtMost(strides.back()) && strides.back().isAtMost(1)))
    return false;
  // A step far past the end of an axis is fine for one element, yet overflows.
  if (!offset.isValid() ||
      !llvm::all_of(strides, std::mem_fn(&Extent::isValid)))
    return false;
  map.readAnchorFrom(input, strides, offset);
  return true;
}

bool cpu::emitMap(KernelBuilder &b) {
  ElementMap map(b);
  if (!isa<nn::Elementwise>(b.anchor) && !viewAnchor(b.anchor, map))
    return false;
  map.widenRows();

  // Long rows are cut, so that threads can share even a single one.
  constexpr int64_t chunk = 4096;
  const Extent &columns = map.getColumns();
  Extent chunks = Extent::ceilDiv(columns, chunk);
  Extent cycles = Extent::ceilDiv(Extent::min(columns, chunk), b.target.lanes) *
                  (2 * std::ssize(b.epilogue) + 4);
  b.parallel(map.getRows() * chunks, cycles, [&](Expr unit) {
    nn::Indices at = b.delinearize({map.getRows(), chunks}, unit);
    ElementMap::Row row = map.getRow(at[0]);
    Expr first = at[1] * chunk;
    b.forVectors((b.extent(columns) - first).min(chunk),
                 getRemainder(columns, b.target.lanes), {},
                 [&](Expr column, Value mask, auto none) {
                   map.emit(row, first + column, mask);
                   return none;
                 });
  });
  return true;
}
