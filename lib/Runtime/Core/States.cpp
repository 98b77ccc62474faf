// Keeps a session's states, each with its length axis first in memory.

#include "tenon/Runtime/Core/States.h"

#include "tenon/Support/DataTypeTable.h"

using namespace tenon;
using namespace tenon::core;

/// The axis that is at `position` in memory.
static int32_t getSourceAxis(const StateLayout &layout, int32_t position) {
  if (position > layout.lengthAxis)
    return position;
  return position ? position - 1 : static_cast<int32_t>(layout.lengthAxis);
}

static TenonStatus refuseMemory(const TenonTensorInfo &info, Text &error) {
  error << "there is not enough memory for state '" << info.name << "'";
  return TENON_OUT_OF_RESOURCES;
}

void States::start(const StateSignature &given, State *records,
                   StateAllocator source) {
  signature = given;
  states = records;
  allocator = source;
  for (size_t i = 0; i < signature.count; ++i)
    states[i] = {};
}

void States::stop() {
  for (size_t i = 0; i < signature.count; ++i) {
    allocator.release(allocator.owner, states[i].current.data);
    allocator.release(allocator.owner, states[i].spare.data);
  }
}

/// A buffer that grows at least doubles, so that each row is moved about once.
bool States::reserve(Buffer &buffer, int64_t bytes, size_t kept) {
  if (bytes < 0)
    return false;
  auto wanted = static_cast<size_t>(bytes);
  if (buffer.data && wanted <= buffer.capacity)
    return true;
  if (wanted < 2 * buffer.capacity)
    wanted = 2 * buffer.capacity;
  auto *data = static_cast<char *>(allocator.allocate(allocator.owner, wanted));
  if (!data)
    return false;
  if (kept)
    __builtin_memcpy(data, buffer.data, kept);
  allocator.release(allocator.owner, buffer.data);
  buffer = {data, wanted};
  return true;
}

int64_t States::countBytes(size_t index, const int64_t *shape) const {
  const TenonTensorInfo &info = signature.infos[index];
  return countTensorBytes(shape, info.rank, findDataType(info.dtype)->bytes);
}

TenonTensor States::getTensor(size_t index) const {
  const TenonTensorInfo &info = signature.infos[index];
  return {info.dtype, info.rank, states[index].shape,
          states[index].current.data};
}

/// Gives a state its first value, in the shape that it has been given.
bool States::fill(size_t index) {
  State &state = states[index];
  const auto &[axis, initial, initialBytes] = signature.layouts[index];
  int64_t bytes = countBytes(index, state.shape);
  if (!reserve(state.current, bytes))
    return false;
  if (!initialBytes)
    __builtin_memset(state.current.data, 0, bytes);
  for (size_t at = 0; initialBytes && at < static_cast<size_t>(bytes); ++at)
    state.current.data[at] = initial[at % initialBytes];
  return true;
}

static void setFirstShape(const TenonTensorInfo &info, int64_t *shape) {
  for (int32_t axis = 0; axis < info.rank; ++axis)
    shape[axis] = info.shape[axis] < 0 ? 0 : info.shape[axis];
}

/// Copies between the order in memory and the source model's.
void States::copyRows(size_t index, const int64_t *shape, char *stored,
                      char *source, bool isToStored) {
  int64_t axis = signature.layouts[index].lengthAxis,
          bytes = countBytes(index, shape), outer = 1;
  if (!bytes)
    return;
  int64_t length = axis > 0 ? shape[axis] : 1;
  for (int64_t i = 0; i < axis; ++i)
    outer *= shape[i];
  int64_t run = bytes / (outer * length);
  for (int64_t i = 0; i < outer; ++i)
    for (int64_t row = 0; row < length; ++row, source += run) {
      char *place = stored + (row * outer + i) * run;
      __builtin_memcpy(isToStored ? place : source, isToStored ? source : place,
                       run);
    }
}

bool States::checkIndex(size_t index, Text &error) const {
  if (index >= signature.count)
    error << "there is no state " << index << ", as the model has "
          << signature.count;
  return index < signature.count;
}

TenonStatus States::get(size_t index, const TenonTensor *&tensor, Text &error) {
  tensor = nullptr;
  if (!checkIndex(index, error))
    return TENON_INVALID_ARGUMENT;
  State &state = states[index];
  if (!state.hasValue)
    setFirstShape(signature.infos[index], state.shape);
  if ((!state.hasValue && !fill(index)) ||
      !reserve(state.spare, countBytes(index, state.shape)))
    return refuseMemory(signature.infos[index], error);
  copyRows(index, state.shape, state.current.data, state.spare.data,
           /*isToStored=*/false);
  state.view = getTensor(index);
  state.view.data = state.spare.data;
  tensor = &state.view;
  return TENON_OK;
}

