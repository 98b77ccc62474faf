// Serves one call of a plugin's parser, shape rule, pass or back end. Its
// public methods are the functions of TenonCompilerApi, and trust none of their
// handles.

#ifndef TENON_LIB_PLUGIN_SCOPE_H
#define TENON_LIB_PLUGIN_SCOPE_H

#include "SourceGraph.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Runtime/Extension.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Allocator.h"
#include "llvm/Support/StringSaver.h"

namespace tenon {

/// What a back end is asked, and its answer.
struct BackendQuestion {
  TenonBackendTask task;
  SmallVector<Operation *> ops;
  int64_t port = 0;
  /// For TENON_COMPILE.
  Block *partition = nullptr;

  std::optional<std::string> objection;
  Layout layout;
  std::string code;
};

class Scope : public TenonScope {
public:
  // Each runs the callback of an extension of its kind, and reports any error.
  static LogicalResult parseNode(const Extension &parser, Node &node);
  static OwningOpRef<ModuleOp> parseModel(const Extension &parser,
                                          MLIRContext &context,
                                          const ImportRequest &request);
  static LogicalResult runShapeRule(const Extension &rule, nn::CustomOp op,
                                    nn::ShapeContext &shapes);
  static LogicalResult runPass(const Extension &pass, ModuleOp module,
                               ArrayRef<PlainAttribute> options,
                               bool isReadOnly);
  static LogicalResult ask(const Extension &backend, BackendQuestion &question);

  // Scope.cpp
  void fail(const char *message);
  void warn(const char *message);
  TenonString getText(int32_t which, int64_t handle);
  const int64_t *getList(int32_t which, int64_t handle, size_t *count);
  int64_t getNumber(int32_t which, int64_t handle);
  TenonValue getInput(size_t index);
  const TenonExtent *getShape(TenonValue handle, size_t *rank);
  TenonExtent combineExtents(int32_t operation, TenonExtent lhs,
                             TenonExtent rhs);

  // ScopeAttributes.cpp
  const TenonAttribute *getConstant(TenonValue handle);
  const TenonAttribute *findAttribute(TenonOp handle, const char *name);
  const TenonAttribute *getAttributes(TenonOp handle, size_t *count);
  void setAttribute(TenonOp handle, const TenonAttribute *attribute);

  // ScopeRewriting.cpp
  const TenonValue *create(const char *domain, const char *name,
                           const TenonValue *inputs, size_t inputCount,
                           const TenonAttribute *attributes,
                           size_t attributeCount, size_t resultCount);
  TenonValue createScalar(double value, int32_t dtype);
  TenonValue fromExtents(const TenonExtent *list, size_t count);
  const TenonExtent *toExtents(TenonValue handle, size_t *count);
  void insertBefore(TenonOp handle);
  void replace(TenonValue from, TenonValue to);
  void setInput(TenonOp handle, size_t index, TenonValue value);
  void erase(TenonOp handle);
  void inferShapes(TenonOp handle);
  void setDevice(TenonOp handle, const char *device);
  void declareTolerance(double share);
  void setStream(TenonOp handle, int64_t stream);

  // ScopeSubgraphs.cpp
  TenonValue capture(TenonSubgraph handle, TenonValue outer);
  const TenonValue *inlineSubgraph(const char *name, const TenonValue *inputs,
                                   size_t inputCount, size_t *outputCount);

  // ScopeBackend.cpp
  void decline(const char *reason);
  void setLayout(const TenonLayout *layout);
  void writeCode(TenonString bytes);

  // ScopeCallbacks.cpp
  void setOutput(size_t index, TenonValue handle);
  void addResult(int32_t dtype, const TenonExtent *shape, size_t rank);
  void requireEqual(TenonExtent lhs, TenonExtent rhs, const char *message);
  void requireAtMost(TenonExtent lhs, TenonExtent rhs, const char *message);
  const TenonExtent *broadcast(const TenonExtent *lhs, size_t lhsRank,
                               const TenonExtent *rhs, size_t rhsRank);
  void addInput(const char *name, int32_t dtype, const TenonDimension *shape,
                size_t rank);
  void addConstant(const TenonAttribute *attribute);
  void addNode(const TenonSourceNode *given);
  void addOutput(const char *name);

private:
  /// Numbers things from 1. An erased one keeps its number, and becomes null.
  template <typename T>
  struct Handles {
    int64_t add(T thing) {
      auto [entry, isNew] = numbers.try_emplace(thing, things.size() + 1);
      if (isNew)
        things.push_back(thing);
      return entry->second;
    }
    T find(int64_t handle) const {
      return static_cast<uint64_t>(handle) - 1 < things.size()
                 ? things[handle - 1]
                 : T();
    }
    void forget(T thing) {
      if (int64_t handle = numbers.lookup(thing))
        things[handle - 1] = T();
      numbers.erase(thing);
    }

    std::vector<T> things;
    DenseMap<T, int64_t> numbers;
  };

  Scope(const Extension &extension, Location loc);

