// The one view of a source node that a node parser sees, in every format.

#ifndef TENON_REGISTRY_NODE_H
#define TENON_REGISTRY_NODE_H

#include "mlir/IR/Diagnostics.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "llvm/ADT/SmallBitVector.h"

#include <functional>
#include <optional>

namespace tenon {
struct NodeParser;

/// A parser reads a node's inputs and attributes, builds nn ops and sets the
/// outputs. Nothing may be dropped in silence: an input or attribute that it
/// did not read, or a used output that it did not set, is an error.
///
/// A getter that fails reports the error and returns null, 0 or an empty list.
/// The node then fails whatever the parser returns.
class Node {
public:
  struct Input {
    StringRef name;
    /// Null for an optional input that is left out.
    Value value;
  };
  struct Output {
    StringRef name;
    bool isUsed = false;
    Value value;
  };
  /// A graph that is an attribute of the node, such as the body of a loop.
  struct Subgraph {
    StringRef name;
    /// For each input, the rank that the model states.
    SmallVector<std::optional<int64_t>> inputRanks;
    size_t numOutputs = 0;
    /// Builds its nodes on `inputs` and the values around the node, and returns
    /// its outputs. May be called any number of times while the parser runs.
    std::function<FailureOr<SmallVector<Value>>(nn::GraphBuilder &graph,
                                                ArrayRef<Value> inputs)>
        build;
  };
  /// What a frontend knows of a node. An attribute is an IntegerAttr,
  /// FloatAttr, StringAttr, DenseI64ArrayAttr, DenseF64ArrayAttr, ArrayAttr of
  /// strings or ElementsAttr.
  struct Description {
    StringRef name, opType, domain;
    int64_t version = 1;
    SmallVector<Input> inputs;
    SmallVector<Output, 1> outputs;
    NamedAttrList attributes;
    /// The format's own values for attributes that the node leaves out.
    NamedAttrList defaults;
    std::vector<Subgraph> subgraphs;
  };

  Node(Description description, OpBuilder &builder, Location loc);

  /// Runs `parser` and checks that it accounted for all of the node.
  LogicalResult parseWith(const NodeParser &parser);

  StringRef getName() const { return description.name; }
  StringRef getOpType() const { return description.opType; }
  /// Empty for a format's standard ops.
  StringRef getDomain() const { return description.domain; }
  /// The version of the domain that the model uses: for ONNX, its opset.
  int64_t getVersion() const { return description.version; }

  /// Builds ops at the node's location.
  nn::GraphBuilder &getGraph() { return graph; }
  /// Starts an error that names the node.
  InFlightDiagnostic error();

  /// Counts inputs that are left out, too.
  size_t getNumInputs() const { return description.inputs.size(); }
  bool hasInput(size_t index) const;
  /// Empty if the input is left out.
  StringRef getInputName(size_t index) const;
  Value getInput(size_t index);
  /// Null if the input is left out.
  Value getOptionalInput(size_t index);
  /// All inputs, of which none may be left out.
  SmallVector<Value> getInputs();
  /// Replaces each input that is there, which does not count as reading it.
  void convertInputs(function_ref<Value(size_t, Value)> convert);

  /// Whether the node states the attribute itself.
  bool hasAttribute(StringRef name) const;
  /// Accounts for an attribute that has no effect on the results.
  void ignoreAttribute(StringRef name);
  /// All that the node states.
  DictionaryAttr getAttributes();
  /// The node's value of any kind, else the format's default, else null.
  Attribute getOptionalAttribute(StringRef name);

  // Each gives the node's value, else the format's default, else `fallback`.
  // With none of these, the attribute is reported as missing.
  int64_t getInt(StringRef name, std::optional<int64_t> fallback = {});
  double getFloat(StringRef name, std::optional<double> fallback = {});
  StringRef getString(StringRef name, std::optional<StringRef> fallback = {});
  SmallVector<int64_t> getInts(StringRef name,
                               std::optional<ArrayRef<int64_t>> fallback = {});
  SmallVector<double> getFloats(StringRef name,
                                std::optional<ArrayRef<double>> fallback = {});
  SmallVector<StringRef>
  getStrings(StringRef name, std::optional<ArrayRef<StringRef>> fallback = {});
  ElementsAttr getTensor(StringRef name);
  const Subgraph *getSubgraph(StringRef name);

  size_t getNumOutputs() const { return description.outputs.size(); }
  /// Whether anything reads the output. One that is not used need not be set.
  bool isOutputUsed(size_t index) const;
  /// Fails if `value` is null, as the builder's result is after an error.
  LogicalResult setOutput(size_t index, Value value);
  LogicalResult setOutput(Value value) { return setOutput(0, value); }
  /// Sets the first outputs, or fails if `values` is a failure.
  LogicalResult setOutputs(const FailureOr<SmallVector<Value>> &values);
  ArrayRef<Output> getOutputs() const { return description.outputs; }

private:
  template <typename AttrType>
  AttrType findAttribute(StringRef name, StringRef kind, bool isRequired);

  Description description;
  nn::GraphBuilder graph;
  llvm::SmallBitVector inputWasRead, subgraphWasRead;
  NamedAttrList unreadAttributes;
  bool hasFailed = false;
};

} // namespace tenon

#endif // TENON_REGISTRY_NODE_H
