// What a model must satisfy during each stage.

#ifndef TENON_LIB_PIPELINE_GATE_H
#define TENON_LIB_PIPELINE_GATE_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Pipeline/Stage.h"
#include "tenon/Support/Result.h"

namespace tenon {

/// A broken requirement. The message names the node, but not the stage or pass.
struct Violation {
  Location loc;
  std::string message;
};
using CheckResult = Result<std::monostate, Violation>;

/// Runs `body`, and returns its first error in place of printing any.
CheckResult captureFailure(ModuleOp module, function_ref<LogicalResult()> body);

/// Whether code can be generated for an op of a graph.
bool isLowerable(Operation *op);
/// Fails at the first op for which no code can be generated.
CheckResult checkLowerable(ModuleOp module);

/// Everything about a plan except its stream numbers.
class PlanSnapshot {
public:
  explicit PlanSnapshot(ModuleOp module);

  /// Fails at the first op that differs.
  CheckResult compare(ModuleOp module) const;

private:
  struct Record {
    explicit Record(Operation *op);
    /// Fails with what differs in `now`.
    Result<> checkUnchanged(const Record &now) const;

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
  CheckResult enter();
  /// Call before the stage's first pass.
  void prepareForPasses();
  /// Checks the module after a pass.
  CheckResult check() const;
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

  /// The two halves of `check`.
  CheckResult checkModule() const;
  CheckResult checkSignature() const;
  CheckResult checkPorts(const Ports &kept, const Ports &found,
                         StringRef role) const;
  void readPorts(Ports &foundInputs, Ports &foundOutputs) const;

  Stage stage;
  ModuleOp module;
  Ports inputs, outputs;
  std::optional<PlanSnapshot> snapshot;
};

} // namespace tenon

#endif // TENON_LIB_PIPELINE_GATE_H
