// What a model must satisfy during each stage.

#ifndef TENON_LIB_PIPELINE_GATE_H
#define TENON_LIB_PIPELINE_GATE_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Pipeline/Stage.h"

namespace tenon {

/// Holds the inputs and the outputs as two lists of [name] or [name, type].
constexpr StringLiteral keptAttrName = "tenon.kept";

/// A broken requirement. The message names the node, but not the stage or pass.
struct Violation {
  Location loc;
  std::string message;
};
using Verdict = std::optional<Violation>;

/// Runs `body`, and returns its first error in place of printing any.
Verdict captureFailure(ModuleOp module, function_ref<LogicalResult()> body);

/// Whether code can be generated for an op of a graph.
bool isLowerable(Operation *op);
/// Finds an op of `@main` for which no code can be generated.
Verdict checkLowerable(ModuleOp module);

/// Everything about a plan except its stream numbers.
class PlanSnapshot {
public:
  explicit PlanSnapshot(ModuleOp module);

  /// Finds the first op that differs.
  Verdict compare(ModuleOp module) const;

private:
  struct Record {
    explicit Record(Operation *op);
    /// What differs in `now`, or "".
    std::string describeChange(const Record &now) const;

    /// These may have been erased since, so they are only compared.
    Operation *op, *parent;
    SmallVector<Value, 2> operands;

    OperationName name;
    Location loc;
    std::string node;
    DictionaryAttr attributes;
    /// Those of the results, then those of the block arguments.
    SmallVector<Type, 1> types;
    /// A resource's bytes can change under an unchanged attribute.
    uint64_t dataHash = 0;
  };

  std::vector<Record> records;
};

/// While it lives, the gates of its module make it a further check.
class GateListener {
public:
  explicit GateListener(ModuleOp module);
  GateListener(const GateListener &) = delete;
  virtual ~GateListener();

  static GateListener *find(ModuleOp module);

  /// `pass` is the text that runs the pass again, and `label` names it.
  virtual void afterPass(StringRef pass, StringRef label, double tolerance) = 0;
  virtual LogicalResult atGate(Stage stage) = 0;

private:
  ModuleOp subject;
  GateListener *outer;
};

class Gate {
public:
  Gate(Stage stage, ModuleOp module) : stage(stage), module(module) {}

  /// Checks the module as the stage finds it, and notes what must be kept.
  Verdict enter();
  /// Call before the stage's first pass.
  void prepareForPasses();
  /// Checks the module after a pass.
  Verdict check() const;
  /// Leaves in the module what the next gate needs.
  void leave();

private:
  /// An input or output.
  struct Port {
    std::string name;
    /// Null for an output before shape inference.
    Type type;
    /// The node that computes an output, if that is known.
    std::string producer;
  };
  using Ports = SmallVector<Port>;

  Verdict checkPorts(const Ports &kept, const Ports &found,
                     StringRef role) const;
  void readPorts(Ports &foundInputs, Ports &foundOutputs) const;

  Stage stage;
  ModuleOp module;
  /// Whether `inputs` and `outputs` have been filled in.
  bool knowsPorts = false;
  Ports inputs, outputs;
  std::optional<PlanSnapshot> snapshot;
};

} // namespace tenon

#endif // TENON_LIB_PIPELINE_GATE_H
