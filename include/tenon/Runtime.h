// The C interface of Tenon's runtime: load a .tenon file and run it.
//
// A model never changes, and any number of threads may share it. A session
// holds the memory and the threads for running a model, and serves one calling
// thread at a time. A .tenon file holds native code: trust it as you would a
// program.

#ifndef TENON_RUNTIME_H
#define TENON_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TenonModel TenonModel;
typedef struct TenonSession TenonSession;

// The header of each standalone library has a copy of this part.
#ifndef TENON_TYPES_H
#define TENON_TYPES_H

typedef enum TenonStatus {
  TENON_OK = 0,
  /// A null pointer, a bad option, or inputs that do not fit the signature.
  TENON_INVALID_ARGUMENT = 1,
  /// The file cannot be read, is not a .tenon file, or is damaged.
  TENON_INVALID_MODEL = 2,
  /// The file is sound, but this machine or this runtime cannot run it.
  TENON_UNSUPPORTED = 3,
  /// The model stopped on its data, such as an index out of range.
  TENON_RUN_FAILED = 4,
  /// The system lacks memory or threads.
  TENON_OUT_OF_RESOURCES = 5,
  /// The caller has cancelled the run.
  TENON_CANCELLED = 6
} TenonStatus;

/// Element types, numbered as in ONNX. A bool is one byte, 0 or 1. An element
/// of 4 or 2 bits takes the low bits of a byte of its own; the others are
/// ignored in an input, and are 0 in a computed output.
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
  TENON_INT2 = 26,
  TENON_FLOAT6E2M3 = 27,
  TENON_FLOAT6E3M2 = 28
} TenonDataType;

/// A dense row-major tensor. It owns nothing.
typedef struct TenonTensor {
  /// A TenonDataType.
  int32_t dtype;
  int32_t rank;
  const int64_t *shape;
  /// Aligned to its element type. May be null if there are no elements.
  const void *data;
} TenonTensor;

/// A sequence, an optional, a map or a tensor of strings is one or more tensors
/// in a row. The last has the value's name.
typedef enum TenonPart {
  /// An ordinary tensor.
  TENON_PART_TENSOR = 0,
  /// A bool scalar: whether the optional value after it is there. If it is not,
  /// that value must still fit the signature, and means nothing.
  TENON_PART_PRESENCE = 1,
  /// An int64 matrix with the extents of one member of a sequence in each row,
  /// padded with -1. The members' elements come next.
  TENON_PART_SHAPES = 2,
  /// One list of the elements of all members, in order.
  TENON_PART_ELEMENTS = 3,
  /// UTF-8 bytes, with one more axis along which each string is padded with 0.
  TENON_PART_STRINGS = 4,
  /// The distinct keys of a map: a list of int64, or if the type is uint8, of
  /// strings in the form above. The values come next.
  TENON_PART_KEYS = 5,
  /// A list with the value of each key, where uint8 again stands for strings. A
  /// matrix of numbers is a sequence of maps, with a row for each.
  TENON_PART_VALUES = 6,
  /// An int64 scalar `NAME:rank`, after all other outputs: the rank that output
  /// NAME has in this run. Its further axes are padding of extent 1.
  TENON_PART_RANK = 7
} TenonPart;

/// An input or output in a model's signature. It may grow at the end.
typedef struct TenonTensorInfo {
  const char *name;
  /// A TenonDataType.
  int32_t dtype;
  int32_t rank;
  /// A dynamic extent is -1.
  const int64_t *shape;
  /// The name of each extent, or "". Extents of one name are usually equal.
  const char *const *symbols;
  /// A TenonPart.
  int32_t part;
} TenonTensorInfo;

#endif // TENON_TYPES_H

/// A kernel of a model. It may grow at the end.
typedef struct TenonKernelInfo {
  const char *name;
  /// The nodes of the source model that it computes.
  size_t nodeCount;
  const char *const *nodes;
  // Each of the rest is "" if the file does not say.
  /// The source node that does its main work, and that node's op type.
  const char *mainNode, *opType;
  /// What generated its code, such as "gemm", and the ops that it computes,
  /// such as "conv add relu".
  const char *emitter, *ops;
} TenonKernelInfo;

/// One run of a kernel. It may grow at the end.
typedef struct TenonLaunchInfo {
  /// The index for tenon_model_kernel.
  size_t kernel;
  /// In seconds: its start, from that of the model's run, and its length.
  double start, seconds;
  /// Two for each multiply-add of its products and convolutions, as the model
  /// states them, and the bytes of its inputs and results. 0 if not known.
  int64_t operations, bytes;
} TenonLaunchInfo;

/// Options grow at the end. Set `size` to the struct's size; zero is the
/// default of every other field, and a null pointer stands for all defaults.
typedef struct TenonLoadOptions {
  size_t size;
  /// If nonzero, the weights are not checked, and those of a mapped file are
  /// not read until the model uses them.
  int64_t skipWeightChecksum;
  /// Libraries with the kernels of custom ops, or with drivers of devices. A
  /// kernel that none of them has is looked for as libtenon_op_<TYPE>.so on
  /// TENON_PLUGIN_PATH, then on LD_LIBRARY_PATH.
  const char *const *plugins;
  size_t pluginCount;
  /// If nonzero, the file is mapped instead of read, so that processes share
  /// its weights. Nothing may write into it while the model or its sessions
  /// live; replacing it by a rename, as the compiler does, is safe.
  int64_t mapFile;
  /// The devices to try, in order and between commas, as in "cuda:1,cpu". Each
  /// is `cpu`, `cuda`, `cuda:N`, `opencl`, `opencl:N`, a plugin's driver, or
  /// `auto`. `auto` is the default, and stands for the file's other targets,
  /// best first.
  const char *device;
} TenonLoadOptions;

