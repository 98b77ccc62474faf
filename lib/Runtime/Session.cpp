// Runs a model's code, and serves the calls that it makes.

#include "Session.h"

#include "tenon/Runtime/Core/Processor.h"
#include "tenon/Support/DataTypes.h"

#include <algorithm>

using namespace tenon;
using namespace tenon::runtime;

/// Generated code cannot be unwound, so exceptions stop here. The only ones
/// that arise are for a lack of memory.
template <auto Method, typename Value, typename... Arguments>
Value Session::forward(TenonCall *call, Arguments... arguments) noexcept {
  auto &session = *reinterpret_cast<Session *>(call);
  try {
    return (session.*Method)(arguments...);
  } catch (...) {
    session.error.status = TENON_OUT_OF_RESOURCES;
    return Value();
  }
}

template <auto Method, typename... Arguments>
int32_t Session::forwardToDevice(TenonCall *call,
                                 Arguments... arguments) noexcept {
  auto &session = *reinterpret_cast<Session *>(call);
  try {
    if constexpr (std::is_invocable_v<decltype(Method), DeviceStates &,
                                      Arguments...>) {
      // The sizes may come from a kernel that was skipped.
      if (session.cancellation.hasHappened())
        return 0;
      session.record((*session.deviceStates.*Method)(arguments...));
    } else {
      session.record((*session.device.*Method)(arguments...));
    }
  } catch (...) {
    session.error.status = TENON_OUT_OF_RESOURCES;
  }
  return !session.error.failed();
}

template <auto Method, typename... Arguments>
int32_t Session::timeOnDevice(TenonCall *call, int64_t index,
                              Arguments... arguments) noexcept {
  auto &session = *reinterpret_cast<Session *>(call);
  if (session.cancellation.poll())
    return 0;
  return session.timeKernel(index, [&] {
    return forwardToDevice<Method>(call, index, arguments...);
  });
}

const TenonHostApi &Session::hostApi() {
  static constexpr TenonHostApi api = {
      .version = TENON_HOST_API_VERSION,
      .findSymbol = core::findHostSymbol,
      .arena = forward<&Session::reserveArena>,
      .allocate = forward<&Session::allocate>,
      .output = forward<&Session::setOutput>,
      .launch = forward<&Session::launch>,
      .fail = forward<&Session::fail>,
      .draw = forward<&Session::draw>,
      .custom = forward<&Session::runCustom>,
      .count = forward<&Session::count>,
      .reserve = forwardToDevice<&DeviceSession::reserve>,
      .enqueue = timeOnDevice<&DeviceSession::enqueue>,
      .upload = timeOnDevice<&DeviceSession::upload>,
      .download = timeOnDevice<&DeviceSession::download>,
      .record = forwardToDevice<&DeviceSession::record>,
      .wait = forwardToDevice<&DeviceSession::wait>,
      .finish = forwardToDevice<&DeviceSession::finish>,
      .launchWork = forward<&Session::launchWork>,
      .state = forward<&Session::updateState>,
      .copy = forwardToDevice<&DeviceSession::copy>,
      .loadState = forwardToDevice<&DeviceStates::load>,
      .keepState = forwardToDevice<&DeviceStates::keep>};
  return api;
}

static MappedBytes &findState(void *memory, void *address) {
  return *std::ranges::find(*static_cast<std::vector<MappedBytes> *>(memory),
                            address, &MappedBytes::data);
}

static void *allocateState(void *memory, size_t bytes) {
  Result<MappedBytes> made = MappedBytes::allocate(bytes);
  return made ? (findState(memory, nullptr) = std::move(*made)).data()
              : nullptr;
}

static void releaseState(void *memory, void *address) {
  if (address)
    findState(memory, address) = {};
}

