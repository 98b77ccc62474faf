// The last gate: compares the target's code with -O0, and finds the kernel that
// differs.

#include "Checker.h"

#include "tenon/Dialect/Plan/Plan.h"

using namespace tenon;
using namespace tenon::verifying;

/// Leaves `found.culprit` empty if rounding explains the difference.
void Checker::findKernel(Mismatch &found, Graph &plan, StringRef pipeline,
                         const Tensors &outputs) {
  SmallVector<Value> results;
  for (auto kernel : getMain(*plan.module).getOps<plan::KernelOp>())
    llvm::append_range(results, kernel.getResults());
  const Tensors &inputs = found.sample.inputs;
  Result<Tensors> tensors =
      evaluator.observe(*plan.module, results, inputs, pipeline);
  if (!tensors)
    return;
  Trace later(*plan.module, results, std::move(*tensors));
  if (!llvm::equal(later.outputs, outputs,
                   [](const HostTensor &lhs, const HostTensor &rhs) {
                     return lhs.data == rhs.data;
                   })) {
    found.culprit = "in the plan of buffers and streams, since the outputs "
                    "change once each kernel has a buffer of its own";
    return;
  }

  OwningOpRef<ModuleOp> plain = plan.module->clone();
  SmallVector<Value> inlined = inlineKernels(*plain);
  SmallVector<Value> values = getComputedValues(*plain);
  DenseMap<Value, size_t> kernelResults;
  for (auto [j, value] : llvm::enumerate(inlined))
    kernelResults[value] = j;
  std::vector<Match> matches;
  for (auto [i, value] : llvm::enumerate(values))
    if (kernelResults.contains(value))
      matches.push_back({i, kernelResults[value]});
  tensors = evaluator.observe(*plain, values, inputs);
  if (!tensors)
    return;
  auto fault = replay(evaluator, inputs, {*plain, values, std::move(*tensors)},
                      later, matches, /*tolerance=*/0);
  if (!fault)
    return;
  if (!*fault) {
    noteRounding(found);
    return found.culprit.clear();
  }
  found.tensor = describeFault(**fault, *plain);
  if (auto kernel = (*fault)->later.getDefiningOp<plan::KernelOp>()) {
    found.culprit = joinText("in the code of kernel '", kernel.getName(),
                             "' on ", kernel.getDevice());
    found.ops.insert(kernel);
    found.trace = std::move(later);
    found.traced = std::move(plan.module);
  }
}

LogicalResult Checker::checkCode(ModuleOp source,
                                 ArrayRef<std::string> lowering) {
  Result<Graph> plan = evaluator.prepare(source, /*keepKernels=*/true);
  if (samples.empty() || steps.size() > 1)
    return success();
  std::string passes = llvm::join(lowering, ",");
  std::string pipeline = "builtin.module(" + passes + ")";
  Result<Program> program = !plan ? plan.failure()
                            : plan->hasSeeds || !plan->standIns.empty()
                                ? evaluator.compile(*plan->module, pipeline)
                                : evaluator.load(module);
  if (!program) {
    warn("cannot run the target's code here: " + program.message());
    return success();
  }
  ranCode = true;
  Outcomes outcomes = runSamples(std::move(program));
  for (auto [sample, expected, found] :
       llvm::zip(samples, getOutcomes(steps.back()), outcomes)) {
    Mismatch result{.culprit = "in the generated code",
                    .passes = passes,
                    .sample = sample,
                    .effect = compareOutputs(found, *expected, 0)};
    if (result.effect.empty())
      continue;
    if (found)
      findKernel(result, *plan, pipeline, *found);
    if (result.culprit.empty())
      continue;
    result.source = source.clone();
    mismatch = std::move(result);
    return failure();
  }
  return success();
}