typedef struct TenonSessionOptions {
  size_t size;
  /// The threads of a run, counting the caller: at most TENON_MAX_THREADS. The
  /// default is one for each CPU that the process may use.
  int64_t threads;
  /// If nonzero, each kernel is timed.
  int64_t profile;
} TenonSessionOptions;

#define TENON_MAX_THREADS 1024

/// The runtime's version, such as "0.1.0".
const char *tenon_version(void);

/// The message of this thread's latest failed call, valid until its next one.
const char *tenon_last_error(void);

/// Reads a file. The model does not depend on it afterwards.
TenonStatus tenon_model_load_file(const char *path,
                                  const TenonLoadOptions *options,
                                  TenonModel **model);

/// Loads the bytes of a file, which must stay as they are until the model and
/// its sessions are freed. Weights are used in place if `bytes` is 64-byte
/// aligned, and are copied otherwise.
TenonStatus tenon_model_load_memory(const void *bytes, size_t size,
                                    const TenonLoadOptions *options,
                                    TenonModel **model);

/// Frees the handle, which may be null. The model's sessions keep working.
void tenon_model_free(TenonModel *model);

/// The model owns what these return. An index out of range gives null.
const char *tenon_model_target(const TenonModel *model);
/// The name of the accelerator that the model runs on, or "" for none.
const char *tenon_model_device(const TenonModel *model);
/// Why each better target in the file cannot run here, or "" if there is none.
const char *tenon_model_fallback(const TenonModel *model);
size_t tenon_model_input_count(const TenonModel *model);
size_t tenon_model_output_count(const TenonModel *model);
size_t tenon_model_kernel_count(const TenonModel *model);
const TenonTensorInfo *tenon_model_input(const TenonModel *model, size_t index);
const TenonTensorInfo *tenon_model_output(const TenonModel *model,
                                          size_t index);
const TenonKernelInfo *tenon_model_kernel(const TenonModel *model,
                                          size_t index);

/// The inputs that have a default, which a run may override: ONNX's overridable
/// initializers. The functions above neither count nor list them.
size_t tenon_model_overridable_count(const TenonModel *model);
const TenonTensorInfo *tenon_model_overridable(const TenonModel *model,
                                               size_t index);

/// The tensors that each session keeps from one run to the next, such as a KV
/// cache. They are neither inputs nor outputs.
size_t tenon_model_state_count(const TenonModel *model);
const TenonTensorInfo *tenon_model_state(const TenonModel *model, size_t index);

TenonStatus tenon_session_create(const TenonModel *model,
                                 const TenonSessionOptions *options,
                                 TenonSession **session);

/// Frees the session, which may be null, and its outputs.
void tenon_session_free(TenonSession *session);

/// The number of threads in a run, counting the caller.
size_t tenon_session_threads(const TenonSession *session);

/// Runs the model on its inputs, in the signature's order. An output of the
/// previous run may be passed as an input. The overridable ones may follow, in
/// their order; one that is past `count`, or whose dtype is 0, has its default.
TenonStatus tenon_session_run(TenonSession *session, const TenonTensor *inputs,
                              size_t count);

/// As tenon_session_run, but ends with TENON_CANCELLED once `isCancelled(data)`
/// returns nonzero. The calling thread asks before each kernel, within long
/// ones and in each pass of a loop, so the function should be as cheap as the
/// load of an atomic flag. It may be null, and must not use the session.
TenonStatus tenon_session_run_cancellable(TenonSession *session,
                                          const TenonTensor *inputs,
                                          size_t count,
                                          int (*isCancelled)(void *data),
                                          void *data);

/// An output of the latest run, valid until the next. Null if that run failed,
/// or if the index is out of range.
const TenonTensor *tenon_session_output(const TenonSession *session,
                                        size_t index);

/// Gives a copy of a state, which is valid until the next run or the next call
/// for that state. It may not be an input of this session's run. A run that
/// fails or is cancelled leaves every state as it was.
TenonStatus tenon_session_get_state(TenonSession *session, size_t index,
                                    const TenonTensor **state);

/// Copies a tensor into a state.
TenonStatus tenon_session_set_state(TenonSession *session, size_t index,
                                    const TenonTensor *state);

/// Makes every state as it was in the new session.
void tenon_session_reset(TenonSession *session);

/// Cuts every state back to its first `length` positions on the axis along
/// which it grows. If one is shorter, or has no such axis, this fails and
/// changes none.
TenonStatus tenon_session_truncate(TenonSession *session, int64_t length);

/// The seconds that the latest run spent in a kernel, if the session profiles.
double tenon_session_kernel_seconds(const TenonSession *session, size_t index);

/// The launches of the latest run in order, if the session profiles, and null
/// after the last. They are valid until the next run.
const TenonLaunchInfo *tenon_session_launch(const TenonSession *session,
                                            size_t index);

#ifdef __cplusplus
}
#endif

#endif // TENON_RUNTIME_H