Session::Session(std::shared_ptr<const Model> loaded, size_t threads,
                 bool profile)
    : pool(threads), model(std::move(loaded)),
      stateRecords(model->states.size()),
      // Each has two, and one more exists while a buffer grows.
      stateMemory(2 * model->states.size() + 1), outputs(model->outputs.size()),
      addresses(model->inputs.size() + model->states.size()),
      sortedAddresses(model->inputs.size()),
      seconds(profile ? model->kernels.size() : 0) {
  size_t extentCount = 0;
  for (const auto *list : {&model->inputs, &model->states})
    for (const TenonTensorInfo &input : *list)
      extentCount += input.rank;
  extents.resize(extentCount);
  states.start(model->getStateSignature(), stateRecords.data(),
               {allocateState, releaseState, &stateMemory});
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TenonTensorInfo &info = model->outputs[i];
    outputs[i].shape.resize(info.rank);
    outputs[i].tensor = {info.dtype, info.rank, outputs[i].shape.data()};
  }
}

Outcome Session::start() {
  if (size_t bytes =
          std::max(model->scratchBytes,
                   model->standby ? model->standby->scratchBytes : 0)) {
    if (!reserve(scratch, static_cast<int64_t>(bytes * threads())))
      return error;
    pool.setScratch(scratch.data(), bytes);
  }
  if (Result<> started = pool.start(); !started)
    return {TENON_OUT_OF_RESOURCES, started.message()};
  for (const auto &[index, op] : model->customOps)
    if (Outcome created =
            instances.try_emplace(index, op).first->second.create(pool);
        created.failed())
      return created;
  if (!model->accelerator)
    return {};
  Outcome started =
      device.emplace(*model->accelerator, !seconds.empty()).start();
  if (canUseStandby(started)) {
    device.reset();
    return {};
  }
  deviceStates.emplace(states, *device);
  return started;
}

/// Whether the device has met a limit that the CPU may not have. A profile
/// names the device's kernels, so it cannot describe the standby's.
bool Session::canUseStandby(const Outcome &outcome) const {
  return model->standby && seconds.empty() &&
         (outcome.status == TENON_OUT_OF_RESOURCES ||
          outcome.status == TENON_UNSUPPORTED);
}

/// Keeps the run from writing over its inputs.
void Session::protectInputs() {
  for (size_t i = 0; i < sortedAddresses.size(); ++i)
    sortedAddresses[i] = reinterpret_cast<uintptr_t>(addresses[i]);
  std::ranges::sort(sortedAddresses);
  for (Output &output : outputs) {
    auto start = reinterpret_cast<uintptr_t>(output.storage.data());
    auto next = std::ranges::lower_bound(sortedAddresses, start);
    if (next != sortedAddresses.end() && *next - start < output.storage.size())
      std::swap(output.storage, output.spare);
    output.tensor.data = nullptr;
  }
}

Outcome Session::run(std::span<const TenonTensor> inputs,
                     core::Cancellation given) {
  succeeded = false;
  for (Output &output : outputs)
    output.bound = std::exchange(output.nextBound, {});
  core::InputSignature signature = model->getInputSignature();
  if (Message refusal;
      !core::checkInputs(signature, inputs.data(), inputs.size(), refusal))
    return {TENON_INVALID_ARGUMENT, refusal.text};
  core::flattenInputs(signature, inputs.data(), inputs.size(), addresses.data(),
                      extents.data());
  protectInputs();

  if (!seconds.empty()) {
    std::ranges::fill(seconds, 0);
    timeline.clear();
    runStart = std::chrono::steady_clock::now();
  }
  cancellation = given;
  Outcome outcome =
      execute(model->standby && !device ? *model->standby : *model, inputs);
  if (device && canUseStandby(outcome)) {
    TENON_TRY(leaveDevice());
    outcome = execute(*model->standby, inputs);
  }
  succeeded = !outcome.failed();
  return outcome;
}

