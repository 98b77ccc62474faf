// The host code that drives an accelerator.
//
// A kernel of the accelerator, or an upload, joins its stream and the host goes
// on. For a kernel of the CPU, or a download, the host waits for the stream.

#include "HostEmitter.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Runtime/HostApi.h"

using namespace tenon;
using namespace tenon::codegen;

void HostEmitter::callDevice(size_t function, ValueRange arguments) {
  SmallVector<Value> all{this->function.getArgument(0)};
  llvm::append_range(all, arguments);
  b.failUnless(b.wrap(b.callRuntime(function, b.getI32Type(), all)).equals(1));
}

void HostEmitter::finishStream(int64_t stream) {
  if (usesDevice)
    callDevice(offsetof(TenonHostApi, finish), {b.integer(stream)});
}

void HostEmitter::reserve(int64_t buffer, const Extent &bytes) {
  callDevice(offsetof(TenonHostApi, reserve),
             {b.integer(buffer), evaluate(bytes)});
}

HostEmitter::Place HostEmitter::getPlace(ElementsAttr constant) {
  return {TENON_WEIGHTS_BUFFER, deviceWeights.getOffset(constant)};
}

HostEmitter::Place HostEmitter::getPlace(Value tensor) {
  tensor = plan::skipReshapes(tensor);
  if (auto constant = tensor.getDefiningOp<nn::ConstantOp>())
    return getPlace(constant.getValue());
  if (auto found = places.find(tensor); found != places.end())
    return found->second;
  reject("a tensor has no place in the device's memory");
  return {};
}

void HostEmitter::emitTransfer(plan::KernelOp op) {
  Value from = op.getInputs().front(), to = op.getBuffers().front();
  bool isUpload = op.getDevice() != plan::cpuDevice;
  Place place = getPlace(isUpload ? to : from);
  callDevice(isUpload ? offsetof(TenonHostApi, upload)
                      : offsetof(TenonHostApi, download),
             {b.integer(kernelNumbers[op]), b.integer(place.buffer),
              evaluate(place.offset), getAddress(isUpload ? from : to),
              evaluate(nn::getByteSize(to.getType()))});
}

HostEmitter::Place HostEmitter::getPlace(plan::KernelOp op,
                                         Attribute parameter) {
  if (auto input = dyn_cast<exec::InputAttr>(parameter))
    return getPlace(op.getInputs()[input.getIndex()]);
  if (auto output = dyn_cast<exec::OutputAttr>(parameter))
    return getPlace(op.getBuffers()[output.getIndex()]);
  if (auto extent = dyn_cast<nn::ExtentsAttr>(parameter))
    return {TENON_NO_BUFFER, extent.getValues()[0]};
  return {TENON_STATUS_BUFFER, kernelNumbers[op] * int64_t{sizeof(int32_t)}};
}

void HostEmitter::emitEnqueue(plan::KernelOp op) {
  exec::EntryOp entry = findEntry(op);
  if (!entry)
    return;
  Value one = b.integer(1);
  SmallVector<Value> words{
      evaluate(entry.getTasksAttr().getValues()[0]),       one, one,
      b.integer(static_cast<int64_t>(entry.getThreads())), one, one};
  for (Attribute parameter : entry.getParametersAttr()) {
    Place place = getPlace(op, parameter);
    words.append({b.integer(place.buffer), evaluate(place.offset)});
  }
  callDevice(offsetof(TenonHostApi, enqueue),
             {b.integer(kernelNumbers[op]), writeList(words),
              b.integer(std::ssize(words))});
}

void HostEmitter::emitDeviceKernel(plan::KernelOp op) {
  if (op.getTransfer())
    emitTransfer(op);
  else
    emitEnqueue(op);
  for (auto [result, buffer] : llvm::zip(op.getOutputs(), op.getBuffers()))
    places[result] = getPlace(buffer);
  if (llvm::any_of(op->getUsers(), llvm::IsaPred<plan::WaitOp>))
    callDevice(offsetof(TenonHostApi, record), {b.integer(kernelNumbers[op])});
}

