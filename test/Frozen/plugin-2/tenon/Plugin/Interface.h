#ifndef TENON_PLUGIN_INTERFACE_H
#define TENON_PLUGIN_INTERFACE_H
#include "tenon/Runtime/Device.h"
#ifdef __cplusplus
extern "C" {
#endif
#define TENON_PLUGIN_VERSION 2
typedef int64_t TenonValue;
typedef int64_t TenonOp;
typedef int64_t TenonSubgraph;
typedef struct TenonExtent {
  int64_t value;
  int64_t handle;
} TenonExtent;
typedef enum TenonExtentOperation {
  TENON_EXTENT_ADD = 0,
  TENON_EXTENT_SUBTRACT = 1,
  TENON_EXTENT_MULTIPLY = 2,
  TENON_EXTENT_DIVIDE = 3,
  TENON_EXTENT_MIN = 4,
  TENON_EXTENT_MAX = 5
} TenonExtentOperation;
typedef struct TenonString {
  const char *data;
  size_t size;
} TenonString;
typedef enum TenonAttributeKind {
  TENON_ATTRIBUTE_INT = 1,
  TENON_ATTRIBUTE_FLOAT = 2,
  TENON_ATTRIBUTE_STRING = 3,
  TENON_ATTRIBUTE_INTS = 4,
  TENON_ATTRIBUTE_FLOATS = 5,
  TENON_ATTRIBUTE_STRINGS = 6,
  TENON_ATTRIBUTE_TENSOR = 7,
  TENON_ATTRIBUTE_EXTENTS = 8,
  TENON_ATTRIBUTE_TYPE = 9
} TenonAttributeKind;
typedef struct TenonAttribute {
  const char *name;
  int32_t kind;
  size_t count;
  const void *data;
} TenonAttribute;
typedef struct TenonScope {
  const struct TenonCompilerApi *api;
  int32_t failed;
} TenonScope;
typedef enum TenonText {
  TENON_OP_KIND = 0,
  TENON_OP_NAME = 1,
  TENON_OP_TYPE = 2,
  TENON_OP_DOMAIN = 3,
  TENON_VALUE_NAME = 4,
  TENON_EXTENT_TEXT = 5,
  TENON_MODEL_CONTENT = 6,
  TENON_MODEL_PATH = 7,
  TENON_MODEL_WEIGHTS_PATH = 8,
  TENON_SUBGRAPH_NAME = 9
} TenonText;
typedef enum TenonList {
  TENON_INPUTS = 0,
  TENON_OUTPUTS = 1,
  TENON_OPS = 2,
  TENON_KERNELS = 3,
  TENON_PRODUCER = 4,
  TENON_USERS = 5,
  TENON_DEPENDENCIES = 6,
  TENON_SUBGRAPHS = 7,
  TENON_SUBGRAPH_OPS = 8,
  TENON_SUBGRAPH_INPUTS = 9,
  TENON_SUBGRAPH_OUTPUTS = 10,
  TENON_SUBGRAPH_CAPTURES = 11,
  TENON_OUTER_VALUE = 12,
  TENON_PARENT = 13
} TenonList;
typedef enum TenonNumber {
  TENON_INPUT_COUNT = 0,
  TENON_OUTPUT_COUNT = 1,
  TENON_NODE_VERSION = 2,
  TENON_VALUE_TYPE = 3,
  TENON_VALUE_IS_CONSTANT = 4,
  TENON_OP_EXISTS = 5,
  TENON_KERNEL_STREAM = 6,
  TENON_BACKEND_TASK = 7,
  TENON_LAYOUT_PORT = 8
} TenonNumber;
typedef enum TenonBackendTask {
  TENON_CLAIM = 0,
  TENON_JOIN = 1,
  TENON_INPUT_LAYOUT = 2,
  TENON_OUTPUT_LAYOUT = 3,
  TENON_COMPILE = 4
} TenonBackendTask;
typedef struct TenonLayout {
  const int64_t *order;
  size_t rank;
  const int64_t *tiled, *tiles;
  size_t tileCount;
} TenonLayout;
typedef struct TenonDimension {
  int64_t size;
  const char *name;
} TenonDimension;
typedef struct TenonSourceNode {
  const char *name, *domain, *type;
  int64_t version;
  const char *const *inputs;
  size_t inputCount;
  const char *const *outputs;
  size_t outputCount;
  const TenonAttribute *attributes;
  size_t attributeCount;
} TenonSourceNode;
typedef struct TenonCompilerApi {
  void (*fail)(TenonScope *, const char *message);
  void (*warn)(TenonScope *, const char *message);
  TenonString (*getText)(TenonScope *, int32_t which, int64_t handle);
  const int64_t *(*getList)(TenonScope *, int32_t which, int64_t handle,
                            size_t *count);
  int64_t (*getNumber)(TenonScope *, int32_t which, int64_t handle);
  TenonValue (*getInput)(TenonScope *, size_t index);
  const TenonExtent *(*getShape)(TenonScope *, TenonValue, size_t *rank);
  const TenonAttribute *(*getConstant)(TenonScope *, TenonValue);
  const TenonAttribute *(*findAttribute)(TenonScope *, TenonOp,
                                         const char *name);
  const TenonAttribute *(*getAttributes)(TenonScope *, TenonOp, size_t *count);
  TenonExtent (*combineExtents)(TenonScope *, int32_t operation,
                                TenonExtent lhs, TenonExtent rhs);
  const TenonValue *(*create)(TenonScope *, const char *domain,
                              const char *name, const TenonValue *inputs,
                              size_t inputCount,
                              const TenonAttribute *attributes,
                              size_t attributeCount, size_t resultCount);
  TenonValue (*createScalar)(TenonScope *, double value, int32_t dtype);
  TenonValue (*fromExtents)(TenonScope *, const TenonExtent *, size_t count);
  const TenonExtent *(*toExtents)(TenonScope *, TenonValue, size_t *count);
  void (*setOutput)(TenonScope *, size_t index, TenonValue);
  void (*insertBefore)(TenonScope *, TenonOp);
  void (*replace)(TenonScope *, TenonValue from, TenonValue to);
  void (*setInput)(TenonScope *, TenonOp, size_t index, TenonValue);
  void (*setAttribute)(TenonScope *, TenonOp, const TenonAttribute *);
  void (*erase)(TenonScope *, TenonOp);
  void (*inferShapes)(TenonScope *, TenonOp);
  void (*setStream)(TenonScope *, TenonOp kernel, int64_t stream);
  void (*addResult)(TenonScope *, int32_t dtype, const TenonExtent *,
                    size_t rank);
  void (*requireEqual)(TenonScope *, TenonExtent, TenonExtent,
                       const char *message);
  void (*requireAtMost)(TenonScope *, TenonExtent, TenonExtent,
                        const char *message);
  const TenonExtent *(*broadcast)(TenonScope *, const TenonExtent *lhs,
                                  size_t lhsRank, const TenonExtent *rhs,
                                  size_t rhsRank);
  void (*addInput)(TenonScope *, const char *name, int32_t dtype,
                   const TenonDimension *, size_t rank);
  void (*addConstant)(TenonScope *, const TenonAttribute *);
  void (*addNode)(TenonScope *, const TenonSourceNode *);
  void (*addOutput)(TenonScope *, const char *name);
  void (*setDevice)(TenonScope *, TenonOp, const char *device);
  void (*declareTolerance)(TenonScope *, double share);
  TenonValue (*capture)(TenonScope *, TenonSubgraph, TenonValue outer);
  const TenonValue *(*inlineSubgraph)(TenonScope *, const char *name,
                                      const TenonValue *inputs,
                                      size_t inputCount, size_t *outputCount);
  void (*decline)(TenonScope *, const char *reason);
  void (*setLayout)(TenonScope *, const TenonLayout *);
  void (*writeCode)(TenonScope *, TenonString bytes);
} TenonCompilerApi;
typedef struct TenonKernelCall {
  void (*fail)(struct TenonKernelCall *, const char *message);
  int32_t (*parallelFor)(struct TenonKernelCall *, int64_t count,
                         void (*body)(void *data, int64_t begin, int64_t end),
                         void *data);
  size_t threadCount;
  const TenonAttribute *attributes;
  size_t attributeCount;
  const TenonTensor *inputs;
  size_t inputCount;
  const TenonTensor *outputs;
  size_t outputCount;
} TenonKernelCall;
typedef enum TenonExtensionKind {
  TENON_NODE_PARSER = 1,
  TENON_NODE_PARSER_REMOVAL = 2,
  TENON_MODEL_PARSER = 3,
  TENON_GRAPH_PASS = 4,
  TENON_STREAM_PASS = 5,
  TENON_SCHEDULED_PASS = 6,
  TENON_SHAPE_RULE = 7,
  TENON_KERNEL = 8,
  TENON_DEVICE_DRIVER = 9,
  TENON_PASS_OPTION = 10,
  TENON_BACKEND = 11
} TenonExtensionKind;
typedef struct TenonPassOption {
  TenonAttribute fallback;
  int32_t isBool;
  const char *help;
} TenonPassOption;
typedef struct TenonExtension {
  int32_t kind;
  const char *format, *domain, *name, *stage;
  int64_t version;
  void *data;
  void (*release)(void *data);
  void (*run)(void *data, TenonScope *);
  int32_t (*recognize)(void *data, TenonString content);
  void *(*createInstance)(void *data, TenonKernelCall *);
  void (*runInstance)(void *data, void *instance, TenonKernelCall *);
  void (*destroyInstance)(void *data, void *instance);
} TenonExtension;
typedef struct TenonRegistrar {
  void (*add)(struct TenonRegistrar *, const TenonExtension *);
  void (*fail)(struct TenonRegistrar *, const char *message);
} TenonRegistrar;
typedef int32_t (*TenonPluginVersionFunction)(void);
typedef void (*TenonPluginRegisterFunction)(TenonRegistrar *);
#ifdef __cplusplus
}
#endif
#endif // TENON_PLUGIN_INTERFACE_H
