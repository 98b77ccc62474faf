// Checks the inputs, calls the model's code, and serves the calls that it
// makes.

#include "Session.h"

#include "Error.h"
#include "tenon/Runtime/Core/Processor.h"
#include "tenon/Support/DataTypeTable.h"

using namespace tenon;
using namespace tenon::standalone;

/// Negative if the shape is impossible.
static int64_t countBytes(const TenonTensor &tensor) {
  return countTensorBytes(tensor.shape, tensor.rank,
                          findDataType(tensor.dtype)->bytes);
}

TenonStatus Session::checkInputs(const TenonTensor *inputs,
                                 size_t count) const {
  const core::InputSignature &signature = tenon_description.signature;
  Error error(TENON_INVALID_ARGUMENT);
  if (!core::checkInputs(signature, inputs, count, error))
    return error;
  for (size_t i = 0; i < count; ++i)
    if (const TenonTensor &tensor = signature.pick(i, inputs, count);
        memory.contains(&tensor) ||
        (tensor.rank && memory.contains(tensor.shape)) ||
        (memory.contains(tensor.data) && countBytes(tensor)))
      return error << "input '" << signature.inputs[i].name
                   << "' lies in this session's memory; copy it, or let two "
                      "sessions take turns";
  return TENON_OK;
}

TenonStatus Session::run(const TenonTensor *inputs, size_t count,
                         core::Cancellation given) {
  const Description &model = tenon_description;
  outputs = nullptr;
  if (TenonStatus checked = checkInputs(inputs, count))
    return checked;

  status = TENON_OK;
  cancellation = given;
  memory.reset();
  auto *addresses = static_cast<const void **>(
      take((model.signature.inputCount + model.states.count) * sizeof(void *)));
  auto *extents =
      static_cast<int64_t *>(take(model.extentCount * sizeof(int64_t)));
  auto *results =
      static_cast<TenonTensor *>(take(model.outputCount * sizeof(TenonTensor)));
  if (status)
    return status;
  core::flattenInputs(model.signature, inputs, count, addresses, extents);
  Error stateError(TENON_OK);
  status = states.beginRun(model.signature, inputs, count, addresses, extents,
                           stateError);
  if (status)
    return status;

  outputs = results;
  int64_t result = code->main(reinterpret_cast<TenonCall *>(this),
                              code->weights, addresses, extents);
  // The results of skipped kernels may have failed checks since.
  if (cancellation.hasHappened())
    status = Error(TENON_CANCELLED) << core::Cancellation::message();
  if (result && !status)
    status = Error(TENON_RUN_FAILED)
             << "the model stopped with status " << result;
  states.endRun(/*hasSucceeded=*/!status);
  if (status)
    outputs = nullptr;
  return status;
}

void *Session::obtain(int64_t bytes, auto take) {
  // The size may come from a kernel that was skipped.
  if (cancellation.hasHappened())
    return nullptr;
  void *address = bytes < 0 ? nullptr : take();
  if (address || status)
    return address;
  if (bytes < 0)
    status = Error(TENON_RUN_FAILED) << core::negativeSizeMessage;
  else
    status = Error(TENON_OUT_OF_RESOURCES)
             << "there is not enough memory: this run needs at least "
             << fixedBytes + memory.used + memory.lasting << " bytes";
  return nullptr;
}

void *Session::take(int64_t bytes) {
  return obtain(bytes, [&] { return memory.take(bytes); });
}

void *Session::setOutput(int64_t index, const int64_t *shape) {
  const TenonTensorInfo &info = tenon_description.outputs[index];
  size_t shapeBytes = info.rank * sizeof(int64_t);
  auto *kept = static_cast<int64_t *>(take(shapeBytes));
  if (!kept)
    return nullptr;
  __builtin_memcpy(kept, shape, shapeBytes);
  TenonTensor &tensor = outputs[index] = {info.dtype, info.rank, kept};
  void *data = take(countBytes(tensor));
  tensor.data = data;
  return data;
}

void *Session::setState(int64_t index, const int64_t *shape, int64_t kept) {
  // The sizes may come from a kernel that was skipped.
  if (cancellation.hasHappened())
    return nullptr;
  void *data = states.update(index, shape, kept);
  if (!data && !status)
    status = Error(TENON_OUT_OF_RESOURCES) << core::stateMemoryMessage;
  return data;
}

void Session::fail(const char *pattern, int64_t first, int64_t second) {
  if (status)
    return;
  Error error(TENON_RUN_FAILED);
  error.format(pattern, first, second);
  status = error;
}

static Session &getSession(TenonCall *call) {
  return *reinterpret_cast<Session *>(call);
}

// The rest of the table is for older code, and for models that the compiler
// refuses to make a library of.
constinit const TenonHostApi Session::api = {
    .version = TENON_HOST_API_VERSION,
    .findSymbol = core::findHostSymbol,
    .arena = [](TenonCall *call,
                int64_t bytes) { return getSession(call).take(bytes); },
    .allocate = [](TenonCall *call, int64_t slot, int64_t bytes,
                   int64_t kept) -> void * {
      Session &session = getSession(call);
      if (session.cancellation.poll())
        return nullptr;
      return session.obtain(
          bytes, [&] { return session.memory.takeSlot(slot, bytes, kept); });
    },
    .output =
        [](TenonCall *call, int64_t index, const int64_t *shape) {
          return getSession(call).setOutput(index, shape);
        },
    .fail =
        [](TenonCall *call, const char *pattern, int64_t first,
           int64_t second) { getSession(call).fail(pattern, first, second); },
    .draw = [](TenonCall *call) { return getSession(call).random.draw(); },
    .custom = [](TenonCall *call, int64_t kernel,
                 const int64_t *args) -> int32_t {
      Session &session = getSession(call);
      if (session.cancellation.poll())
        return 0;
      session.status = session.customOps.run(kernel, args);
      return session.status == TENON_OK;
    },
    .launchWork =
        [](TenonCall *call, int64_t, TenonKernel kernel, const int64_t *args,
           int64_t tasks, int64_t operations, int64_t bytes) {
          Session &session = getSession(call);
          return session.cancellation.launch(session.pool, kernel, args, tasks,
                                             operations, bytes);
        },
    .state =
        [](TenonCall *call, int64_t index, const int64_t *shape, int64_t kept) {
          return getSession(call).setState(index, shape, kept);
        }};
