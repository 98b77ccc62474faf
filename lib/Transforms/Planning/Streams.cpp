// Assigns kernels to streams, and derives the waits between streams.

#include "Planning.h"

#include <random>

namespace tenon::plan {
#define GEN_PASS_DEF_ASSIGNSTREAMS
#define GEN_PASS_DEF_DERIVEWAITS
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace tenon::plan

using namespace tenon;
using namespace tenon::plan;

static KernelOp getKernel(OpResult result) {
  return cast<KernelOp>(result.getOwner());
}

/// Picks the stream of a kernel, given the steps of its `producers` and the
/// last step of each stream in use.
static unsigned pickStream(ArrayRef<unsigned> producers,
                           ArrayRef<unsigned> tails, unsigned limit,
                           const StreamOrder &order) {
  for (auto [stream, tail] : llvm::enumerate(tails))
    if (llvm::is_contained(producers, tail))
      return stream;
  // Queueing behind work that the kernel depends on delays nothing.
  for (auto [stream, tail] : llvm::enumerate(tails))
    for (unsigned producer : producers)
      if (order.isOrdered(tail, producer))
        return stream;
  if (tails.size() < limit)
    return tails.size();
  return llvm::min_element(tails) - tails.begin();
}

/// With `random`, that picks each stream.
static void assignStreams(Block &graph, unsigned limit, std::mt19937 *random) {
  // Waits belong to the assignment that this one replaces.
  for (WaitOp wait : llvm::make_early_inc_range(graph.getOps<WaitOp>()))
    wait.erase();

  Aliases aliases(graph);
  StreamOrder order;
  SmallVector<unsigned> tails;
  for (auto kernel : graph.getOps<KernelOp>()) {
    if (random) {
      kernel.setStream((*random)() % limit);
      continue;
    }
    SmallVector<OpResult> read = aliases.getKernelResultsRead(kernel);
    auto producers = llvm::map_to_vector(read, [&](OpResult result) {
      return order.getStep(getKernel(result));
    });
    unsigned stream = pickStream(producers, tails, limit, order);
    kernel.setStream(stream);
    for (OpResult result : read)
      order.wait(stream, getKernel(result));
    order.launch(kernel);
    if (stream == tails.size())
      tails.emplace_back();
    tails[stream] = order.getStep(kernel);
  }
}

static LogicalResult deriveWaits(Block &graph) {
  Aliases aliases(graph);
  StreamOrder order;
  for (Operation &op : graph) {
    if (auto wait = dyn_cast<WaitOp>(op))
      order.wait(wait.getStream(), wait.getValue().getDefiningOp<KernelOp>());
    auto kernel = dyn_cast<KernelOp>(op);
    if (!kernel)
      continue;

    // Only a wait for a later kernel can imply one for an earlier kernel.
    auto getStep = [&](OpResult result) {
      return order.getStep(getKernel(result));
    };
    SmallVector<OpResult> read = aliases.getKernelResultsRead(kernel);
    llvm::stable_sort(
        read, [&](OpResult a, OpResult b) { return getStep(a) > getStep(b); });
    for (OpResult result : read) {
      if (order.isAwaited(getStep(result), kernel.getStream()))
        continue;
      OpBuilder(kernel).create<WaitOp>(kernel.getLoc(), kernel.getStream(),
                                       result);
      order.wait(kernel.getStream(), getKernel(result));
    }
    order.launch(kernel);
  }
  return success();
}

namespace {
struct AssignStreams : plan::impl::AssignStreamsBase<AssignStreams> {
  using Base::Base;

  void runOnOperation() override {
    if (streams == 0) {
      emitError(getOperation().getLoc(), "a model needs at least 1 stream");
      return signalPassFailure();
    }
    std::mt19937 random(seed);
    if (failed(forEachGraph(getOperation(), [&](Block &graph) {
          assignStreams(graph, streams, seed ? &random : nullptr);
          return success();
        })))
      signalPassFailure();
  }
};

struct DeriveWaits : plan::impl::DeriveWaitsBase<DeriveWaits> {
  void runOnOperation() override {
    if (failed(forEachGraph(getOperation(), deriveWaits)))
      signalPassFailure();
  }
};
} // namespace
