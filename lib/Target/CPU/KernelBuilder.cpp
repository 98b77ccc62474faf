// Arithmetic and loops are in the arith, vector and scf dialects. Memory is
// reached through LLVM pointers, as kernels pick between and step along
// addresses in ways that memrefs cannot say.

#include "tenon/Target/CPU/KernelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace tenon;
using namespace tenon::cpu;

KernelBuilder::KernelBuilder(ModuleOp module, exec::EntryOp entry,
                             const Target &target)
    : KernelLoops(entry.getKernelOps()), target(target) {
  if (plan::ScheduleAttr chosen = entry.getScheduleAttr())
    schedule = {{chosen.getRows(), chosen.getVectors()},
                target.cacheBytes * chosen.getEighths() / 8};
  setInsertionPointToEnd(module.getBody());
  Type pointer = getType<LLVM::LLVMPointerType>();
  auto type = LLVM::LLVMFunctionType::get(
      getI32Type(), {pointer, getI64Type(), getI64Type(), pointer});
  function = create<LLVM::LLVMFuncOp>(entry.getSymName(), type,
                                      LLVM::Linkage::Internal);
  function->setLoc(entry.getLoc());
  setInsertionPointToStart(function.addEntryBlock(*this));
}

LLVM::LLVMFuncOp KernelBuilder::finish() {
  create<LLVM::ReturnOp>(Value(constant(getI32Type(), 0)));

  // When LLVM rewrites a loop's addresses, it repeats inside the loop any
  // division by a variable that they come from. Empty assembly hides the link.
  function.walk([&](Operation *op) {
    if (!isa<arith::DivUIOp, arith::RemUIOp>(op) ||
        !op->getResult(0).getType().isIndex() ||
        matchPattern(op->getOperand(1), m_Constant()))
      return;
    setInsertionPointAfter(op);
    Value exposed = wrap(op->getResult(0)).to(getI64Type());
    auto hidden = create<LLVM::InlineAsmOp>(
        TypeRange{getI64Type()}, ValueRange{exposed},
        ArrayRef<NamedAttribute>{{"asm_string", getStringAttr("")},
                                 {"constraints", getStringAttr("=r,0")}});
    op->getResult(0).replaceAllUsesExcept(
        wrap(hidden.getRes()).to(getIndexType()), exposed.getDefiningOp());
  });
  return function;
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

Value KernelBuilder::getParameter(Attribute parameter) {
  auto [slot, isNew] = launch.findOrAdd(parameter);
  if (isNew) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(&function.front());
    parameterValues.push_back(create<LLVM::LoadOp>(
        isa<nn::ExtentsAttr>(parameter) ? Type(getI64Type())
                                        : getType<LLVM::LLVMPointerType>(),
        advance(function.getArgument(0), slot, getI64Type())));
  }
  return parameterValues[slot];
}

Value KernelBuilder::getInput(Value tensor) {
  plan::View view = plan::getView(tensor);
  Value start = KernelLoops::getInput(view.source);
  return view.offset == 0 ? start
                          : advance(start, extent(view.offset),
                                    getElementTypeOrSelf(tensor));
}

Value KernelBuilder::getScratch(int64_t bytes) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  int64_t offset = launch.scratchBytes;
  launch.scratchBytes += llvm::divideCeilSigned(bytes, 64) * 64;
  return advance(function.getArgument(3), offset, getI8Type());
}

Value KernelBuilder::getZeros(int64_t count) {
  std::string name = "zeros" + std::to_string(count);
  auto module = function->getParentOfType<ModuleOp>();
  auto global = module.lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(module.getBody());
    auto type = LLVM::LLVMArrayType::get(getF32Type(), count);
    global = create<LLVM::GlobalOp>(type, /*isConstant=*/true,
                                    LLVM::Linkage::Private, name, Attribute(),
                                    /*alignment=*/64);
    createBlock(&global.getInitializerRegion());
    create<LLVM::ReturnOp>(create<LLVM::ZeroOp>(type).getResult());
  }
  return create<LLVM::AddressOfOp>(global);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Expr KernelBuilder::loadVector(Value pointer, Value mask, Type element) {
  VectorType type = getVectorType(getStorageType(element));
  unsigned alignment = nn::getElementBytes(type.getElementType());
  Expr value = mask ? wrap(create<LLVM::MaskedLoadOp>(
                          type, pointer, mask,
                          ValueRange{Value(constant(type, 0))}, alignment))
                    : wrap(create<LLVM::LoadOp>(type, pointer, alignment));
  return fromStorage(value, element);
}

