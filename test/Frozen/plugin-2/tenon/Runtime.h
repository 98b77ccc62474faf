#ifndef TENON_RUNTIME_H
#define TENON_RUNTIME_H
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
typedef struct TenonModel TenonModel;
typedef struct TenonSession TenonSession;
#ifndef TENON_TYPES_H
#define TENON_TYPES_H
typedef enum TenonStatus {
  TENON_OK = 0,
  TENON_INVALID_ARGUMENT = 1,
  TENON_INVALID_MODEL = 2,
  TENON_UNSUPPORTED = 3,
  TENON_RUN_FAILED = 4,
  TENON_OUT_OF_RESOURCES = 5,
  TENON_CANCELLED = 6
} TenonStatus;
typedef enum TenonDataType {
  TENON_FLOAT32 = 1,
  TENON_UINT8 = 2,
  TENON_INT8 = 3,
  TENON_UINT16 = 4,
  TENON_INT16 = 5,
  TENON_INT32 = 6,
  TENON_INT64 = 7,
  TENON_BOOL = 9,
  TENON_FLOAT16 = 10,
  TENON_FLOAT64 = 11,
  TENON_UINT32 = 12,
  TENON_UINT64 = 13,
  TENON_BFLOAT16 = 16,
  TENON_FLOAT8E4M3FN = 17,
  TENON_FLOAT8E4M3FNUZ = 18,
  TENON_FLOAT8E5M2 = 19,
  TENON_FLOAT8E5M2FNUZ = 20,
  TENON_UINT4 = 21,
  TENON_INT4 = 22,
  TENON_FLOAT4E2M1 = 23,
  TENON_FLOAT8E8M0 = 24,
  TENON_UINT2 = 25,
  TENON_INT2 = 26
} TenonDataType;
typedef struct TenonTensor {
  int32_t dtype;
  int32_t rank;
  const int64_t *shape;
  const void *data;
} TenonTensor;
typedef enum TenonPart {
  TENON_PART_TENSOR = 0,
  TENON_PART_PRESENCE = 1,
  TENON_PART_SHAPES = 2,
  TENON_PART_ELEMENTS = 3,
  TENON_PART_STRINGS = 4
} TenonPart;
typedef struct TenonTensorInfo {
  const char *name;
  int32_t dtype;
  int32_t rank;
  const int64_t *shape;
  const char *const *symbols;
  int32_t part;
} TenonTensorInfo;
#endif // TENON_TYPES_H
typedef struct TenonKernelInfo {
  const char *name;
  size_t nodeCount;
  const char *const *nodes;
} TenonKernelInfo;
typedef struct TenonLaunchInfo {
  size_t kernel;
  double start, seconds;
  int64_t operations, bytes;
} TenonLaunchInfo;
typedef struct TenonLoadOptions {
  size_t size;
  int64_t skipWeightChecksum;
  const char *const *plugins;
  size_t pluginCount;
  int64_t mapFile;
  const char *device;
} TenonLoadOptions;
typedef struct TenonSessionOptions {
  size_t size;
  int64_t threads;
  int64_t profile;
} TenonSessionOptions;
#define TENON_MAX_THREADS 1024
const char *tenon_version(void);
const char *tenon_last_error(void);
TenonStatus tenon_model_load_file(const char *path,
                                  const TenonLoadOptions *options,
                                  TenonModel **model);
TenonStatus tenon_model_load_memory(const void *bytes, size_t size,
                                    const TenonLoadOptions *options,
                                    TenonModel **model);
void tenon_model_free(TenonModel *model);
const char *tenon_model_target(const TenonModel *model);
const char *tenon_model_device(const TenonModel *model);
const char *tenon_model_fallback(const TenonModel *model);
size_t tenon_model_input_count(const TenonModel *model);
size_t tenon_model_output_count(const TenonModel *model);
size_t tenon_model_kernel_count(const TenonModel *model);
const TenonTensorInfo *tenon_model_input(const TenonModel *model, size_t index);
const TenonTensorInfo *tenon_model_output(const TenonModel *model,
                                          size_t index);
const TenonKernelInfo *tenon_model_kernel(const TenonModel *model,
                                          size_t index);
TenonStatus tenon_session_create(const TenonModel *model,
                                 const TenonSessionOptions *options,
                                 TenonSession **session);
void tenon_session_free(TenonSession *session);
size_t tenon_session_threads(const TenonSession *session);
TenonStatus tenon_session_run(TenonSession *session, const TenonTensor *inputs,
                              size_t count);
TenonStatus tenon_session_run_cancellable(TenonSession *session,
                                          const TenonTensor *inputs,
                                          size_t count,
                                          int (*isCancelled)(void *data),
                                          void *data);
const TenonTensor *tenon_session_output(const TenonSession *session,
                                        size_t index);
double tenon_session_kernel_seconds(const TenonSession *session, size_t index);
const TenonLaunchInfo *tenon_session_launch(const TenonSession *session,
                                            size_t index);
#ifdef __cplusplus
}
#endif
#endif // TENON_RUNTIME_H
