// Arithmetic and loops are in the arith, vector and scf dialects. Memory is
// reached through LLVM pointers, as kernels pick between and step along
// addresses in ways that memrefs cannot say.

#include "tenon/Target/CPU/KernelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "tenon/CodeGen/Math.h"
#include "llvm/Support/FormatVariadic.h"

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

Expr KernelBuilder::hide(Expr x, ArrayRef<Value> kept) {
  auto getClass = [](Value value) {
    return isa<VectorType>(value.getType()) ? 'v' : 'r';
  };
  std::string constraints{'=', getClass(x), ',', '0'};
  SmallVector<Value> operands{x};
  for (Value value : kept) {
    constraints += {',', getClass(value)};
    operands.push_back(value);
  }
  return wrap(
      create<LLVM::InlineAsmOp>(
          TypeRange{x.getType()}, ValueRange(operands),
          ArrayRef<NamedAttribute>{{"asm_string", getStringAttr("")},
                                   {"constraints", getStringAttr(constraints)}})
          .getRes());
}

LLVM::LLVMFuncOp KernelBuilder::finish() {
  create<LLVM::ReturnOp>(Value(constant(getI32Type(), 0)));

  // When LLVM rewrites a loop's addresses, it repeats inside the loop any
  // division by a variable that they come from.
  function.walk([&](Operation *op) {
    if (!isa<arith::DivUIOp, arith::RemUIOp>(op) ||
        !op->getResult(0).getType().isIndex() ||
        matchPattern(op->getOperand(1), m_Constant()))
      return;
    setInsertionPointAfter(op);
    Value exposed = wrap(op->getResult(0)).to(getI64Type());
    op->getResult(0).replaceAllUsesExcept(
        hide(wrap(exposed)).to(getIndexType()), exposed.getDefiningOp());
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

Value KernelBuilder::getShared(const Extent &bytes, const Extent &zeros) {
  return getParameter(exec::SharedAttr::get(
      getContext(), nn::ExtentsAttr::get(getContext(), {bytes, zeros})));
}

Expr KernelBuilder::arrive(Value counter) {
  Expr one = constant(getI32Type(), 1);
  return one +
         wrap(create<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::add, counter, one,
                                        LLVM::AtomicOrdering::acq_rel));
}

Value KernelBuilder::getRepeated(int64_t count, double value) {
  std::string name =
      llvm::formatv("repeated{0}_{1:x-}", count,
                    std::bit_cast<uint32_t>(static_cast<float>(value)));
  auto module = function->getParentOfType<ModuleOp>();
  auto global = module.lookupSymbol<LLVM::GlobalOp>(name);
  if (!global) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(module.getBody());
    global = create<LLVM::GlobalOp>(
        LLVM::LLVMArrayType::get(getF32Type(), count), /*isConstant=*/true,
        LLVM::Linkage::Private, name,
        DenseElementsAttr::get(RankedTensorType::get(count, getF32Type()),
                               static_cast<float>(value)),
        /*alignment=*/64);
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

Expr KernelBuilder::loadSpan(Value row, const Span &span, Type element) {
  Value pointer = advance(row, span.first, element);
  if (span.vectors == 1)
    return loadVector(pointer, span.mask, element);
  return loadElements(pointer, span.vectors * target.lanes, element);
}

void KernelBuilder::storeSpan(Value row, const Span &span, Expr value) {
  storeVector(advance(row, span.first, getElementTypeOrSelf(value.getType())),
              value, span.mask);
}

Expr KernelBuilder::loadElements(Value pointer, int64_t count, Type element) {
  auto type = VectorType::get(count, getStorageType(element));
  return fromStorage(wrap(create<LLVM::LoadOp>(type, pointer, /*alignment=*/1)),
                     element);
}

void KernelBuilder::storeElements(Value pointer, Expr value) {
  create<LLVM::StoreOp>(value, pointer, /*alignment=*/1);
}

Expr KernelBuilder::loadOrRepeat(Value pointer, const Extent &stride,
                                 Value mask, Type element) {
  return loadOrRepeat(pointer, stride, {index(0), 1, mask}, element);
}

Expr KernelBuilder::loadOrRepeat(Value row, const Extent &stride,
                                 const Span &span, Type element) {
  auto along = [&] { return Values{loadSpan(row, span, element)}; };
  auto repeated = [&] {
    return Values{splat(loadScalar(row, element), span.vectors)};
  };
  if (stride.isStatic())
    return (stride == 0 ? repeated() : along())[0];
  return choose(extent(stride).equals(0), repeated, along)[0];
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

Expr KernelBuilder::splat(Expr scalar, int64_t vectors) {
  return wrap(createOrFold<vector::BroadcastOp>(
      VectorType::get(vectors * target.lanes, scalar.getType()), scalar));
}

static int64_t getLength(Expr vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

Expr KernelBuilder::getLane(Expr vector, int64_t lane) {
  return wrap(create<vector::ExtractOp>(vector, lane));
}

Expr KernelBuilder::addLanes(ArrayRef<Expr> vectors) {
  Expr total = vectors.front();
  for (Expr other : vectors.drop_front())
    total = total + other;
  return wrap(create<vector::ReductionOp>(vector::CombiningKind::ADD, total,
                                          arith::FastMathFlags::reassoc));
}

Expr KernelBuilder::fromLanes(ArrayRef<Expr> scalars) {
  return wrap(create<vector::FromElementsOp>(
      VectorType::get(std::ssize(scalars), scalars[0].getType()),
      llvm::to_vector_of<Value>(scalars)));
}

Expr KernelBuilder::shuffle(Expr first, Expr second, int64_t count,
                            function_ref<int64_t(int64_t)> getSource) {
  return wrap(create<vector::ShuffleOp>(
      Value(first), Value(second),
      llvm::map_to_vector(llvm::seq(count), getSource)));
}

Expr KernelBuilder::join(ArrayRef<Expr> parts) {
  if (parts.size() == 1)
    return parts[0];
  Expr first = join(parts.take_front(parts.size() / 2)),
       second = join(parts.drop_front(parts.size() / 2));
  return shuffle(first, second, 2 * getLength(first), std::identity());
}

KernelBuilder::Values KernelBuilder::split(Expr joined) {
  if (getLength(joined) == target.lanes)
    return {joined};
  Values parts;
  for (int64_t at = 0; at < getLength(joined); at += target.lanes)
    parts.push_back(shuffle(joined, joined, target.lanes,
                            [&](int64_t i) { return at + i; }));
  return parts;
}

KernelBuilder::Values KernelBuilder::transpose(Values rows) {
  // Within each 128 bits, one instruction interleaves the halves of two rows.
  // Rounds of those transpose the small squares.
  constexpr int64_t blockBytes = 16;
  int64_t side = std::ssize(rows);
  int64_t block = std::min<int64_t>(
      side, blockBytes /
                nn::getElementBytes(getElementTypeOrSelf(rows[0].getType())));
  for (int64_t size = 1; size < block; size *= 2) {
    Values next;
    for (int64_t row = 0; row < side; ++row) {
      int64_t first = row / block * block + row % block / 2;
      next.push_back(
          shuffle(rows[first], rows[first + block / 2], side, [&](int64_t i) {
            return i % 2 * side + i / block * block + row % 2 * (block / 2) +
                   i % block / 2;
          }));
    }
    rows = next;
  }
  // Each further round swaps the off-diagonal squares of one size.
  for (int64_t size = block; size < side; size *= 2)
    for (int64_t row = 0; row < side; ++row)
      if (!(row & size)) {
        Expr first = rows[row], second = rows[row + size];
        rows[row] = shuffle(first, second, side, [&](int64_t i) {
          return i & size ? side + i - size : i;
        });
        rows[row + size] = shuffle(first, second, side, [&](int64_t i) {
          return i & size ? side + i : i + size;
        });
      }
  return rows;
}

Value KernelBuilder::computeElement(Operation *op, ValueRange operands) {
  auto type = dyn_cast<VectorType>(operands[0].getType());
  if (!type)
    return KernelLoops::computeElement(op, operands);
  Expr x = wrap(operands[0]);
  Type from = getElementTypeOrSelf(op->getOperand(0)),
       to = getElementTypeOrSelf(op->getResult(0));
  if (isa<nn::SigmoidOp>(op) && to.isF32())
    return codegen::computeSigmoid(*this, x);
  if (isa<nn::GeluOp>(op) && to.isF32())
    return codegen::computeGelu(*this, x);
  if (isa<nn::CastOp>(op) && (target.has("f16c") || target.has("neon"))) {
    if (from.isF32() && to.isF16())
      return codegen::toBits(*this, x.to(to));
    if (from.isF16() && to.isF32())
      return wrap(create<arith::BitcastOp>(type.clone(from), x)).to(to);
  }
  return KernelLoops::computeElement(op, operands);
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

KernelBuilder::Values
KernelBuilder::forSpans(const Extent &count, int64_t batch,
                        ArrayRef<Expr> initial,
                        function_ref<Values(const Span &, Values)> body) {
  int64_t wide = batch * target.lanes;
  Values values(initial);
  Expr done = index(0);
  if (batch > 1 && !count.isAtMost(wide - 1)) {
    done = extent(count) & -wide;
    values = forRange(index(0), done, wide, values, [&](Expr at, Values sofar) {
      return body({at, batch}, std::move(sofar));
    });
    if (getRemainder(count, wide) == 0)
      return values;
  }
  return forVectors(extent(count) - done, getRemainder(count, target.lanes),
                    values, [&](Expr at, Value mask, Values sofar) {
                      return body({done + at, 1, mask}, std::move(sofar));
                    });
}

void KernelBuilder::coverRow(Expr begin, Expr end, const Extent &length,
                             int64_t batch,
                             function_ref<void(const Span &)> body) {
  // At most a quarter of the work is done twice.
  while (batch > 1 && length.isAtMost(4 * batch * target.lanes) &&
         getRemainder(length, batch * target.lanes) != 0)
    batch /= 2;
  int64_t wide = batch * target.lanes;
  bool isWhole = getRemainder(length, wide) == 0;
  auto overlap = [&] {
    repeat(begin, end, wide, [&](Expr at) {
      body({isWhole ? at : at.min(extent(length) - wide), batch});
    });
  };
  auto mask = [&] {
    repeat(begin, end, target.lanes, [&](Expr at) {
      body({at, 1,
            getRemainder(length, target.lanes) == 0 ? Value()
                                                    : getMask(end - at)});
    });
  };
  if (isWhole || Extent(wide).isAtMost(length))
    overlap();
  else if (length.isAtMost(wide - 1))
    mask();
  else
    when(extent(length) < wide, mask, overlap);
}

void KernelBuilder::parallelRows(const Extent &rows, const Extent &length,
                                 const Extent &vectorCycles,
                                 function_ref<void(Expr, Expr, Expr)> body) {
  constexpr int64_t chunk = 4096;
  Shape grid{rows, Extent::ceilDiv(length, chunk)};
  Extent vectors = Extent::ceilDiv(Extent::min(length, chunk), target.lanes);
  parallel(nn::product(grid), vectors * vectorCycles, [&](Expr unit) {
    nn::Indices at = delinearize(grid, unit);
    Expr begin = at[1] * chunk;
    body(at[0], begin, (begin + chunk).min(extent(length)));
  });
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
  Extent steps = nn::product(shape);
  if (steps == 0)
    return;
  // A guess: a step takes a few cycles for each element of its share of the
  // first operand, and for one element at least.
  constexpr int64_t elementCycles = 4, shortLoops = 16;
  Extent cycles = elementCycles;
  if (anchor->getNumOperands() != 0 &&
      !isa<nn::Elementwise, nn::GatherOp, nn::SliceOp>(anchor))
    cycles = cycles * Extent::max(Extent::floorDiv(nn::product(nn::getShape(
                                                       anchor->getOperand(0))),
                                                   Extent::max(steps, 1)),
                                  1);

  // Threads share the last axis that is not part of a short inner nest.
  size_t rank = shape.size();
  while (rank > 1 &&
         nn::product(shape.drop_front(rank - 1)).isAtMost(shortLoops))
    --rank;
  if (rank == 0)
    return parallel(1, cycles, [&](Expr) { body({}); });
  ArrayRef<Extent> outer = shape.take_front(rank - 1),
                   inner = shape.drop_front(rank);
  parallelRuns(nn::product(shape.take_front(rank)), shape[rank - 1],
               nn::product(inner) * cycles,
               [&](Expr run, Expr begin, Expr end) {
                 nn::Indices at = delinearize(outer, run);
                 repeat(begin, end, 1, [&](Expr position) {
                   at.push_back(position);
                   loop(inner, [&](ArrayRef<Expr> last) {
                     llvm::append_range(at, last);
                     body(at);
                   });
                 });
               });
}
