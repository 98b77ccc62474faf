// The C interface between the runtime and the driver of an accelerator.
//
// Tenon's OpenCL and CUDA drivers implement it, and a plugin can. Built drivers
// depend on this layout, so the table only grows at the end.
//
// Any thread may call a driver, and several may at once. A model's sessions
// share its device, its modules and the buffer with its weights. Each kernel,
// stream, event and graph belongs to one session, and so to one thread at a
// time. The runtime frees an object only when no work in a stream uses it, and
// before the module or device that it came from. It does not call a driver in a
// process that was forked after the driver was opened.

#ifndef TENON_RUNTIME_DEVICE_H
#define TENON_RUNTIME_DEVICE_H

#include "tenon/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Raised whenever the table grows.
#define TENON_DEVICE_VERSION 3

/// The driver decides what these point to. None is ever null.
typedef struct TenonDevice TenonDevice;
typedef struct TenonDeviceModule TenonDeviceModule;
typedef struct TenonDeviceKernel TenonDeviceKernel;
typedef struct TenonDeviceBuffer TenonDeviceBuffer;
typedef struct TenonDeviceStream TenonDeviceStream;
typedef struct TenonDeviceEvent TenonDeviceEvent;
typedef struct TenonDeviceGraph TenonDeviceGraph;

/// The number `value` if `buffer` is null, and otherwise the tensor that starts
/// `value` bytes into `buffer`. An entry point in OpenCL C takes a tensor as
/// two parameters, the buffer and a `long`. One in PTX takes its address.
typedef struct TenonDeviceArgument {
  TenonDeviceBuffer *buffer;
  int64_t value;
} TenonDeviceArgument;

typedef struct TenonDeviceLaunch {
  TenonDeviceKernel *kernel;
  /// The blocks along each axis, and the threads of each. All are positive.
  int64_t grid[3], block[3];
  const TenonDeviceArgument *arguments;
  size_t argumentCount;
} TenonDeviceLaunch;

/// What the runtime must know of a device. Each field starts as 0. It may grow
/// at the end, with the version.
typedef struct TenonDeviceTraits {
  /// The most bytes in one buffer, and in all. 0 stands for no known limit.
  size_t bufferBytes, memoryBytes;
  /// Nonzero if no stream may use a buffer while another writes to a different
  /// part of it. A session then puts all its work into one stream.
  int32_t needsOneStream;
  /// Nonzero if the device is the host's own processor, or if it flushes
  /// subnormal numbers to zero. Either makes a file's CPU target the better.
  int32_t isHost, flushesSubnormals;
  /// Nonzero if the user has picked this device by a setting of the driver's.
  int32_t isChosen;
} TenonDeviceTraits;

/// A call fails with TENON_OUT_OF_RESOURCES for a lack of memory, with
/// TENON_UNSUPPORTED if there is no device or it cannot run the code, and
/// otherwise with TENON_RUN_FAILED. A failed call creates nothing.
typedef struct TenonDeviceApi {
  /// TENON_DEVICE_VERSION.
  int64_t version;

  /// The message of this thread's latest failed call, valid until its next one.
  const char *(*lastError)(void);

  /// Called once for each model that loads.
  TenonStatus (*open)(TenonDevice **);
  void (*close)(TenonDevice *);
  /// What users call the device. It lives as long as the device.
  const char *(*getName)(TenonDevice *);

  /// `text` is what the back end has serialized: any `size` bytes, with a zero
  /// byte after them, valid during the call. A model has one module for all its
  /// kernels, or one for each partition.
  TenonStatus (*loadModule)(TenonDevice *, const char *text, size_t size,
                            TenonDeviceModule **);
  void (*freeModule)(TenonDevice *, TenonDeviceModule *);
  /// Loading tries each entry, so this can refuse one that passes a limit.
  TenonStatus (*createKernel)(TenonDevice *, TenonDeviceModule *,
                              const char *entry, TenonDeviceKernel **);
  void (*freeKernel)(TenonDevice *, TenonDeviceKernel *);

  /// `bytes` is positive. The memory is 64-byte aligned, with any content.
  TenonStatus (*allocate)(TenonDevice *, size_t bytes, TenonDeviceBuffer **);
  void (*freeBuffer)(TenonDevice *, TenonDeviceBuffer *);

  /// A stream does its work in order. Only events order two streams.
  TenonStatus (*createStream)(TenonDevice *, TenonDeviceStream **);
  void (*freeStream)(TenonDevice *, TenonDeviceStream *);
  TenonStatus (*createEvent)(TenonDevice *, TenonDeviceEvent **);
  void (*freeEvent)(TenonDevice *, TenonDeviceEvent *);

  // These add work to a stream, and may return before it starts. The host
  // memory of a copy stays valid until that copy ends; `bytes` is positive.
  TenonStatus (*upload)(TenonDevice *, TenonDeviceStream *,
                        TenonDeviceBuffer *to, size_t offset, const void *from,
                        size_t bytes);
  TenonStatus (*download)(TenonDevice *, TenonDeviceStream *, void *to,
                          TenonDeviceBuffer *from, size_t offset, size_t bytes);
  TenonStatus (*launch)(TenonDevice *, TenonDeviceStream *,
                        const TenonDeviceLaunch *);
  /// Makes the event stand for all work so far in the stream. Earlier waits for
  /// the event keep their meaning.
  TenonStatus (*record)(TenonDevice *, TenonDeviceStream *, TenonDeviceEvent *);
  /// Later work in the stream starts after that of a recorded event has ended.
  TenonStatus (*wait)(TenonDevice *, TenonDeviceStream *, TenonDeviceEvent *);

  /// Returns when all work in the stream has ended, and reports any that
  /// failed.
  TenonStatus (*finishStream)(TenonDevice *, TenonDeviceStream *);

  // The next four are all set or all null. Between the first two calls, the
  // calling thread makes only `launch`, `record` and `wait` calls, which are
  // kept and not run. Another stream joins the capture by waiting for an event
  // that was recorded in it, and the first stream waits for it before the end.
  TenonStatus (*beginCapture)(TenonDevice *, TenonDeviceStream *);
  /// Also called after a call in the capture has failed.
  TenonStatus (*endCapture)(TenonDevice *, TenonDeviceStream *,
                            TenonDeviceGraph **);
  /// Adds all that was captured to a stream, as one piece of work.
  TenonStatus (*replay)(TenonDevice *, TenonDeviceStream *, TenonDeviceGraph *);
  void (*freeGraph)(TenonDevice *, TenonDeviceGraph *);

  // From version 2 on. Either may be null.
  /// Takes the place of `open` if the caller names a device, counted from 0.
  TenonStatus (*openAt)(int64_t index, TenonDevice **);
  TenonStatus (*getTraits)(TenonDevice *, TenonDeviceTraits *);

  /// From version 3 on. Adds a copy between two different buffers to a stream.
  /// If this is null, the bytes pass through the host's memory.
  TenonStatus (*copy)(TenonDevice *, TenonDeviceStream *, TenonDeviceBuffer *to,
                      size_t toOffset, TenonDeviceBuffer *from,
                      size_t fromOffset, size_t bytes);
} TenonDeviceApi;

#ifdef __cplusplus
}
#endif

#endif // TENON_RUNTIME_DEVICE_H
