// Puts the registry's questions to a plugin's back end.

#include "Scope.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

LogicalResult Scope::ask(const Extension &backend, BackendQuestion &question) {
  Operation *last = question.ops.back();
  Scope scope(backend, last->getLoc());
  scope.question = &question;
  if (succeeded(scope.run("in its back end, at " + describeNode(last))))
    return success();
  return emitNodeError(last)
         << backend.name << ": " << scope.error << scope.getCredit();
}

bool Scope::allowAnswer(StringRef action, TenonBackendTask task,
                        TenonBackendTask other) {
  if (!question || (question->task != task && question->task != other))
    refuse("this callback has not been asked to " + action);
  return !failed;
}

void Scope::decline(const char *reason) {
  if (allowAnswer("claim or join ops", TENON_CLAIM, TENON_JOIN))
    question->objection = explainFailure(reason);
}

void Scope::setLayout(const TenonLayout *layout) {
  if (allowAnswer("give a layout", TENON_INPUT_LAYOUT, TENON_OUTPUT_LAYOUT))
    question->layout = {ArrayRef(layout->order, layout->rank),
                        ArrayRef(layout->tiled, layout->tileCount),
                        ArrayRef(layout->tiles, layout->tileCount)};
}

void Scope::writeCode(TenonString bytes) {
  if (allowAnswer("compile a partition", TENON_COMPILE, TENON_COMPILE))
    question->code.append(bytes.data, bytes.size);
}

/// Gives one part of the answer.
template <typename Part>
static FailureOr<Part> ask(const Extension &backend, BackendQuestion question,
                           Part BackendQuestion::*part) {
  if (failed(Scope::ask(backend, question)))
    return failure();
  return std::move(question.*part);
}

Backend tenon::makeBackend(const std::shared_ptr<const Extension> &extension) {
  Backend::Partitions partitions;
  partitions.joins = [=](Operation *producer,
                         Operation *user) -> FailureOr<bool> {
    auto objection = ask(*extension, {TENON_JOIN, {producer, user}},
                         &BackendQuestion::objection);
    if (failed(objection))
      return failure();
    return !objection->has_value();
  };
  partitions.getOperandLayout = [=](OpOperand &use) {
    return ask(*extension,
               {TENON_INPUT_LAYOUT, {use.getOwner()}, use.getOperandNumber()},
               &BackendQuestion::layout);
  };
  partitions.getResultLayout = [=](OpResult result) {
    return ask(
        *extension,
        {TENON_OUTPUT_LAYOUT, {result.getOwner()}, result.getResultNumber()},
        &BackendQuestion::layout);
  };
  partitions.compile = [=](func::FuncOp function) {
    BackendQuestion question{.task = TENON_COMPILE,
                             .partition = &function.front()};
    for (Operation &op : function.front().without_terminator())
      if (!isa<nn::ConstantOp>(op))
        question.ops.push_back(&op);
    return ask(*extension, std::move(question), &BackendQuestion::code);
  };
  auto findObstacle = [=](Operation *op) {
    return ask(*extension, {TENON_CLAIM, {op}}, &BackendQuestion::objection);
  };
  return {.name = extension->name,
          .findObstacle = findObstacle,
          .partitions = std::move(partitions),
          .streams = extension->raw.version};
}
