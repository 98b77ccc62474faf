// Tensors are reached through LLVM pointers, as on the CPU. Shared memory is a
// workgroup attribution of the function.

#include "tenon/Target/GPU/DeviceBuilder.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"

using namespace tenon;
using namespace tenon::accel;

constexpr unsigned globalAddressSpace = 1;
constexpr int64_t quadBytes = 16;
/// Threads that share nothing come in smaller blocks, which spread a small
/// tensor over more of the device.
constexpr int64_t independentThreads = 128;

DeviceBuilder::DeviceBuilder(gpu::GPUModuleOp module, StringRef name,
                             const plan::KernelOps &ops)
    : KernelLoops(ops) {
  launch.threads = blockThreads;
  setInsertionPointToEnd(module.getBody());
  function = create<gpu::GPUFuncOp>(name, getFunctionType({}, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  setInsertionPointToStart(&function.front());
}

gpu::GPUFuncOp DeviceBuilder::finish() {
  create<gpu::ReturnOp>();
  function.setKnownBlockSize({{static_cast<int32_t>(launch.threads), 1, 1}});
  // A known range lets LLVM do most of the index arithmetic in 32 bits.
  if (Extent(1).isAtMost(launch.tasks) && launch.tasks.isStatic() &&
      launch.tasks.isAtMost(INT32_MAX))
    function.setKnownGridSize(
        {{static_cast<int32_t>(launch.tasks.getConstantTerm()), 1, 1}});

  for (auto [i, parameter] : llvm::enumerate(launch.parameters)) {
    if (isa<nn::ExtentsAttr, exec::StatusAttr>(parameter))
      continue;
    function.setArgAttr(i, "llvm.noalias", getUnitAttr());
    function.setArgAttr(i, "llvm.align", getI64IntegerAttr(quadBytes));
  }
  // Most indices that a position was split into go unused.
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  return function;
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

Value DeviceBuilder::getParameter(Attribute parameter) {
  auto [slot, isNew] = launch.findOrAdd(parameter);
  Block &body = function.front();
  if (isNew) {
    SmallVector<Type> types(function.getArgumentTypes());
    types.push_back(isa<nn::ExtentsAttr>(parameter)
                        ? Type(getI64Type())
                        : getType<LLVM::LLVMPointerType>(globalAddressSpace));
    body.insertArgument(slot, types.back(), getLoc());
    function.setFunctionType(getFunctionType(types, {}));
  }
  return body.getArgument(slot);
}

void DeviceBuilder::check(Expr condition, StringRef message) {
  launch.checks.push_back(message.str());
  when(!condition, [&] {
    create<LLVM::AtomicRMWOp>(
        LLVM::AtomicBinOp::umax,
        getParameter(exec::StatusAttr::get(getContext())),
        Value(constant(getI32Type(), launch.checks.size())),
        LLVM::AtomicOrdering::monotonic);
  });
  create<cf::AssertOp>(condition, std::to_string(launch.checks.size()));
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

Expr DeviceBuilder::getThread() {
  return wrap(create<gpu::ThreadIdOp>(gpu::Dimension::x));
}

Indices DeviceBuilder::getBlock(ArrayRef<Extent> grid) {
  launch.tasks = Extent::max(launch.tasks, nn::product(grid));
  return delinearize(grid, wrap(create<gpu::BlockIdOp>(gpu::Dimension::x)));
}

void DeviceBuilder::barrier() { create<gpu::BarrierOp>(); }

std::pair<Expr, Expr> DeviceBuilder::divide(Expr value, const Extent &divisor) {
  Indices parts = delinearize({Extent(1), divisor}, value);
  return {parts[0], parts[1]};
}

void DeviceBuilder::forEach(ArrayRef<Extent> shape, Body body) {
  Extent count = nn::product(shape);
  if (count == 0)
    return;
  launch.threads = independentThreads;
  Expr first =
      getBlock(Extent::ceilDiv(count, launch.threads))[0] * launch.threads;
  Expr position = first + getThread();
  when(position < extent(count), [&] { body(locate(shape, position)); });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Indices DeviceBuilder::locate(ArrayRef<Extent> shape, Expr position) {
  located = {Shape(shape), delinearize(shape, position), position};
  return located.indices;
}

Expr DeviceBuilder::getPosition(ArrayRef<Extent> shape,
                                ArrayRef<Expr> indices) {
  auto isSame = [](Value lhs, Value rhs) { return lhs == rhs; };
  if (!shape.empty() && shape == ArrayRef(located.shape) &&
      std::ranges::equal(indices, located.indices, isSame))
    return located.position;
  return linearize(shape, indices);
}

Expr DeviceBuilder::loadAt(Value tensor, Expr position) {
  return loadAt(getInput(tensor), position, /*isQuad=*/false);
}

Expr DeviceBuilder::loadAt(Value pointer, Expr position, bool isQuad) {
  Value address = advance(pointer, position);
  return isQuad ? wrap(create<LLVM::LoadOp>(getQuadType(), address, quadBytes))
                : loadScalar(address);
}

void DeviceBuilder::storeAt(Expr position, Expr value) {
  Value result = anchor->getResult(0);
  store(result, locate(nn::getShape(result), position), value);
}

Expr DeviceBuilder::orZero(Expr condition, bool isQuad,
                           function_ref<Expr()> compute) {
  Type type = isQuad ? Type(getQuadType()) : getF32Type();
  return branch(condition, type, compute, [&] { return constant(type, 0); });
}

Value DeviceBuilder::allocateShared(int64_t count, Type element) {
  auto type = MemRefType::get(
      count, element ? element : getF32Type(), AffineMap(),
      getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup));
  unsigned number = function.getNumWorkgroupAttributions();
  Value memory = function.addWorkgroupAttribution(type, getLoc());
  function.setWorkgroupAttributionAttr(number, "llvm.align",
                                       getI64IntegerAttr(quadBytes));
  return memory;
}

Expr DeviceBuilder::loadShared(Value memory, Expr position, int64_t lanes) {
  if (lanes == 1)
    return wrap(create<memref::LoadOp>(memory, Value(position)));
  return wrap(create<vector::LoadOp>(
      VectorType::get(lanes, getElementTypeOrSelf(memory)), memory,
      Value(position)));
}

void DeviceBuilder::storeShared(Value memory, Expr position, Expr value) {
  if (isa<VectorType>(value.getType()))
    create<vector::StoreOp>(Value(value), memory, Value(position));
  else
    create<memref::StoreOp>(Value(value), memory, Value(position));
}

//===----------------------------------------------------------------------===//
// Quads
//===----------------------------------------------------------------------===//

VectorType DeviceBuilder::getQuadType() {
  return VectorType::get(quadLanes, getF32Type());
}

Expr DeviceBuilder::splat(Expr scalar) {
  return wrap(create<vector::BroadcastOp>(getQuadType(), Value(scalar)));
}

Expr DeviceBuilder::getLane(Expr quad, int64_t lane) {
  return wrap(createOrFold<vector::ExtractOp>(Value(quad), lane));
}

Expr DeviceBuilder::makeQuad(function_ref<Expr(int64_t)> lane) {
  SmallVector<Value> lanes;
  for (int64_t i = 0; i < quadLanes; ++i)
    lanes.push_back(lane(i));
  return wrap(create<vector::FromElementsOp>(getQuadType(), lanes));
}
