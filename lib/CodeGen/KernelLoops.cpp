// Elements in memory, epilogues and loops, for every back end.

#include "tenon/CodeGen/KernelLoops.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/NarrowFloats.h"

using namespace tenon;
using namespace tenon::codegen;
using nn::Extent;

KernelLoops::KernelLoops(const plan::KernelOps &ops)
    : LoopBuilder(UnknownLoc::get(ops.anchor->getContext()),
                  ops.anchor->getContext()),
      KernelOps(ops) {}

Expr KernelLoops::extent(const Extent &extent) {
  if (extent.isStatic())
    return index(extent.getConstantTerm());
  return wrap(getParameter(nn::ExtentsAttr::get(getContext(), extent)))
      .to(getIndexType());
}

Value KernelLoops::getInput(Value tensor) {
  return getPacked(tensor, exec::Packing());
}

Value KernelLoops::getOutput(unsigned index) {
  return getParameter(exec::OutputAttr::get(getContext(), index));
}

Value KernelLoops::getPacked(Value tensor, exec::Packing packing) {
  return getParameter(exec::InputAttr::get(
      getContext(), cast<BlockArgument>(tensor).getArgNumber(), packing));
}

std::optional<int64_t> codegen::getRemainder(const Extent &count,
                                             int64_t divisor) {
  return (count - Extent::floorDiv(count, divisor) * divisor).getStatic();
}

/// Such an element takes the low bits of a byte, whose other bits are written
/// as 0.
static bool isSubByte(Type element) {
  return element && element.getIntOrFloatBitWidth() < 8;
}

Expr KernelLoops::fromStorage(Expr value, Type element) {
  if (!isSubByte(element))
    return value;
  return element.isInteger(1) ? !value.equals(0)
                              : value.to(nn::getSignlessType(element));
}

Expr KernelLoops::toStorage(Expr value) {
  Type element = getElementTypeOrSelf(value.getType());
  if (!isSubByte(element))
    return value;
  return value.to(IntegerType::get(element.getContext(), 8)) &
         ((1 << element.getIntOrFloatBitWidth()) - 1);
}

Type KernelLoops::getStorageType(Type element) {
  if (!element)
    return getF32Type();
  return isSubByte(element) ? getI8Type() : nn::getSignlessType(element);
}

Value KernelLoops::advance(Value pointer, const Expr::Operand &offset,
                           Type element) {
  Value count = offset.value ? wrap(offset.value).to(getI64Type())
                             : constant(getI64Type(), offset);
  return create<LLVM::GEPOp>(pointer.getType(), getStorageType(element),
                             pointer, count);
}

Expr KernelLoops::loadScalar(Value pointer, Type element) {
  Expr value = wrap(create<LLVM::LoadOp>(getStorageType(element), pointer));
  return fromStorage(value, element);
}

void KernelLoops::storeScalar(Value pointer, Expr value) {
  create<LLVM::StoreOp>(toStorage(value), pointer);
}

Expr KernelLoops::load(Value tensor, ArrayRef<Expr> indices) {
  Type element = getElementTypeOrSelf(tensor);
  if (auto inlined = tensor.getDefiningOp<nn::ConstantOp>()) {
    auto number = cast<TypedAttr>(inlined.getValue().getValues<Attribute>()[0]);
    if (auto integer = dyn_cast<IntegerAttr>(number))
      number = getIntegerAttr(nn::getSignlessType(element), integer.getValue());
    else if (nn::isNarrowFloat(element))
      number =
          getIntegerAttr(nn::getSignlessType(element),
                         cast<FloatAttr>(number).getValue().bitcastToAPInt());
    return wrap(create<arith::ConstantOp>(number));
  }
  Expr position = getPosition(nn::getShape(tensor), indices);
  auto result = dyn_cast<OpResult>(tensor);
  Value base = result ? getOutput(result.getResultNumber()) : getInput(tensor);
  return loadScalar(advance(base, position, element), element);
}

