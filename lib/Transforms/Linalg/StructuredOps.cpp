// Raises a structured op where it can be, and otherwise keeps its loops.

#include "Structured.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace tenon;
using namespace tenon::raising;

static Results raise(Translator &t, const Structured &op) {
  if (std::ssize(op.sizes) > limits::rank)
    return toResults(t.fail("it has too many loops"));
  SmallVector<Value> results = raiseBody(t, op);
  if (llvm::is_contained(results, Value())) {
    Results nest = buildNest(t, op);
    if (failed(nest))
      return failure();
    for (auto [result, fallback] : llvm::zip(results, *nest))
      result = result ? result : fallback;
  }
  return results;
}

Value raising::generate(Translator &t, Block &body, const Shape &shape,
                        Type element) {
  Value zeros =
      t.broadcast(t.getGraph().scalar(0, getGraphElementType(element)), shape);
  if (!zeros)
    return {};
  AffineMap map =
      AffineMap::getMultiDimIdentityMap(shape.size(), element.getContext());
  Results results =
      raise(t, {.body = body,
                .sizes = shape,
                .initial = {{zeros, map, Value()}},
                .indices = llvm::to_vector_of<Value>(body.getArguments())});
  return failed(results) ? Value() : results->front();
}

static Results raise(Translator &t, linalg::LinalgOp source) {
  Structured op{*source.getBlock(),
                Shape(source.getNumLoops(), Extent::invalid())};
  for (OpOperand &operand : source->getOpOperands()) {
    // The body of linalg.map has no argument for the destination.
    unsigned number = operand.getOperandNumber();
    Structured::Operand described{
        t.get(operand.get()), source.getMatchingIndexingMap(&operand),
        number < op.body.getNumArguments() ? op.body.getArgument(number)
                                           : Value()};
    if (!described.tensor)
      return failure();
    if (isa<VectorType>(operand.get().getType()) ||
        nn::getShape(described.tensor).size() != described.map.getNumResults())
      return toResults(
          t.fail("its operands must be ranked tensors or scalars"));
    // A static size keeps weights static. Among others, the destinations
    // decide, since they come last.
    for (auto [index, extent] :
         llvm::zip(described.map.getResults(), nn::getShape(described.tensor)))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && !op.sizes[loop.getPosition()].isStatic())
        op.sizes[loop.getPosition()] = extent;
    (source.isDpsInit(&operand) ? op.initial : op.inputs).push_back(described);
  }
  if (!llvm::all_of(op.sizes, std::mem_fn(&Extent::isValid)))
    return toResults(t.fail("no operand gives the size of one of its loops"));

  for (auto &operand :
       llvm::concat<Structured::Operand>(op.inputs, op.initial)) {
    Shape shape = nn::getShape(operand.tensor);
    for (auto [index, extent] : llvm::zip(operand.map.getResults(), shape)) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop)
        continue;
      const Extent &size = op.sizes[loop.getPosition()];
      if (failed(t.requireEqual(
              extent, size,
              "an axis has {0} elements, but its loop has {1} steps")))
        return failure();
      extent = size;
    }
    operand.tensor = t.reshape(operand.tensor, shape);
    if (!operand.tensor)
      return failure();
  }
  Results results = raise(t, op);
  if (succeeded(results))
    for (auto [result, destination] : llvm::zip(*results, source.getDpsInits()))
      result = t.reshape(result, t.get(destination).shape());
  return results;
}

Rule raising::findStructuredRule(Operation *op) {
  return makeRule<linalg::LinalgOp>(
      op,
      [](Translator &t, linalg::LinalgOp known) { return raise(t, known); });
}
