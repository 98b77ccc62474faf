// The last gate: compares the target's code with -O0, and finds the kernel that
// differs.

#include "../Passes.h"
#include "Checker.h"

#include "Work.h"
#include "tenon/Dialect/Plan/Plan.h"

using namespace tenon;
using namespace tenon::verifying;

/// In multiply-adds. Plain lowerings do about half a billion in a second.
constexpr double plainWorkBudget = 4e9;

bool Checker::findKernel(Mismatch &found, Graph &plan, StringRef pipeline,
                         const Tensors &outputs, Kernels reference) {
  SmallVector<Value> results;
  for (auto kernel : getMain(*plan.module).getOps<plan::KernelOp>())
    llvm::append_range(results, kernel.getResults());
  const Tensors &inputs = found.sample.inputs;
  Result<Tensors> tensors =
      evaluator.observe(*plan.module, results, inputs, kernels, pipeline);
  if (!tensors)
    return true;
  Trace later(*plan.module, results, std::move(*tensors));
  if (!llvm::equal(later.outputs, outputs,
                   [](const HostTensor &lhs, const HostTensor &rhs) {
                     return lhs.data == rhs.data;
                   })) {
    found.culprit = "in the plan of buffers and streams, since the outputs "
                    "change once each kernel has a buffer of its own";
    return true;
  }

  OwningOpRef<ModuleOp> plain = plan.module->clone();
  std::vector<Match> matches;
  for (auto [inlined, result, tensor] :
       llvm::zip(inlineKernels(*plain), results, later.tensors))
    matches.push_back({inlined, result, tensor});
  auto fault = replay(evaluator, reference, *plain, inputs, std::move(matches),
                      outputs, {.skipsOverflow = found.sample.isScaled});
  if (!fault || !*fault)
    return !fault;
  found.tensor = describeFault(**fault, *plain);
  Value wrong = (*fault)->later;
  if (auto kernel = wrong ? wrong.getDefiningOp<plan::KernelOp>() : nullptr) {
    found.culprit = joinText("in the code of kernel '", kernel.getName(),
                             "' on ", kernel.getDevice());
    found.ops.insert(kernel);
    found.trace = std::move(later);
    found.traced = std::move(plan.module);
  }
  return true;
}

BitVector Checker::choosePlainSamples(ModuleOp graph) const {
  auto costs = llvm::map_to_vector(samples, [&](const Sample &sample) {
    return estimateWork(graph, sample.inputs).distinct;
  });
  // The cheapest has its place whatever it costs.
  double left = std::max(plainWorkBudget, *llvm::min_element(costs));
  BitVector chosen(samples.size());
  for (auto [i, cost] : llvm::enumerate(costs))
    if (cost <= left) {
      chosen.set(i);
      left -= cost;
    }
  return chosen;
}

LogicalResult Checker::checkCode(ModuleOp source,
                                 ArrayRef<std::string> lowering) {
  Result<Graph> plan = evaluator.prepare(source, /*keepKernels=*/true);
  std::string passes = llvm::join(lowering, ",");
  std::string pipeline = "builtin.module(" + passes + ")";
  Result<SharedProgram> program =
      !plan ? plan.failure()
      : plan->hasSeeds || !plan->standIns.empty()
          ? evaluator.compile(*plan->module, kernels, pipeline)
          : evaluator.load(module);
  if (!program) {
    warn("cannot run the target's code here: " + program.message());
    return success();
  }
  ranCode = true;
  Outcomes outcomes = runSamples(std::move(program));
  Outcomes &references = getOutcomes(steps.back());

  // A tuned kernel must not be its own reference.
  BitVector isPlain(samples.size());
  if (kernels == Kernels::Tuned) {
    ModuleOp graph = *getGraph(steps.back())->module;
    isPlain = choosePlainSamples(graph);
    Result<SharedProgram> plain = evaluator.compile(graph, Kernels::PlainOnce);
    for (unsigned i : isPlain.set_bits()) {
      references[i] = plain
                          ? verifying::run(**plain, getViews(samples[i].inputs))
                          : plain.failure();
      if (!references[i])
        return fail("cannot run the graph at -O0: " + references[i].message());
    }
  }

  for (auto [i, sample, expected, found] :
       llvm::enumerate(samples, references, outcomes)) {
    Difference effect =
        compareOutputs(i, found, *expected, getRoundingTolerance(source));
    if (effect.isAllowed())
      continue;
    Mismatch result{.culprit = "in the generated code",
                    .passes = passes,
                    .sample = sample,
                    .effect = *effect.description};
    if (found && !findKernel(result, *plan, pipeline, *found,
                             isPlain[i] ? Kernels::PlainOnce : kernels)) {
      if (effect.isLarge)
        noteRounding(result);
      continue;
    }
    result.source = source.clone();
    mismatch = std::move(result);
    return failure();
  }
  return success();
}