TenonStatus States::set(size_t index, const TenonTensor &tensor, Text &error) {
  if (!checkIndex(index, error) ||
      !checkTensor(tensor, signature.infos[index], "state", error))
    return TENON_INVALID_ARGUMENT;
  State &state = states[index];
  if (!reserve(state.current, countBytes(index, tensor.shape)))
    return refuseMemory(signature.infos[index], error);
  for (int32_t axis = 0; axis < tensor.rank; ++axis)
    state.shape[axis] = tensor.shape[axis];
  copyRows(index, state.shape, state.current.data,
           static_cast<char *>(const_cast<void *>(tensor.data)),
           /*isToStored=*/true);
  state.hasValue = true;
  return TENON_OK;
}

void States::reset() {
  for (size_t i = 0; i < signature.count; ++i)
    states[i].hasValue = false;
}

TenonStatus States::truncate(int64_t length, Text &error) {
  for (size_t i = 0; i < signature.count; ++i) {
    int64_t axis = signature.layouts[i].lengthAxis;
    int64_t own = axis >= 0 && states[i].hasValue ? states[i].shape[axis] : 0;
    if (axis >= 0 && length >= 0 && length <= own)
      continue;
    error << "cannot cut state '" << signature.infos[i].name
          << "' back to a length of " << length;
    if (axis < 0)
      error << ": it does not grow along any axis";
    else
      error << ": it has " << own;
    return TENON_INVALID_ARGUMENT;
  }
  for (size_t i = 0; i < signature.count; ++i)
    states[i].shape[signature.layouts[i].lengthAxis] = length;
  return TENON_OK;
}

TenonStatus States::beginRun(const InputSignature &inputs,
                             const TenonTensor *tensors, size_t count,
                             const void **addresses, int64_t *extents,
                             Text &error) {
  for (size_t i = 0; i < signature.count; ++i)
    if (!states[i].hasValue)
      setFirstShape(signature.infos[i], states[i].shape);
  for (size_t i = 0; i < signature.equalityCount; ++i) {
    auto [own, axis, other, otherAxis] = signature.equalities[i];
    own -= inputs.inputCount;
    bool isInput = other < inputs.inputCount;
    size_t index = isInput ? other : other - inputs.inputCount;
    TenonTensor earlier =
        isInput ? inputs.pick(index, tensors, count) : getTensor(index);
    if (isInput && !states[own].hasValue)
      states[own].shape[axis] = earlier.shape[otherAxis];
    if (states[own].shape[axis] == earlier.shape[otherAxis])
      continue;
    describeExtent(error, getTensor(own), signature.infos[own], "state", axis)
        << ", but ";
    describeExtent(error, earlier,
                   isInput ? inputs.inputs[index] : signature.infos[index],
                   isInput ? "input" : "state", otherAxis)
        << "; reset the session, or set all its states";
    return TENON_INVALID_ARGUMENT;
  }
  for (size_t i = 0; i < signature.count; ++i)
    if (!states[i].hasValue && !fill(i))
      return refuseMemory(signature.infos[i], error);

  for (size_t i = 0; i < inputs.inputCount; ++i)
    extents += inputs.inputs[i].rank;
  for (size_t i = 0; i < signature.count; ++i) {
    addresses[inputs.inputCount + i] = states[i].current.data;
    for (int32_t position = 0; position < signature.infos[i].rank; ++position)
      *extents++ =
          states[i].shape[getSourceAxis(signature.layouts[i], position)];
  }
  return TENON_OK;
}

void *States::update(size_t index, const int64_t *storedShape,
                     int64_t keptBytes) {
  if (index >= signature.count)
    return nullptr;
  State &state = states[index];
  for (int32_t position = 0; position < signature.infos[index].rank; ++position)
    state.nextShape[getSourceAxis(signature.layouts[index], position)] =
        storedShape[position];
  int64_t bytes = countBytes(index, state.nextShape);
  if (keptBytes < 0) {
    if (!reserve(state.spare, bytes))
      return nullptr;
  } else {
    int64_t replaced = countBytes(index, state.shape) - keptBytes;
    if ((replaced && !reserve(state.spare, replaced)) ||
        !reserve(state.current, bytes, keptBytes + replaced))
      return nullptr;
    if (replaced)
      __builtin_memcpy(state.spare.data, state.current.data + keptBytes,
                       replaced);
  }
  state.hasNext = true;
  state.keptBytes = keptBytes;
  return keptBytes < 0 ? state.spare.data : state.current.data;
}

void States::endRun(bool hasSucceeded) {
  for (size_t i = 0; i < signature.count; ++i) {
    State &state = states[i];
    if (!state.hasNext)
      continue;
    state.hasNext = false;
    if (!hasSucceeded) {
      int64_t replaced = countBytes(i, state.shape) - state.keptBytes;
      if (state.keptBytes >= 0 && replaced)
        __builtin_memcpy(state.current.data + state.keptBytes, state.spare.data,
                         replaced);
      continue;
    }
    if (state.keptBytes < 0) {
      Buffer old = state.current;
      state.current = state.spare;
      state.spare = old;
    }
    __builtin_memcpy(state.shape, state.nextShape, sizeof state.shape);
    state.hasValue = true;
  }
}
