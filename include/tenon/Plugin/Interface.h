// The C interface between Tenon and a plugin. tenon/Plugin.h wraps it for C++.
//
// A plugin links to nothing of Tenon's. It exports the two functions at the end
// of this file and reaches everything else through tables. Built plugins depend
// on this layout: enums and the tables grow only at the end, and the other
// structs do not change.
//
// No function returns a status. A failure, whether the plugin's or that of a
// call it makes, sets `failed` in the scope. Later calls then do nothing and
// return 0, and the callback counts as failed. What Tenon hands out lives until
// the callback returns, and Tenon copies what it is given.

#ifndef TENON_PLUGIN_INTERFACE_H
#define TENON_PLUGIN_INTERFACE_H

#include "tenon/Runtime/Device.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Raised whenever the interface grows. Tenon loads a plugin that was built for
/// its own version or an earlier one.
#define TENON_PLUGIN_VERSION 2

/// Handles count from 1, and 0 stands for none. Within one callback, equal
/// handles mean the same value, op or subgraph.
typedef int64_t TenonValue;
typedef int64_t TenonOp;
/// The body of a branch or a loop.
typedef int64_t TenonSubgraph;

/// The number `value` if `handle` is 0, and otherwise a symbolic expression.
typedef struct TenonExtent {
  int64_t value;
  int64_t handle;
} TenonExtent;

typedef enum TenonExtentOperation {
  TENON_EXTENT_ADD = 0,
  TENON_EXTENT_SUBTRACT = 1,
  TENON_EXTENT_MULTIPLY = 2,
  /// Rounds down. The divisor must be positive.
  TENON_EXTENT_DIVIDE = 3,
  TENON_EXTENT_MIN = 4,
  TENON_EXTENT_MAX = 5
} TenonExtentOperation;

/// Bytes of any value, with no terminator.
typedef struct TenonString {
  const char *data;
  size_t size;
} TenonString;

/// Each says what an attribute's `data` points to.
typedef enum TenonAttributeKind {
  /// One int64_t.
  TENON_ATTRIBUTE_INT = 1,
  /// One double.
  TENON_ATTRIBUTE_FLOAT = 2,
  /// One TenonString.
  TENON_ATTRIBUTE_STRING = 3,
  /// `count` of each of the above.
  TENON_ATTRIBUTE_INTS = 4,
  TENON_ATTRIBUTE_FLOATS = 5,
  TENON_ATTRIBUTE_STRINGS = 6,
  /// One TenonTensor.
  TENON_ATTRIBUTE_TENSOR = 7,
  /// `count` TenonExtents.
  TENON_ATTRIBUTE_EXTENTS = 8,
  /// One int64_t, which holds a TenonDataType.
  TENON_ATTRIBUTE_TYPE = 9
} TenonAttributeKind;

typedef struct TenonAttribute {
  const char *name;
  /// A TenonAttributeKind.
  int32_t kind;
  size_t count;
  const void *data;
} TenonAttribute;

//===----------------------------------------------------------------------===//
// In the compiler
//===----------------------------------------------------------------------===//

/// One call of a parser, a shape rule or a pass.
typedef struct TenonScope {
  const struct TenonCompilerApi *api;
  int32_t failed;
} TenonScope;

/// The texts that `getText` gives for a handle.
typedef enum TenonText {
  /// Of an op: "add" for nn.add, and the full name for another dialect's op.
  TENON_OP_KIND = 0,
  /// Of an op or the subject: the name of its node in the source model.
  TENON_OP_NAME = 1,
  /// Of a custom op or the subject; for other ops, the source node's type.
  TENON_OP_TYPE = 2,
  /// Of a custom op or the subject.
  TENON_OP_DOMAIN = 3,
  /// Of a value: the source model's name for it.
  TENON_VALUE_NAME = 4,
  /// Of an extent's handle: its expression.
  TENON_EXTENT_TEXT = 5,
  /// In a model parser, with no handle.
  TENON_MODEL_CONTENT = 6,
  TENON_MODEL_PATH = 7,
  TENON_MODEL_WEIGHTS_PATH = 8,
  /// Of a subgraph: "then_branch", "else_branch" or "body".
  TENON_SUBGRAPH_NAME = 9
} TenonText;

