// A pass at each of the five stages. None changes any model's results.

#include "tenon/Plugin.h"

#include <cstdio>

using namespace tenon::plugin;

/// Matches two ops: -(-x) is x.
static void dropDoubleNegation(Graph &graph) {
  graph.forEach("neg", [&](Op outer) {
    if (Op inner = outer.input(0).producer(); inner.is("neg"))
      graph.replace(outer, inner.input(0));
  });
}

/// Reads shapes.
static void reportOutputs(Graph &graph) {
  for (Value output : graph.outputs()) {
    std::string text;
    for (Extent extent : output.shape())
      text += (text.empty() ? "" : ", ") + extent.str();
    std::fprintf(stderr, "an output has the shape [%s]\n", text.c_str());
  }
}

/// Reads and writes constants: x - c is x + (-c).
static void addNegatedConstants(Graph &graph) {
  graph.forEach("sub", [&](Op sub) {
    Value c = sub.input(1);
    if (!c.isConstant() || c.dtype() != TENON_FLOAT32)
      return;
    std::vector<float> values = c.constant().toVector<float>();
    for (float &value : values)
      value = -value;
    Value negated = graph.constant(c.constant().shape(), values);
    graph.replace(sub, sub.input(0) + negated);
  });
}

/// Changes ops in place: a constant factor goes second.
static void putConstantsLast(Graph &graph) {
  graph.forEach("mul", [&](Op mul) {
    Value a = mul.input(0), b = mul.input(1);
    if (!a.isConstant() || b.isConstant())
      return;
    mul.setInput(0, b);
    mul.setInput(1, a);
    mul.inferShapes();
  });
}

/// A kernel follows what it reads, and independent ones take turns.
static void useTwoStreams(Plan &plan) {
  int64_t independent = 0;
  for (PlannedKernel kernel : plan.kernels()) {
    std::vector<PlannedKernel> before = kernel.dependencies();
    kernel.setStream(before.empty() ? independent++ % 2 : before[0].stream());
  }
}

TENON_PLUGIN(plugin) {
  plugin.addPass("DropDoubleNegation", dropDoubleNegation).schedule();
  plugin.addPass("ReportOutputs", reportOutputs).schedule("after-infer-shape");
  plugin.addPass("AddNegatedConstants", addNegatedConstants)
      .schedule("kAfterBuiltinFusionPass");
  plugin.addPass("PutConstantsLast", putConstantsLast).schedule("POSITION_END");
  plugin.addStreamPass("UseTwoStreams", useTwoStreams).schedule();
}
