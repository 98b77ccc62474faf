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

bool ElementMap::canVectorize(const plan::KernelOps &kernel) {
  auto isFloatOrBool = [](Type type) {
    Type element = getElementTypeOrSelf(type);
    return element.isF32() || element.isInteger(1);
  };
  return kernel.anchor->getNumResults() == 1 &&
         llvm::all_of(
             getElementwiseOps(kernel.anchor, kernel.epilogue),
             [&](Operation *op) {
               Type element = getElementTypeOrSelf(op->getOperand(0));
               // On integers, these check each element or loop over its bits.
               if (isa<nn::DivOp, nn::RemOp, nn::PowOp>(op))
                 return element.isF32();
               return isa<nn::CastOp, nn::SelectOp, nn::AddOp, nn::SubOp>(op) ||
                      (isa<nn::NNDialect, qnn::QNNDialect>(op->getDialect())
                           ? !isa<nn::BitcastOp>(op) && !element.isF64()
                           : llvm::all_of(op->getOperandTypes(),
                                          isFloatOrBool) &&
                                 llvm::all_of(op->getResultTypes(),
                                              isFloatOrBool));
             });
}

ElementMap::ElementMap(KernelBuilder &b, Operation *anchor,
                       ArrayRef<Operation *> epilogue)
    : b(b), anchor(anchor), ops(getElementwiseOps(anchor, epilogue)),
      shape(nn::getShape(anchor->getResult(0))),
      resultElement(getElementTypeOrSelf(
          (ops.empty() ? anchor : ops.back())->getResult(0))) {
  if (shape.empty())
    shape.push_back(1);
  DenseSet<Value> seen;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if ((isa<BlockArgument>(operand) ||
           plan::isViewOp(operand.getDefiningOp())) &&
          operand.getDefiningOp() != anchor && seen.insert(operand).second)
        streams.push_back(
            {operand, operand,
             plan::broadcastStrides(nn::getShape(operand),
                                    plan::getView(operand).strides, shape)});
}

void ElementMap::readAnchorFrom(Value input, Shape strides, Extent offset) {
  strides.resize(shape.size());
  streams.push_back(
      {anchor->getResult(0), input, std::move(strides), std::move(offset)});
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
  const Extent &stride = stream->strides.back();
  return b.loadOrRepeat(b.advance(address, column * b.extent(stride), element),
                        stride, mask, element);
}

size_t ElementMap::getBatch() const {
  // These are chains of 20 to 40 instructions, of which a core's window holds
  // too few to hide their latency.
  bool isLong =
      llvm::any_of(ops, llvm::IsaPred<nn::SigmoidOp, nn::GeluOp, nn::GeluTanhOp,
                                      nn::TanhOp, nn::ErfOp, nn::ExpOp>);
  bool isFloat = llvm::all_of(ops, [](Operation *op) {
    return getElementTypeOrSelf(op->getResult(0)).isF32();
  });
  return isLong && isFloat ? 2 : 1;
}

void ElementMap::emit(ArrayRef<Piece> pieces,
                      function_ref<void(size_t, Expr)> take) {
  for (size_t done = 0; done < pieces.size();) {
    ArrayRef<Piece> batch = pieces.slice(
        done, std::bit_floor(std::min(getBatch(), pieces.size() - done)));
    Value result = anchor->getResult(0);
    auto readAll = [&](Value value) {
      return b.join(llvm::map_to_vector(batch, [&](const Piece &piece) {
        return value == result && piece.anchorValue
                   ? b.wrap(piece.anchorValue)
                   : read(value, piece.row, piece.column, piece.mask);
      }));
    };
    DenseMap<Value, Value> known;
    if (!isa<nn::Elementwise>(anchor))
      known[result] = readAll(result);
    Expr joined = ops.empty() ? b.wrap(known[result])
                              : b.computeElements(ops, known, readAll);
    for (auto [piece, value] : llvm::zip_equal(batch, b.split(joined))) {
      if (take)
        take(done, value);
      else
        b.storeVector(b.advance(piece.row.back(), piece.column, resultElement),
                      value, piece.mask);
      ++done;
    }
  }
}