Outcome Session::execute(const Model &code,
                         std::span<const TenonTensor> inputs) {
  Message refusal;
  if (TenonStatus begun = states.beginRun(
          model->getInputSignature(), inputs.data(), inputs.size(),
          addresses.data(), extents.data(), refusal))
    return {begun, refusal.text};
  error = {};
  // The states are settled even if there is no memory for the outcome.
  std::unique_ptr<core::States, void (*)(core::States *)> undo(
      &states, [](core::States *all) { all->endRun(/*hasSucceeded=*/false); });
  int32_t status = code.entry(reinterpret_cast<TenonCall *>(this), code.weights,
                              addresses.data(), extents.data());
  if (device && &code == model.get())
    record(device->endRun(error.failed() || cancellation.hasHappened()));
  Outcome outcome = judge(status);
  if (deviceStates)
    if (Outcome kept = deviceStates->endRun(!outcome.failed()); kept.failed()) {
      states.reset();
      return {TENON_RUN_FAILED, kept.message, "; the session has been reset"};
    }
  states.endRun(!outcome.failed());
  return outcome;
}

Outcome Session::leaveDevice() {
  for (size_t i = 0; i < states.size(); ++i) {
    if (Outcome fetched = deviceStates->fetch(i); fetched.failed())
      return {fetched.status, fetched.message, "; the session must be reset"};
    deviceStates->forget(i);
  }
  return {};
}

Outcome Session::getState(size_t index, const TenonTensor *&tensor) {
  tensor = nullptr;
  if (deviceStates)
    TENON_TRY(deviceStates->fetch(index));
  Message refusal;
  TenonStatus status = states.get(index, tensor, refusal);
  return {status, refusal.text};
}

Outcome Session::setState(size_t index, const TenonTensor &tensor) {
  Message refusal;
  TenonStatus status = states.set(index, tensor, refusal);
  if (status == TENON_OK && deviceStates)
    deviceStates->forget(index);
  return {status, refusal.text};
}

Outcome Session::truncate(int64_t length) {
  Message refusal;
  TenonStatus status = states.truncate(length, refusal);
  return {status, refusal.text};
}

Outcome Session::judge(int32_t status) const {
  // The results of skipped kernels may have failed checks since.
  if (cancellation.hasHappened())
    return {TENON_CANCELLED, core::Cancellation::message()};
  if (error.failed())
    return {error.status,
            error.message.empty() ? "the run failed" : error.message};
  if (status != 0)
    return {TENON_RUN_FAILED, "the model stopped with status ", status};
  for (size_t i = 0; i < outputs.size(); ++i)
    if (!outputs[i].tensor.data)
      return {TENON_RUN_FAILED, "the model did not compute output '",
              model->outputs[i].name, "'"};
  return {};
}

const TenonTensor *Session::output(size_t index) const {
  return succeeded && index < outputs.size() ? &outputs[index].tensor : nullptr;
}

double Session::kernelSeconds(size_t index) const {
  return index < seconds.size() ? seconds[index] : 0;
}

void Session::record(Outcome outcome) {
  if (!error.failed())
    error = std::move(outcome);
}

void *Session::reserve(MappedBytes &buffer, int64_t bytes, size_t kept) {
  // The size may come from a kernel that was skipped.
  if (cancellation.hasHappened())
    return nullptr;
  if (bytes < 0) {
    record(refuseNegativeSize());
    return nullptr;
  }
  if (buffer.data() && std::cmp_less_equal(bytes, buffer.size()))
    return buffer.data();
  // Sizes that creep up, as in decoding, should not map memory on every run.
  size_t roomy = buffer.size() + buffer.size() / 2;
  kept = std::min(kept, buffer.size());
  if (!kept)
    buffer = {};
  Result<MappedBytes> grown =
      MappedBytes::allocate(std::max<size_t>(bytes, roomy));
  if (!grown) {
    record({TENON_OUT_OF_RESOURCES, grown.message()});
    return nullptr;
  }
  std::copy_n(buffer.data(), kept, grown->data());
  buffer = std::move(*grown);
  return buffer.data();
}