/// What the CPU has made has ended, and so has all before it in its stream.
void HostEmitter::emitWait(plan::WaitOp op) {
  Operation *kernel = op.getValue().getDefiningOp();
  if (plan::getDevice(kernel) != plan::cpuDevice)
    callDevice(offsetof(TenonHostApi, wait),
               {b.integer(op.getStreamAttr().getInt()),
                b.integer(kernelNumbers[kernel])});
}

void HostEmitter::copyOnDevice(const Place &to, const Place &from,
                               const Extent &bytes) {
  callDevice(offsetof(TenonHostApi, copy),
             {b.integer(to.buffer), evaluate(to.offset), b.integer(from.buffer),
              evaluate(from.offset), evaluate(bytes)});
}

void HostEmitter::fillBuffer(int64_t buffer, Value tensor) {
  Extent bytes = nn::getByteSize(tensor.getType());
  reserve(buffer, bytes);
  copyOnDevice({buffer, 0}, getPlace(tensor), bytes);
}

void HostEmitter::loadStates() {
  for (auto [i, state] :
       llvm::enumerate(main.getArguments().take_back(nn::countStates(main)))) {
    Place place{deviceBuffers++, 0};
    if (plan::livesOn(state, plan::cpuDevice))
      continue;
    callDevice(offsetof(TenonHostApi, loadState),
               {b.integer(static_cast<int64_t>(i))});
    places[state] = place;
  }
}

void HostEmitter::keepState(int64_t state, Type type, Value kept, Value rest) {
  Place place = getPlace(rest);
  callDevice(offsetof(TenonHostApi, keepState),
             {b.integer(state), writeShape(type), kept, b.integer(place.buffer),
              evaluate(place.offset)});
}

void HostEmitter::keepStates() {
  for (auto [i, next] :
       llvm::enumerate(main.front().back().getOpOperands().take_back(
           nn::countStates(main))))
    if (auto append = next.get().getDefiningOp<nn::AppendOp>();
        plan::getNeededDevice(next) != plan::cpuDevice &&
        !(append && append.getState()))
      keepState(static_cast<int64_t>(i), next.get().getType(),
                b.integer(TENON_NEW_STATE), next.get());
}

void HostEmitter::emitDeviceAppend(nn::AppendOp op) {
  Extent kept = getKeptBytes(op);
  Place old = getPlace(op.getInput());
  if (IntegerAttr state = op.getStateAttr()) {
    keepState(state.getInt(), op.getType(), evaluate(kept), op.getRows());
    places[op] = old;
    return;
  }
  Place place{deviceBuffers++, 0};
  reserve(place.buffer, nn::getByteSize(op.getType()));
  copyOnDevice(place, old, kept);
  copyOnDevice({place.buffer, kept}, getPlace(op.getRows()),
               nn::getByteSize(op.getRows().getType()));
  places[op] = place;
}

void HostEmitter::emitOnDevice(Operation *op) {
  if (!usesDevice || !target.getDevice() ||
      plan::getDevice(op) != target.getDevice()) {
    reject("it is on the device '" + plan::getDevice(op) +
           "', which is not the target's");
    return;
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](plan::KernelOp kernel) { emitDeviceKernel(kernel); })
      .Case([&](plan::ArenaOp arena) {
        scope.deviceArena = deviceBuffers;
        reserve(deviceBuffers++, arena.getBytes().getValues()[0]);
      })
      .Case([&](plan::SlotOp slot) {
        if (scope.deviceArena)
          places[slot] = {*scope.deviceArena, slot.getOffset().getValues()[0]};
      })
      .Case([&](plan::AllocOp alloc) {
        auto [pool, isNew] = pools.try_emplace(getPool(alloc), deviceBuffers);
        deviceBuffers += isNew;
        reserve(pool->second, nn::getByteSize(alloc.getType()));
        places[alloc] = {pool->second, 0};
      })
      .Case([&](nn::AppendOp append) { emitDeviceAppend(append); })
      .Default([&](Operation *) { reject("only the host can run it"); });
}