/// The lists of handles that `getList` gives for a handle.
typedef enum TenonList {
  /// Of an op. For handle 0, those of the subject, or in a pass the model's.
  TENON_INPUTS = 0,
  TENON_OUTPUTS = 1,
  /// In a pass, with no handle: all ops in order, or all kernels.
  TENON_OPS = 2,
  TENON_KERNELS = 3,
  /// Of a value: the op that makes it, if any, and those that read it.
  TENON_PRODUCER = 4,
  TENON_USERS = 5,
  /// Of a kernel: those whose results it reads.
  TENON_DEPENDENCIES = 6,
  /// Of an op: the subgraphs that it runs.
  TENON_SUBGRAPHS = 7,
  /// Of a subgraph: its own ops, without those of the subgraphs that they run.
  TENON_SUBGRAPH_OPS = 8,
  /// Of a subgraph. A branch has no inputs. A loop's body takes the iteration's
  /// number and the carried values. It gives the next condition, the next
  /// carried values and the values to stack.
  TENON_SUBGRAPH_INPUTS = 9,
  TENON_SUBGRAPH_OUTPUTS = 10,
  /// Of a subgraph: its values that stand for those of the graph around it.
  TENON_SUBGRAPH_CAPTURES = 11,
  /// Of a value: the one that it stands for, if it is such a capture.
  TENON_OUTER_VALUE = 12,
  /// Of an op: the branch or loop whose subgraph it is in, if any.
  TENON_PARENT = 13
} TenonList;

/// The numbers that `getNumber` gives for a handle.
typedef enum TenonNumber {
  /// Of the subject.
  TENON_INPUT_COUNT = 0,
  TENON_OUTPUT_COUNT = 1,
  /// In a node parser: the version of the node's domain in this model.
  TENON_NODE_VERSION = 2,
  /// Of a value: a TenonDataType, and whether it is a constant.
  TENON_VALUE_TYPE = 3,
  TENON_VALUE_IS_CONSTANT = 4,
  /// Of an op: 0 once it is erased.
  TENON_OP_EXISTS = 5,
  /// Of a kernel.
  TENON_KERNEL_STREAM = 6
} TenonNumber;

/// One extent of a model's input: a size, or -1 and an optional name.
typedef struct TenonDimension {
  int64_t size;
  const char *name;
} TenonDimension;

/// A node that a model parser found. An empty name is one that is left out.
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

