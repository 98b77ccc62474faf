// The tensors that a session keeps from one run to the next.

#ifndef TENON_RUNTIME_CORE_STATES_H
#define TENON_RUNTIME_CORE_STATES_H

#include "tenon/Runtime/Core/Inputs.h"
#include "tenon/Support/StateLimits.h"

namespace tenon::core {

inline constexpr char stateMemoryMessage[] =
    "there is not enough memory for the next value of a state";

/// What a TenonTensorInfo does not say of a state.
struct StateLayout {
  /// The axis along which it grows, which comes first in memory, or -1.
  int64_t lengthAxis;
  /// These are repeated to fill its first value. With none, that is zeros.
  const char *initial;
  size_t initialBytes;
};

struct StateSignature {
  const TenonTensorInfo *infos;
  const StateLayout *layouts;
  size_t count;
  /// Each `input` is a state. The states are numbered after the inputs.
  const Equality *equalities;
  size_t equalityCount;
};

/// Where the states' memory comes from.
struct StateAllocator {
  /// Gives memory that is aligned to 64 bytes, or null.
  void *(*allocate)(void *owner, size_t bytes);
  /// Takes null too.
  void (*release)(void *owner, void *address);
  void *owner;
};

/// A run that fails leaves them as they were. A new value goes to a second
/// buffer, and the rows that a run replaces in place are saved there.
class States {
public:
  struct Buffer {
    char *data;
    size_t capacity;
  };
  struct State {
    /// Without a value, it is as after `reset`.
    bool hasValue;
    /// Whether the run that is under way has begun to write its next value.
    bool hasNext;
    /// Negative if the next value is in `spare`.
    int64_t keptBytes;
    int64_t shape[mostStateAxes], nextShape[mostStateAxes];
    Buffer current, spare;
    /// What `get` has given.
    TenonTensor view;
  };

  /// `records` has room for each state.
  void start(const StateSignature &signature, State *records,
             StateAllocator allocator);
  void stop();

  // These follow the functions of Runtime.h.
  TenonStatus get(size_t index, const TenonTensor *&tensor, Text &error);
  TenonStatus set(size_t index, const TenonTensor &tensor, Text &error);
  void reset();
  TenonStatus truncate(int64_t length, Text &error);

  /// Gives the states their first values if need be, and checks them against
  /// the inputs. Then lists them after those, as `flattenInputs` does.
  TenonStatus beginRun(const InputSignature &inputs, const TenonTensor *tensors,
                       size_t count, const void **addresses, int64_t *extents,
                       Text &error);
  /// As `state` of TenonHostApi. Null if there is too little memory.
  void *update(size_t index, const int64_t *storedShape, int64_t keptBytes);
  void endRun(bool hasSucceeded);

  size_t size() const { return signature.count; }
  const State &operator[](size_t index) const { return states[index]; }
  int64_t countBytes(size_t index, const int64_t *shape) const;

private:
  bool reserve(Buffer &buffer, int64_t bytes, size_t kept = 0);
  TenonTensor getTensor(size_t index) const;
  bool fill(size_t index);
  void copyRows(size_t index, const int64_t *shape, char *stored, char *source,
                bool isToStored);
  bool checkIndex(size_t index, Text &error) const;

  StateSignature signature = {};
  State *states = nullptr;
  StateAllocator allocator = {};
};

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_STATES_H