void KernelBuilder::storeVector(Value pointer, Expr value, Value mask) {
  Type element = getElementTypeOrSelf(value.getType());
  value = toStorage(value);
  unsigned alignment = nn::getElementBytes(element);
  if (mask)
    create<LLVM::MaskedStoreOp>(Value(value), pointer, mask, alignment);
  else
    create<LLVM::StoreOp>(value, pointer, alignment);
}

Expr KernelBuilder::loadOrRepeat(Value pointer, const Extent &stride,
                                 Value mask, Type element) {
  auto along = [&] { return loadVector(pointer, mask, element); };
  auto repeated = [&] { return splat(loadScalar(pointer, element)); };
  if (stride.isStatic())
    return stride == 0 ? repeated() : along();
  return branch(extent(stride).equals(0),
                getVectorType(element ? nn::getSignlessType(element) : Type()),
                repeated, along);
}

void KernelBuilder::prefetch(Value pointer, bool soon) {
  create<LLVM::Prefetch>(pointer, /*rw=*/0, /*hint=*/soon ? 3 : 2, /*cache=*/1);
}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

VectorType KernelBuilder::getVectorType(Type element) {
  return VectorType::get(target.lanes, element ? element : getF32Type());
}

Expr KernelBuilder::splat(Expr scalar) {
  return wrap(createOrFold<vector::BroadcastOp>(getVectorType(scalar.getType()),
                                                scalar));
}

Expr KernelBuilder::join(ArrayRef<Expr> parts) {
  if (parts.size() == 1)
    return parts[0];
  Value first = join(parts.take_front(parts.size() / 2)),
        second = join(parts.drop_front(parts.size() / 2));
  return wrap(create<vector::ShuffleOp>(
      first, second,
      llvm::to_vector(llvm::seq(std::ssize(parts) * target.lanes))));
}

KernelBuilder::Values KernelBuilder::split(Expr joined) {
  int64_t length = cast<VectorType>(joined.getType()).getNumElements();
  if (length == target.lanes)
    return {joined};
  Values parts;
  for (int64_t at = 0; at < length; at += target.lanes)
    parts.push_back(wrap(create<vector::ShuffleOp>(
        Value(joined), Value(joined),
        llvm::to_vector(llvm::seq(at, at + target.lanes)))));
  return parts;
}

KernelBuilder::Values KernelBuilder::transpose(Values rows) {
  // Each round swaps the off-diagonal squares of one size.
  for (int64_t size = 1; size < target.lanes; size *= 2) {
    SmallVector<int64_t> upper, lower;
    for (int64_t i = 0; i < target.lanes; ++i) {
      upper.push_back(i & size ? target.lanes + i - size : i);
      lower.push_back(i & size ? target.lanes + i : i + size);
    }
    for (int64_t i = 0; i < target.lanes; ++i)
      if (!(i & size)) {
        Value first = rows[i], second = rows[i + size];
        rows[i] = wrap(create<vector::ShuffleOp>(first, second, upper));
        rows[i + size] = wrap(create<vector::ShuffleOp>(first, second, lower));
      }
  }
  return rows;
}