/// The subject is the node of a node parser, or the op of a shape rule. The op
/// handle 0 stands for it. In a pass, the attributes of handle 0 are the pass's
/// options.
typedef struct TenonCompilerApi {
  void (*fail)(TenonScope *, const char *message);
  void (*warn)(TenonScope *, const char *message);

  // Reading, in any callback.
  TenonString (*getText)(TenonScope *, int32_t which, int64_t handle);
  const int64_t *(*getList)(TenonScope *, int32_t which, int64_t handle,
                            size_t *count);
  int64_t (*getNumber)(TenonScope *, int32_t which, int64_t handle);
  /// Gives 0 for an input of the subject that is left out.
  TenonValue (*getInput)(TenonScope *, size_t index);
  const TenonExtent *(*getShape)(TenonScope *, TenonValue, size_t *rank);
  /// Gives an attribute of the kind TENON_ATTRIBUTE_TENSOR.
  const TenonAttribute *(*getConstant)(TenonScope *, TenonValue);
  /// Gives null if the attribute is absent.
  const TenonAttribute *(*findAttribute)(TenonScope *, TenonOp,
                                         const char *name);
  const TenonAttribute *(*getAttributes)(TenonScope *, TenonOp, size_t *count);
  TenonExtent (*combineExtents)(TenonScope *, int32_t operation,
                                TenonExtent lhs, TenonExtent rhs);

  // Building, in node parsers and graph passes.
  /// Creates a built-in op, or with a `domain`, the custom op of type `name`.
  /// Gives its `resultCount` results.
  const TenonValue *(*create)(TenonScope *, const char *domain,
                              const char *name, const TenonValue *inputs,
                              size_t inputCount,
                              const TenonAttribute *attributes,
                              size_t attributeCount, size_t resultCount);
  TenonValue (*createScalar)(TenonScope *, double value, int32_t dtype);
  /// A list of int64 from extents, and the reverse.
  TenonValue (*fromExtents)(TenonScope *, const TenonExtent *, size_t count);
  const TenonExtent *(*toExtents)(TenonScope *, TenonValue, size_t *count);

  // In node parsers.
  void (*setOutput)(TenonScope *, size_t index, TenonValue);

  // In graph passes.
  /// New ops go before this one, and stand for its source node.
  void (*insertBefore)(TenonScope *, TenonOp);
  /// Makes all users of `from` read `to`, except those that `to` depends on.
  void (*replace)(TenonScope *, TenonValue from, TenonValue to);
  void (*setInput)(TenonScope *, TenonOp, size_t index, TenonValue);
  void (*setAttribute)(TenonScope *, TenonOp, const TenonAttribute *);
  void (*erase)(TenonScope *, TenonOp);
  /// For one op, or with handle 0 for the whole graph.
  void (*inferShapes)(TenonScope *, TenonOp);

  // In stream passes.
  void (*setStream)(TenonScope *, TenonOp kernel, int64_t stream);

  // In shape rules.
  void (*addResult)(TenonScope *, int32_t dtype, const TenonExtent *,
                    size_t rank);
  /// Checked now if that is possible, and otherwise in each run. In `message`,
  /// "{0}" and "{1}" stand for the two values.
  void (*requireEqual)(TenonScope *, TenonExtent, TenonExtent,
                       const char *message);
  void (*requireAtMost)(TenonScope *, TenonExtent, TenonExtent,
                        const char *message);
  /// Gives as many extents as the longer shape has.
  const TenonExtent *(*broadcast)(TenonScope *, const TenonExtent *lhs,
                                  size_t lhsRank, const TenonExtent *rhs,
                                  size_t rhsRank);

  // In model parsers.
  void (*addInput)(TenonScope *, const char *name, int32_t dtype,
                   const TenonDimension *, size_t rank);
  /// Takes a named attribute of the kind TENON_ATTRIBUTE_TENSOR.
  void (*addConstant)(TenonScope *, const TenonAttribute *);
  void (*addNode)(TenonScope *, const TenonSourceNode *);
  void (*addOutput)(TenonScope *, const char *name);

  // In graph passes.
  /// Pins all that comes of an op's source node to "cpu", "opencl" or "cuda".
  void (*setDevice)(TenonScope *, TenonOp, const char *device);
  /// Lets --verify accept that the pass moves each output by up to this share
  /// of its largest value. Infinity accepts any change.
  void (*declareTolerance)(TenonScope *, double share);
  /// Gives the subgraph's value that stands for one of a graph around it, and
  /// adds that capture if it is missing.
  TenonValue (*capture)(TenonScope *, TenonSubgraph, TenonValue outer);

  // In node parsers.
  /// Builds the nodes of an attribute that is a graph on `inputs`, and gives
  /// its outputs. Each call builds them anew.
  const TenonValue *(*inlineSubgraph)(TenonScope *, const char *name,
                                      const TenonValue *inputs,
                                      size_t inputCount, size_t *outputCount);
} TenonCompilerApi;

//===----------------------------------------------------------------------===//
// In the runtime
//===----------------------------------------------------------------------===//

