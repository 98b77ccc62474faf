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

/// Adds to `shapes` what `op` requires, if that only compares two extents.
static bool takeRequirement(Operation &op, nn::ShapeContext &shapes) {
  auto require = dyn_cast<nn::RequireOp>(op);
  Operation *test = require ? require.getCondition().getDefiningOp() : nullptr;
  if (!isa_and_nonnull<nn::EqualOp, nn::LessEqualOp>(test))
    return false;
  std::optional<nn::Shape> lhs = nn::getSymbolicValues(test->getOperand(0));
  std::optional<nn::Shape> rhs = nn::getSymbolicValues(test->getOperand(1));
  if (!lhs || !rhs || lhs->size() != 1 || rhs->size() != 1)
    return false;
  StringRef message = require.getMessage();
  (void)(isa<nn::EqualOp>(test)
             ? shapes.requireEqual(lhs->front(), rhs->front(), message)
             : shapes.requireAtMost(lhs->front(), rhs->front(), message));
  return true;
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
    bool isTaken = takeRequirement(op, shapes);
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
