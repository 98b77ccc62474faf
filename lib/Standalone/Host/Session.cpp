// Checks the inputs, calls the model's code, and serves the calls that it
// makes.

#include "Session.h"

#include "../../Runtime/Processor.h"
#include "Error.h"

using namespace tenon::standalone;

/// Negative if an extent is, or if the product of the nonzero ones overflows.
static int64_t countBytes(const TenonTensor &tensor, int64_t bytes) {
  bool isEmpty = false;
  for (int32_t i = 0; i < tensor.rank; ++i) {
    int64_t extent = tensor.shape[i];
    isEmpty |= extent == 0;
    if (extent < 0 || (extent && __builtin_mul_overflow(bytes, extent, &bytes)))
      return -1;
  }
  return isEmpty ? 0 : bytes;
}

TenonStatus Session::checkInput(const TenonTensor *inputs, size_t index) const {
  const TenonTensor &tensor = inputs[index];
  const Port &port = tenon_description.inputs[index];
  auto refuse = [&] {
    return Error(TENON_INVALID_ARGUMENT) << "input '" << port.info.name << "' ";
  };
  if (tensor.dtype != port.info.dtype)
    return refuse() << "has type number " << int64_t{tensor.dtype}
                    << ", but the model expects " << port.typeText;
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape))
    return refuse() << "has a negative rank or a null shape";
  bool fits = tensor.rank == port.info.rank;
  for (int32_t i = 0; fits && i < tensor.rank; ++i)
    fits = tensor.shape[i] >= 0 &&
           (port.info.shape[i] < 0 || tensor.shape[i] == port.info.shape[i]);
  if (!fits)
    return refuse() << "has shape " << tensor << ", but the model expects "
                    << port.shapeText;
  for (int32_t i = 0; i < tensor.rank; ++i)
    if (auto [input, axis] = port.firstUses[i];
        tensor.shape[i] != inputs[input].shape[axis])
      return refuse() << "has " << port.info.symbols[i] << " = "
                      << tensor.shape[i] << ", but input '"
                      << tenon_description.inputs[input].info.name << "' has "
                      << inputs[input].shape[axis];

  int64_t bytes = countBytes(tensor, port.elementBytes);
  if (bytes < 0)
    return refuse() << "has shape " << tensor << ", which is too large";
  if (bytes && !tensor.data)
    return refuse() << "has a null pointer for its data";
  if (bytes && reinterpret_cast<uintptr_t>(tensor.data) % port.elementBytes)
    return refuse() << "is not aligned to " << port.elementBytes << " bytes";
  if (memory.contains(&tensor) ||
      (tensor.rank && memory.contains(tensor.shape)) ||
      (bytes && memory.contains(tensor.data)))
    return refuse() << "lies in this session's memory; copy it, or let two "
                       "sessions take turns";
  return TENON_OK;
}

TenonStatus Session::run(const TenonTensor *inputs, size_t count,
                         runtime::Cancellation given) {
  const Description &model = tenon_description;
  outputs = nullptr;
  if (count != model.inputCount)
    return Error(TENON_INVALID_ARGUMENT)
           << "the model takes " << model.inputCount
           << (model.inputCount == 1 ? " input" : " inputs") << ", but got "
           << count;
  for (size_t i = 0; i < count; ++i)
    if (TenonStatus checked = checkInput(inputs, i))
      return checked;

  status = TENON_OK;
  cancellation = given;
  memory.reset();
  auto *addresses = static_cast<const void **>(take(count * sizeof(void *)));
  auto *extents =
      static_cast<int64_t *>(take(model.extentCount * sizeof(int64_t)));
  auto *results =
      static_cast<TenonTensor *>(take(model.outputCount * sizeof(TenonTensor)));
  if (status)
    return status;
  for (size_t i = 0, next = 0; i < count; ++i) {
    addresses[i] = inputs[i].data;
    for (int32_t axis = 0; axis < inputs[i].rank; ++axis)
      extents[next++] = inputs[i].shape[axis];
  }

  outputs = results;
  int64_t result = code->main(reinterpret_cast<TenonCall *>(this),
                              code->weights, addresses, extents);
  // The results of skipped kernels may have failed checks since.
  if (cancellation.hasHappened())
    status = Error(TENON_CANCELLED) << runtime::Cancellation::message();
  if (result && !status)
    status = Error(TENON_RUN_FAILED)
             << "the model stopped with status " << result;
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
    status = Error(TENON_RUN_FAILED) << "these inputs give a tensor a negative "
                                        "size, or one that is too large";
  else
    status = Error(TENON_OUT_OF_RESOURCES)
             << "there is not enough memory: this run needs at least "
             << fixedBytes + memory.used << " bytes";
  return nullptr;
}

void *Session::take(int64_t bytes) {
  return obtain(bytes, [&] { return memory.take(bytes); });
}

void *Session::setOutput(int64_t index, const int64_t *shape) {
  const Port &port = tenon_description.outputs[index];
  size_t shapeBytes = port.info.rank * sizeof(int64_t);
  auto *kept = static_cast<int64_t *>(take(shapeBytes));
  if (!kept)
    return nullptr;
  __builtin_memcpy(kept, shape, shapeBytes);
  TenonTensor &tensor =
      outputs[index] = {port.info.dtype, port.info.rank, kept};
  void *data = take(countBytes(tensor, port.elementBytes));
  tensor.data = data;
  return data;
}

void Session::fail(const char *pattern, int64_t first, int64_t second) {
  if (status)
    return;
  Error error(TENON_RUN_FAILED);
  for (const char *at = pattern; *at; ++at) {
    if (at[0] == '{' && (at[1] == '0' || at[1] == '1') && at[2] == '}') {
      error << (at[1] == '0' ? first : second);
      at += 2;
    } else {
      error << *at;
      at += at[0] == '{' && at[1] == '{';
    }
  }
  status = error;
}

/// SplitMix64, started from the time and the session's address.
int64_t Session::draw() {
  if (!seed) {
    uint64_t now[2] = {};
    syscall(getClockCall, 0L, now);
    seed = (now[0] << 30 | now[1]) ^ reinterpret_cast<uintptr_t>(this);
  }
  uint64_t bits = seed += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<int64_t>((bits ^ bits >> 31) >> 2);
}

static Session &getSession(TenonCall *call) {
  return *reinterpret_cast<Session *>(call);
}

// The rest of the table is for older code, and for models that the compiler
// refuses to make a library of.
constinit const TenonHostApi Session::api = {
    .version = TENON_HOST_API_VERSION,
    .findSymbol = runtime::findHostSymbol,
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
    .draw = [](TenonCall *call) { return getSession(call).draw(); },
    .launchWork =
        [](TenonCall *call, int64_t, TenonKernel kernel, const int64_t *args,
           int64_t tasks, int64_t operations, int64_t bytes) {
          Session &session = getSession(call);
          return session.cancellation.launch(session.workers, kernel, args,
                                             tasks, operations, bytes);
        }};