/// The creation or one run of a kernel's instance. It may grow at the end.
typedef struct TenonKernelCall {
  /// Any thread may call this. The first message counts.
  void (*fail)(struct TenonKernelCall *, const char *message);
  /// Splits [0, count) into ranges, runs them on the session's threads and
  /// waits for them. Returns nonzero if the call has failed.
  int32_t (*parallelFor)(struct TenonKernelCall *, int64_t count,
                         void (*body)(void *data, int64_t begin, int64_t end),
                         void *data);
  size_t threadCount;
  /// These live as long as the instance.
  const TenonAttribute *attributes;
  size_t attributeCount;
  /// Empty at the creation. The kernel writes every element of each output.
  /// Outputs overlap neither inputs nor each other.
  const TenonTensor *inputs;
  size_t inputCount;
  const TenonTensor *outputs;
  size_t outputCount;
} TenonKernelCall;

//===----------------------------------------------------------------------===//
// Registration
//===----------------------------------------------------------------------===//

typedef enum TenonExtensionKind {
  /// Takes `format`, `domain`, `name`, `version` and `run`.
  TENON_NODE_PARSER = 1,
  /// As above, with no `run`.
  TENON_NODE_PARSER_REMOVAL = 2,
  /// Takes `format`, `recognize` and `run`.
  TENON_MODEL_PARSER = 3,
  /// Each takes `name` and `run`.
  TENON_GRAPH_PASS = 4,
  TENON_STREAM_PASS = 5,
  /// Takes `name` and `stage`, and appends the pass to that stage.
  TENON_SCHEDULED_PASS = 6,
  /// Takes `domain`, `name` and `run`.
  TENON_SHAPE_RULE = 7,
  /// Takes `domain`, `name` and the three functions for instances.
  TENON_KERNEL = 8,
  /// Takes as `name` the kind of device, "opencl" or "cuda", and as `data` its
  /// TenonDeviceApi.
  TENON_DEVICE_DRIVER = 9,
  /// Takes as `name` a pass that the plugin has added, and as `data` a
  /// TenonPassOption, which must stay valid until `release`.
  TENON_PASS_OPTION = 10
} TenonExtensionKind;

/// What a pipeline may set in `my-pass{threshold=0.5 names=a,b}`.
typedef struct TenonPassOption {
  /// The option's name, type and default: an integer, a float or a string, or a
  /// list of those.
  TenonAttribute fallback;
  /// Nonzero for an integer that is written as `true` or `false`.
  int32_t isBool;
  const char *help;
} TenonPassOption;

/// Each kind reads only its own fields, so new ones may follow at the end.
typedef struct TenonExtension {
  /// A TenonExtensionKind.
  int32_t kind;
  const char *format, *domain, *name, *stage;
  int64_t version;
  /// Passed to the functions below. Tenon calls `release`, if it is set, once
  /// it needs them no more.
  void *data;
  void (*release)(void *data);

  void (*run)(void *data, TenonScope *);
  int32_t (*recognize)(void *data, TenonString content);

  /// Each session has an instance for each op. Only `runInstance` is required.
  void *(*createInstance)(void *data, TenonKernelCall *);
  void (*runInstance)(void *data, void *instance, TenonKernelCall *);
  void (*destroyInstance)(void *data, void *instance);
} TenonExtension;

/// The runtime takes kernels and drivers, and the compiler takes the rest. It
/// may grow at the end.
typedef struct TenonRegistrar {
  void (*add)(struct TenonRegistrar *, const TenonExtension *);
  void (*fail)(struct TenonRegistrar *, const char *message);
} TenonRegistrar;

/// `tenon_plugin_version`: returns TENON_PLUGIN_VERSION.
typedef int32_t (*TenonPluginVersionFunction)(void);

/// `tenon_plugin_register`: called for each compiler context and each model
/// that loads the plugin.
typedef void (*TenonPluginRegisterFunction)(TenonRegistrar *);

#ifdef __cplusplus
}
#endif

#endif // TENON_PLUGIN_INTERFACE_H
