// Turns the conditions that shape rules defer into checks at run time.

#include "Planning.h"

#include "tenon/Support/Origin.h"

namespace tenon::plan {
#define GEN_PASS_DEF_INSERTCHECKS
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;

static StringRef getPredicate(nn::Condition::Kind kind) {
  switch (kind) {
  case nn::Condition::Kind::Equal:
    return "equal";
  case nn::Condition::Kind::AtMost:
    return "at_most";
  case nn::Condition::Kind::Broadcastable:
    return "broadcastable";
  }
  llvm_unreachable("every kind is handled");
}

/// Erases `op`, and what only it used.
static void eraseWithOperands(Operation *op) {
  llvm::SmallSetVector<Operation *, 2> sources;
  for (Value operand : op->getOperands())
    if (Operation *source = operand.getDefiningOp())
      sources.insert(source);
  op->erase();
  for (Operation *source : llvm::to_vector(llvm::make_filter_range(
           sources, [](Operation *each) { return isOpTriviallyDead(each); })))
    eraseWithOperands(source);
}

static LogicalResult insertChecks(Block &graph) {
  DenseSet<std::pair<StringRef, Attribute>> checked;
  for (Operation &op : llvm::make_early_inc_range(graph)) {
    if (auto check = dyn_cast<CheckOp>(op))
      checked.insert({check.getPredicate(), check.getValues()});
    if (!isa<nn::ShapeRule>(op))
      continue;
    if (failed(requireKnownShapes(&op)))
      return failure();
    nn::ShapeContext shapes = nn::runShapeRule(&op);
    bool isTaken = nn::takeRequirement(&op, shapes);
    if (!shapes.getStatus()) {
      InFlightDiagnostic error = emitNodeError(&op)
                                 << shapes.getStatus().message();
      nn::noteOperands(error, &op);
      return error;
    }

    OpBuilder builder(&op);
    for (const auto &[kind, lhs, rhs, message] : shapes.getConditions()) {
      StringRef predicate = getPredicate(kind);
      auto values = nn::ExtentsAttr::get(op.getContext(), {lhs, rhs});
      auto swapped = nn::ExtentsAttr::get(op.getContext(), {rhs, lhs});
      if (kind != nn::Condition::Kind::AtMost &&
          checked.contains({predicate, swapped}))
        continue;
      if (checked.insert({predicate, values}).second)
        builder.create<CheckOp>(op.getLoc(), predicate, values, message);
    }
    if (isTaken)
      eraseWithOperands(&op);
  }
  return success();
}

namespace {
struct InsertChecks : plan::impl::InsertChecksBase<InsertChecks> {
  void runOnOperation() override {
    if (failed(forEachGraph(getOperation(), insertChecks)))
      signalPassFailure();
  }
};
} // namespace