void *Session::reserveArena(int64_t bytes) { return reserve(arena, bytes); }

void *Session::allocate(int64_t slot, int64_t bytes, int64_t kept) {
  if (cancellation.poll())
    return nullptr;
  slots.resize(std::max<size_t>(slots.size(), slot + 1));
  return reserve(slots[slot], bytes, kept);
}

void *Session::setOutput(int64_t index, const int64_t *shape) {
  if (static_cast<size_t>(index) >= outputs.size()) {
    record({TENON_RUN_FAILED, "the model has no output ", index});
    return nullptr;
  }
  Output &output = outputs[index];
  std::copy_n(shape, output.shape.size(), output.shape.begin());
  std::optional<size_t> bytes =
      tensorByteSize(output.shape, findDataType(output.tensor.dtype)->bytes);
  if (!bytes) {
    record({TENON_RUN_FAILED, "output '", model->outputs[index].name,
            "' would have the impossible shape ", formatExtents(output.shape)});
    return nullptr;
  }
  const TenonTensor &bound = output.bound;
  bool fits =
      bound.data && bound.dtype == output.tensor.dtype &&
      std::ranges::equal(std::span(bound.shape, bound.rank), output.shape);
  // `reserve` ends a cancelled run, whose sizes may come from skipped kernels.
  void *data = fits && !cancellation.hasHappened()
                   ? const_cast<void *>(bound.data)
                   : reserve(output.storage, static_cast<int64_t>(*bytes));
  output.tensor.data = data;
  return data;
}

void *Session::updateState(int64_t index, const int64_t *shape, int64_t kept) {
  // The sizes may come from a kernel that was skipped.
  if (cancellation.hasHappened())
    return nullptr;
  void *data = states.update(index, shape, kept);
  if (!data)
    record({TENON_OUT_OF_RESOURCES, core::stateMemoryMessage});
  return data;
}

template <typename Body>
auto Session::timeKernel(int64_t index, Body body) {
  if (static_cast<size_t>(index) >= seconds.size())
    return body();
  using Clock = std::chrono::steady_clock;
  Clock::time_point begin = Clock::now();
  auto result = body();
  std::chrono::duration<double> length = Clock::now() - begin,
                                start = begin - runStart;
  seconds[index] += length.count();
  try {
    timeline.push_back(
        {static_cast<size_t>(index), start.count(), length.count()});
  } catch (const std::bad_alloc &) {
    error.status = TENON_OUT_OF_RESOURCES;
  }
  return result;
}

void Session::count(int64_t operations, int64_t bytes) {
  if (timeline.empty())
    return;
  timeline.back().operations = operations;
  timeline.back().bytes = bytes;
}

int32_t Session::launch(int64_t index, TenonKernel kernel, const int64_t *args,
                        int64_t tasks) {
  return launchWork(index, kernel, args, tasks, 0, 0);
}

int32_t Session::launchWork(int64_t index, TenonKernel kernel,
                            const int64_t *args, int64_t tasks,
                            int64_t operations, int64_t bytes) {
  // The launches of a tiny model are a good part of its run.
  if (seconds.empty() && !cancellation.isPossible())
    return pool.run(kernel, args, tasks);
  int32_t status = timeKernel(index, [&] {
    return cancellation.launch(pool, kernel, args, tasks, operations, bytes);
  });
  count(operations, bytes);
  return status;
}

int32_t Session::runCustom(int64_t index, const int64_t *args) {
  if (cancellation.poll())
    return 0;
  auto found = instances.find(index);
  if (found == instances.end())
    record({TENON_RUN_FAILED, "kernel ", index, " is not a custom op"});
  else
    record(timeKernel(index, [&] { return found->second.run(args); }));
  return !error.failed();
}

void Session::fail(const char *pattern, int64_t first, int64_t second) {
  Message message;
  message.format(pattern, first, second);
  record({TENON_RUN_FAILED, message.text});
}
