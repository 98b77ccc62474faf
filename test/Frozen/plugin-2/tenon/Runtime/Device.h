#ifndef TENON_RUNTIME_DEVICE_H
#define TENON_RUNTIME_DEVICE_H
#include "tenon/Runtime.h"
#ifdef __cplusplus
extern "C" {
#endif
#define TENON_DEVICE_VERSION 2
typedef struct TenonDevice TenonDevice;
typedef struct TenonDeviceModule TenonDeviceModule;
typedef struct TenonDeviceKernel TenonDeviceKernel;
typedef struct TenonDeviceBuffer TenonDeviceBuffer;
typedef struct TenonDeviceStream TenonDeviceStream;
typedef struct TenonDeviceEvent TenonDeviceEvent;
typedef struct TenonDeviceGraph TenonDeviceGraph;
typedef struct TenonDeviceArgument {
  TenonDeviceBuffer *buffer;
  int64_t value;
} TenonDeviceArgument;
typedef struct TenonDeviceLaunch {
  TenonDeviceKernel *kernel;
  int64_t grid[3], block[3];
  const TenonDeviceArgument *arguments;
  size_t argumentCount;
} TenonDeviceLaunch;
typedef struct TenonDeviceTraits {
  size_t bufferBytes, memoryBytes;
  int32_t needsOneStream;
  int32_t isHost, flushesSubnormals;
  int32_t isChosen;
} TenonDeviceTraits;
typedef struct TenonDeviceApi {
  int64_t version;
  const char *(*lastError)(void);
  TenonStatus (*open)(TenonDevice **);
  void (*close)(TenonDevice *);
  const char *(*getName)(TenonDevice *);
  TenonStatus (*loadModule)(TenonDevice *, const char *text, size_t size,
                            TenonDeviceModule **);
  void (*freeModule)(TenonDevice *, TenonDeviceModule *);
  TenonStatus (*createKernel)(TenonDevice *, TenonDeviceModule *,
                              const char *entry, TenonDeviceKernel **);
  void (*freeKernel)(TenonDevice *, TenonDeviceKernel *);
  TenonStatus (*allocate)(TenonDevice *, size_t bytes, TenonDeviceBuffer **);
  void (*freeBuffer)(TenonDevice *, TenonDeviceBuffer *);
  TenonStatus (*createStream)(TenonDevice *, TenonDeviceStream **);
  void (*freeStream)(TenonDevice *, TenonDeviceStream *);
  TenonStatus (*createEvent)(TenonDevice *, TenonDeviceEvent **);
  void (*freeEvent)(TenonDevice *, TenonDeviceEvent *);
  TenonStatus (*upload)(TenonDevice *, TenonDeviceStream *,
                        TenonDeviceBuffer *to, size_t offset, const void *from,
                        size_t bytes);
  TenonStatus (*download)(TenonDevice *, TenonDeviceStream *, void *to,
                          TenonDeviceBuffer *from, size_t offset, size_t bytes);
  TenonStatus (*launch)(TenonDevice *, TenonDeviceStream *,
                        const TenonDeviceLaunch *);
  TenonStatus (*record)(TenonDevice *, TenonDeviceStream *, TenonDeviceEvent *);
  TenonStatus (*wait)(TenonDevice *, TenonDeviceStream *, TenonDeviceEvent *);
  TenonStatus (*finishStream)(TenonDevice *, TenonDeviceStream *);
  TenonStatus (*beginCapture)(TenonDevice *, TenonDeviceStream *);
  TenonStatus (*endCapture)(TenonDevice *, TenonDeviceStream *,
                            TenonDeviceGraph **);
  TenonStatus (*replay)(TenonDevice *, TenonDeviceStream *, TenonDeviceGraph *);
  void (*freeGraph)(TenonDevice *, TenonDeviceGraph *);
  TenonStatus (*openAt)(int64_t index, TenonDevice **);
  TenonStatus (*getTraits)(TenonDevice *, TenonDeviceTraits *);
} TenonDeviceApi;
#ifdef __cplusplus
}
#endif
#endif // TENON_RUNTIME_DEVICE_H
