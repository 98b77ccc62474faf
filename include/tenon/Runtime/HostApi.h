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
#define TENON_HOST_API_VERSION 1

/// One run of a model. Opaque to generated code.
typedef struct TenonCall TenonCall;

/// Runs tasks [begin, end) of a kernel. `args` holds its buffer addresses and
/// extents. `scratch` is the running thread's own memory: the executable's
/// `scratch_bytes`, 64-byte aligned and of any content. Returns 0, or the
/// positive number of the check that failed.
typedef int32_t (*TenonKernel)(const int64_t *args, int64_t begin, int64_t end,
                               void *scratch);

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
  /// the next call for that slot, so a loop uses the same memory again.
  void *(*allocate)(TenonCall *call, int64_t slot, int64_t bytes, int64_t kept);

  /// Sets the shape of output `index` and returns its storage. The signature
  /// gives its rank and element type.
  void *(*output)(TenonCall *call, int64_t index, const int64_t *shape);

  /// Runs tasks [0, tasks) of the plan's kernel `index` on the thread pool and
  /// waits for them. Returns 0, or a nonzero status that a task returned.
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
} TenonHostApi;

/// `tenon_init`: called once after loading, with a table that outlives the
/// code. Returns 0, or nonzero if the table is too old or lacks a symbol.
typedef int32_t (*TenonInitFunction)(const TenonHostApi *api);

/// `tenon_main`: runs the model. `weights` is 64-byte aligned. `inputs` holds
/// the address of each input, aligned to its element, and `extents` holds all
/// their shapes one after another, already checked against the signature.
/// Returns 0, or nonzero after an error was recorded.
typedef int32_t (*TenonMainFunction)(TenonCall *call, const void *weights,
                                     const void *const *inputs,
                                     const int64_t *extents);

#ifdef __cplusplus
}
#endif

#endif // TENON_RUNTIME_HOSTAPI_H