  /// Runs the callback. A failure that is not reported yet is left in `error`.
  LogicalResult run(const std::string &activity);
  /// As above, and reports it; every error names the plugin.
  LogicalResult runParser(const std::string &activity);
  /// " (in plugin 'x.so')".
  std::string getCredit() const;
  void refuse(const Twine &message) { fail(message.str().c_str()); }
  /// Fails unless the callback is of this kind or the other.
  bool allow(StringRef action, int32_t kind, int32_t other = 0);
  /// Fails unless this is a back end that is asked one of two things.
  bool allowAnswer(StringRef action, TenonBackendTask task,
                   TenonBackendTask other);
  /// Fails unless this is a graph pass that may change the graph.
  bool beginEdit(StringRef action);
  /// Notes a failure that has been reported already.
  bool check(bool succeeded);

  // Each fails and gives null if the handle or the type is not valid.
  Value findValue(TenonValue handle);
  Operation *findOp(TenonOp handle);
  Operation *findEditableOp(TenonOp handle, StringRef action);
  func::FuncOp findSubgraph(TenonSubgraph handle);
  Type findElementType(int64_t dtype);
  nn::Extent unwrap(TenonExtent extent);
  nn::Shape unwrap(const TenonExtent *list, size_t count);
  TenonExtent wrap(const nn::Extent &extent);
  const TenonExtent *wrap(ArrayRef<nn::Extent> shape, size_t *count);

  template <typename T>
  const T *keep(ArrayRef<T> list, size_t *count = nullptr) {
    if (count)
      *count = list.size();
    return list.copy(memory).data();
  }

  StringRef getOpText(int32_t which, TenonOp handle);
  SmallVector<Value> getPorts(bool areInputs, TenonOp handle);
  SmallVector<Value> getValues(int32_t which, int64_t handle);
  SmallVector<Operation *> getOps(int32_t which, int64_t handle);

  /// Fills `parents` for all that `graph` runs.
  void noteSubgraphs(func::FuncOp graph);
  SmallVector<func::FuncOp, 2> getSubgraphs(Operation *op);
  /// For an op that is about to be erased.
  void dropSubgraphs(Operation *op);
  StringRef getSubgraphName(TenonSubgraph handle);
  SmallVector<Value> getSubgraphPorts(int32_t which, TenonSubgraph handle);
  /// Null unless `value` is a capture.
  Value getOuterValue(Value value);
  StringRef getValueName(Value value);
  Value captureInto(Block *block, Value value);

  const TenonAttribute *wrap(PlainAttribute attribute);
  const TenonAttribute *findOption(StringRef name);
  const TenonAttribute *wrap(NamedAttribute attribute);
  Attribute unwrap(const TenonAttribute &attribute);
  /// The attributes of a node or a custom op.
  NamedAttrList unwrap(const TenonAttribute *attributes, size_t count);
  /// Gives `attribute` in the form that an op of this kind takes. A flag that
  /// is off gives null with no failure.
  Attribute fit(OperationName kind, const TenonAttribute &attribute);
  DictionaryAttr getDictionary(TenonOp handle);

  /// A builder at a place from which `operands` can be reached.
  std::optional<nn::GraphBuilder> getBuilder(MutableArrayRef<Value> operands);
  /// `value`, or a copy if it is a constant of another graph.
  Value bringInto(Block *block, Value value);
  TenonValue adopt(Value value);
  /// Sorts each graph, and with `infer`, infers its shapes.
  LogicalResult tidyUp(bool infer);
  LogicalResult tidyUp(func::FuncOp function, bool infer);
  func::FuncOp getMain();

  const Extension &extension;
  /// That of the subject, or of the op at which a pass builds.
  Location loc;
  OpBuilder builder;
  std::string error;

  // What the callback works on, by its kind.
  Node *node = nullptr;
  nn::CustomOp subject;
  nn::ShapeContext *shapes = nullptr;
  ModuleOp module;
  const ImportRequest *request = nullptr;
  SourceGraph source;
  BackendQuestion *question = nullptr;

  // In a pass.
  ArrayRef<PlainAttribute> options;
  bool isReadOnly = false;
  /// The op that runs each subgraph.
  DenseMap<Operation *, Operation *> parents;
  /// The subgraphs of erased ops. They stay until the pass ends, since it may
  /// still hold their ops.
  llvm::SetVector<Operation *> dropped;
  Operation *insertionPoint = nullptr;
  DenseSet<Operation *> created;
  bool hasChanged = false;

  Handles<Value> values;
  Handles<Operation *> ops, subgraphs;
  std::vector<nn::Extent> extents;
  llvm::StringMap<int64_t> extentHandles;
  std::vector<std::unique_ptr<AttributeView>> views;
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver strings{memory};
};

/// The registry's entry for an extension of the kind TENON_BACKEND.
Backend makeBackend(const std::shared_ptr<const Extension> &extension);

} // namespace tenon

#endif // TENON_LIB_PLUGIN_SCOPE_H