Expr KernelLoops::computeElements(ArrayRef<Operation *> ops,
                                  DenseMap<Value, Value> known,
                                  function_ref<Expr(Value)> read) {
  for (Operation *op : ops) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      if (!known.contains(operand))
        known[operand] = read(operand);
      operands.push_back(known[operand]);
    }
    known[op->getResult(0)] = computeElement(op, operands);
  }
  return wrap(known[ops.back()->getResult(0)]);
}

void KernelLoops::store(Value tensor, ArrayRef<Expr> indices, Expr value) {
  nn::Shape shape = nn::getShape(tensor);
  if (!epilogue.empty())
    value = computeElements(epilogue, {{tensor, value}}, [&](Value operand) {
      return loadBroadcast(operand, shape, indices);
    });
  Expr position = getPosition(shape, indices);
  storeScalar(advance(getOutput(cast<OpResult>(tensor).getResultNumber()),
                      position, value.getType()),
              value);
}

Expr KernelLoops::fma(Expr x, const Expr::Operand &y, const Expr::Operand &z) {
  if (isa<VectorType>(x.getType()))
    return x.apply<vector::FMAOp>(y, z);
  return wrap(create<LLVM::FMulAddOp>(x.getType(), Value(x), Value(x.like(y)),
                                      Value(x.like(z))));
}

Expr KernelLoops::polynomial(Expr x, ArrayRef<double> coefficients) {
  Expr sum = x.like(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = fma(sum, x, coefficient);
  return sum;
}

KernelLoops::Values
KernelLoops::forRange(Expr begin, Expr end, int64_t step,
                      ArrayRef<Expr> initial,
                      function_ref<Values(Expr, Values)> body) {
  return nn::carry(*this, begin, end, step, initial, body);
}

KernelLoops::Values KernelLoops::choose(Expr condition,
                                        function_ref<Values()> onTrue,
                                        function_ref<Values()> onFalse) {
  auto fill = [&](function_ref<Values()> body) {
    return [this, body](OpBuilder &, Location) {
      create<scf::YieldOp>(llvm::to_vector_of<Value>(body()));
    };
  };
  auto op = create<scf::IfOp>(Value(condition), fill(onTrue), fill(onFalse));
  return llvm::to_vector_of<Expr>(
      llvm::map_range(op.getResults(), [&](Value v) { return wrap(v); }));
}

Expr KernelLoops::isAnySet(Expr flags) {
  if (!isa<VectorType>(flags.getType()))
    return flags;
  return wrap(create<vector::ReductionOp>(vector::CombiningKind::OR, flags));
}

void KernelLoops::when(Expr condition, function_ref<void()> onTrue,
                       function_ref<void()> onFalse) {
  auto op =
      create<scf::IfOp>(Value(condition), /*withElseRegion=*/bool(onFalse));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  onTrue();
  if (onFalse) {
    setInsertionPointToStart(op.elseBlock());
    onFalse();
  }
}

void codegen::mergeDuplicates(Operation *root) {
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

LogicalResult codegen::flattenControlFlow(
    Operation *root, function_ref<void(ImplicitLocOpBuilder &, int)> leave) {
  ConversionTarget target(*root->getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  RewritePatternSet patterns(root->getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  if (failed(applyPartialConversion(root, target, std::move(patterns))))
    return failure();

  SmallVector<cf::AssertOp> checks;
  root->walk([&](cf::AssertOp check) { checks.push_back(check); });
  for (cf::AssertOp check : checks) {
    int number = 0;
    (void)check.getMsg().getAsInteger(10, number);
    Block *before = check->getBlock(), *after = before->splitBlock(check);
    ImplicitLocOpBuilder b(check.getLoc(), check.getContext());
    Block *failure = b.createBlock(after);
    leave(b, number);
    b.setInsertionPointToEnd(before);
    b.create<LLVM::CondBrOp>(check.getArg(), after, failure);
    check.erase();
  }
  return success();
}

LogicalResult codegen::convertFully(Operation *root,
                                    const ConversionTarget &target,
                                    RewritePatternSet patterns) {
  if (failed(applyFullConversion(root, target, std::move(patterns))))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  root->walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}