Value KernelBuilder::getMask(Expr count) {
  auto lanes = llvm::to_vector(
      llvm::seq<int32_t>(0, static_cast<int32_t>(target.lanes)));
  Expr positions = wrap(create<arith::ConstantOp>(getI32VectorAttr(lanes)));
  return positions < splat(count.min(target.lanes).to(getI32Type()));
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void KernelBuilder::withUnits(const Extent &units, const Extent &work,
                              function_ref<void(Expr, Expr)> body) {
  if (units == 0)
    return;
  Extent perTask =
      Extent::max(Extent::floorDiv(taskCycles, Extent::max(work, 1)), 1);
  // Equal tasks, so that a few of them still spread evenly.
  if (units.isStatic() && perTask.isStatic())
    perTask = Extent::ceilDiv(units, Extent::ceilDiv(units, perTask));
  launch.tasks = Extent::max(launch.tasks, Extent::ceilDiv(units, perTask));
  auto firstUnit = [&](unsigned argument) {
    Expr task = wrap(function.getArgument(argument)).to(getIndexType());
    return task * extent(perTask);
  };
  Expr begin = firstUnit(1), end = firstUnit(2);
  body(begin, end.min(extent(units)));
}

void KernelBuilder::parallel(const Extent &units, const Extent &work,
                             function_ref<void(Expr)> body) {
  withUnits(units, work,
            [&](Expr begin, Expr end) { repeat(begin, end, 1, body); });
}

void KernelBuilder::parallelRuns(const Extent &units, const Extent &length,
                                 const Extent &work,
                                 function_ref<void(Expr, Expr, Expr)> body) {
  withUnits(units, work, [&](Expr begin, Expr end) {
    Expr size = extent(length).max(1);
    repeat(begin / size, (end + size - 1) / size, 1, [&](Expr run) {
      body(run, (begin - run * size).max(0), (end - run * size).min(size));
    });
  });
}

void KernelBuilder::repeat(Expr begin, Expr end, int64_t step,
                           function_ref<void(Expr)> body) {
  forRange(begin, end, step, {}, [&](Expr position, Values none) {
    body(position);
    return none;
  });
}

KernelBuilder::Values KernelBuilder::choose(Expr condition,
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

KernelBuilder::Values
KernelBuilder::forVectors(Expr count, std::optional<int64_t> remainder,
                          ArrayRef<Expr> initial,
                          function_ref<Values(Expr, Value, Values)> body) {
  Expr whole = count & -target.lanes;
  Values values = forRange(index(0), whole, target.lanes, initial,
                           [&](Expr at, Values carried) {
                             return body(at, {}, std::move(carried));
                           });
  if (remainder == 0)
    return values;
  return forRange(whole, count, target.lanes, values,
                  [&](Expr at, Values carried) {
                    return body(at, getMask(count - whole), std::move(carried));
                  });
}

KernelBuilder::Values
KernelBuilder::forVectors(const Extent &count, ArrayRef<Expr> initial,
                          function_ref<Values(Expr, Value, Values)> body) {
  return forVectors(extent(count), getRemainder(count, target.lanes), initial,
                    body);
}

//===----------------------------------------------------------------------===//
// Plain lowerings
//===----------------------------------------------------------------------===//

void KernelBuilder::check(Expr condition, StringRef message) {
  // Structured loops cannot return, so `convertToLLVM` makes this a return of
  // the status once they are gone.
  launch.checks.push_back(message.str());
  create<cf::AssertOp>(condition, std::to_string(launch.checks.size()));
}

Expr KernelBuilder::load(Value tensor, ArrayRef<Expr> indices) {
  if (!llvm::is_contained(prologue, tensor.getDefiningOp()))
    return KernelLoops::load(tensor, indices);
  Type element = getElementTypeOrSelf(tensor);
  Expr offset = index(0);
  for (auto [position, stride] :
       llvm::zip_equal(indices, plan::getView(tensor).strides))
    offset = offset + position * extent(stride);
  return loadScalar(advance(getInput(tensor), offset, element), element);
}

void KernelBuilder::forEach(ArrayRef<Extent> shape, Body body) {
  // A guess: how long an element takes is known only to the op.
  constexpr int64_t elementCycles = 4;
  ArrayRef<Extent> inner = shape.take_back(),
                   outer = shape.drop_back(inner.size());
  if (nn::product(shape) == 0)
    return;
  parallel(nn::product(outer), nn::product(inner) * elementCycles,
           [&](Expr row) {
             nn::Indices start = delinearize(outer, row);
             loop(inner, [&](ArrayRef<Expr> last) {
               llvm::append_range(start, last);
               body(start);
             });
           });
}
