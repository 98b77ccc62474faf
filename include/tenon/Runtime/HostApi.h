// The contract between generated code and the runtime.
//
// A compiled model is a shared object with no imports. It exports the two
// functions at the end of this file and reaches everything else through a
// TenonHostApi. Stored models depend on this layout, so the table only grows at
// the end.

#ifndef TENON_RUNTIME_HOSTAPI_H
#define TENON_RUNTIME_HOSTAPI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Raised whenever the table grows.
#define TENON_HOST_API_VERSION 3

/// One run of a model. Opaque to generated code.
typedef struct TenonCall TenonCall;

/// Runs tasks [begin, end) of a kernel. `args` holds its buffer addresses and
/// extents. `scratch` is the running thread's own memory: the executable's
/// `scratch_bytes`, 64-byte aligned and of any content. Returns 0, or the
/// positive number of the check that failed.
typedef int32_t (*TenonKernel)(const int64_t *args, int64_t begin, int64_t end,
                               void *scratch);

/// Generated code knows the buffers of a device by number.
enum {
  /// For an argument that is a number.
  TENON_NO_BUFFER = -1,
  TENON_WEIGHTS_BUFFER = 0,
  /// An int32 for each kernel of the plan: 0, or the number of a failed check.
  TENON_STATUS_BUFFER = 1,
  TENON_FIRST_FREE_BUFFER = 2
};

#define TENON_ALL_STREAMS (-1)
#define TENON_NEW_STATE (-1)

/// Memory from the table is 64-byte aligned, and not null even for 0 bytes. On
/// a negative size, an overflow or a lack of memory the runtime records an
/// error and returns null.
typedef struct TenonHostApi {
  int64_t version;

  /// Returns the named function of libm or libc, or null if it is not offered.
  void *(*findSymbol)(const char *name);

  /// Returns the arena, with at least `bytes` bytes of any content. Called at
  /// most once per run.
  void *(*arena)(TenonCall *call, int64_t bytes);

  /// Returns buffer number `slot` with at least `bytes` bytes, for sizes that
  /// depend on data. Its first `kept` bytes are as they were. It lives until
  /// the next call for that slot, so a loop uses the same memory again. It
  /// fails once the run is cancelled, which ends any loop, as each pass takes
  /// a slot for its condition.
  void *(*allocate)(TenonCall *call, int64_t slot, int64_t bytes, int64_t kept);

  /// Sets the shape of output `index` and returns its storage. The signature
  /// gives its rank and element type.
  void *(*output)(TenonCall *call, int64_t index, const int64_t *shape);

  /// Runs tasks [0, tasks) of the plan's kernel `index` on the thread pool and
  /// waits for them. Returns 0, or a nonzero status that a task returned. Once
  /// the run is cancelled, it runs nothing and returns 0.
  int32_t (*launch)(TenonCall *call, int64_t index, TenonKernel kernel,
                    const int64_t *args, int64_t tasks);

  /// Records the error of this run. "{0}" and "{1}" in `message` stand for
  /// `first` and `second`; "{{" stands for "{".
  void (*fail)(TenonCall *call, const char *message, int64_t first,
               int64_t second);

  /// Returns a random number in [0, 2^62), from a generator of the session.
  int64_t (*draw)(TenonCall *call);

  /// Runs the plan's kernel `index`, which the file describes as a custom op.
  /// For each input and then each output, `args` holds its address and then its
  /// extents. Returns 1, or 0 after an error was recorded.
  int32_t (*custom)(TenonCall *call, int64_t index, const int64_t *args);

  /// Tells a profile how much the latest launch computed and moved.
  void (*count)(TenonCall *call, int64_t operations, int64_t bytes);

  // The rest is for an executable with a device. The file gives the stream of
  // the plan's kernel `index`. Each returns 1, or 0 after an error was
  // recorded.

  /// Gives a buffer at least `bytes` bytes, of any content.
  int32_t (*reserve)(TenonCall *call, int64_t buffer, int64_t bytes);

  /// Adds a kernel to its stream, unless its grid is empty. `args` holds
  /// `count` numbers: three for the grid, three for a block, and then a buffer
  /// and a value for each TenonDeviceArgument.
  int32_t (*enqueue)(TenonCall *call, int64_t index, const int64_t *args,
                     int64_t count);

  /// Adds a copy to its stream. `from` must stay as it is until that has ended.
  int32_t (*upload)(TenonCall *call, int64_t index, int64_t buffer,
                    int64_t offset, const void *from, int64_t bytes);

  /// Adds a copy to its stream, and waits for the stream.
  int32_t (*download)(TenonCall *call, int64_t index, int64_t buffer,
                      int64_t offset, void *to, int64_t bytes);

  /// Marks the end of a kernel or an upload that has just been added.
  int32_t (*record)(TenonCall *call, int64_t index);

  /// Later work in `stream` starts after the mark of kernel `index`.
  int32_t (*wait)(TenonCall *call, int64_t stream, int64_t index);

  /// Waits for the work of one stream, or of TENON_ALL_STREAMS.
  int32_t (*finish)(TenonCall *call, int64_t stream);

  // Since version 2.

  /// `launch` and then `count`. Knowing the work beforehand lets the runtime
  /// cut a long kernel into slices, between which the run can be cancelled.
  int32_t (*launchWork)(TenonCall *call, int64_t index, TenonKernel kernel,
                        const int64_t *args, int64_t tasks, int64_t operations,
                        int64_t bytes);

  // Since version 3.

  /// Sets the shape of the next value of state `index`, with its length axis
  /// first, and returns its storage. If `kept` is TENON_NEW_STATE, that is
  /// apart from the last value. Otherwise it starts with that many bytes of the
  /// last value, whose address is then no longer valid. Called once per run.
  void *(*state)(TenonCall *call, int64_t index, const int64_t *shape,
                 int64_t kept);

  // These are for an executable with a device. Each returns 1, or 0 after an
  // error was recorded.

  /// Waits for all streams, and copies between two buffers of the device.
  int32_t (*copy)(TenonCall *call, int64_t to, int64_t toOffset, int64_t from,
                  int64_t fromOffset, int64_t bytes);

  /// Brings state `index` into the device's buffer TENON_FIRST_FREE_BUFFER +
  /// `index`, unless it has stayed there since the last run.
  int32_t (*loadState)(TenonCall *call, int64_t index);

  /// As `state`, for one that has been loaded. What follows its `kept` bytes is
  /// copied from a place on the device: at once, or for TENON_NEW_STATE when
  /// the run has succeeded.
  int32_t (*keepState)(TenonCall *call, int64_t index, const int64_t *shape,
                       int64_t kept, int64_t buffer, int64_t offset);
} TenonHostApi;

/// `tenon_init`: called once after loading, with a table that outlives the
/// code. Returns 0, or nonzero if the table is too old or lacks a symbol.
typedef int32_t (*TenonInitFunction)(const TenonHostApi *api);

/// `tenon_main`: runs the model. `weights` is 64-byte aligned. `inputs` holds
/// the address of each input, aligned to its element, and `extents` holds all
/// their shapes one after another, already checked against the signature. The
/// states follow the inputs in both, each with its length axis first.
/// Returns 0, or nonzero after an error was recorded.
typedef int32_t (*TenonMainFunction)(TenonCall *call, const void *weights,
                                     const void *const *inputs,
                                     const int64_t *extents);

#ifdef __cplusplus
}
#endif

#endif // TENON_RUNTIME_HOSTAPI_H
