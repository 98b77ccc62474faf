// Passes that leave a valid graph with other numbers, for the tests of
// --verify. None is scheduled.

#include "tenon/Plugin.h"

#include <cmath>

using namespace tenon::plugin;

/// Calls `edit` on the ops of a kind that stand for the node "victim".
template <typename Edit>
static auto onVictim(const char *kind, Edit edit) {
  return [=](Graph &graph) {
    graph.forEach(kind, [&](const Op &op) {
      if (op.name() == "victim")
        edit(graph, op);
    });
  };
}

static void scaleConstant(Graph &graph, const Op &op) {
  op.setInput(1, op.input(1) * 1.01);
  graph.inferShapes();
}

static auto scaleWithin(double tolerance) {
  return onVictim("mul", [=](Graph &graph, const Op &op) {
    graph.declareTolerance(tolerance);
    scaleConstant(graph, op);
  });
}

TENON_PLUGIN(plugin) {
  plugin.addPass("ChangeConstant", onVictim("mul", scaleConstant));
  plugin.addPass("SwapOperands",
                 onVictim("sub", [](Graph &graph, const Op &op) {
                   graph.replace(op, op.input(1) - op.input(0));
                 }));
  plugin.addPass("DropNode", onVictim("relu", [](Graph &graph, const Op &op) {
                   graph.replace(op, op.input(0));
                 }));
  plugin.addPass("WrongAxis", onVictim("softmax", [](Graph &, const Op &op) {
                   op.setAttr({"axis", 0});
                 }));
  plugin.addPass("WrongEpsilon",
                 onVictim("layer_norm", [](Graph &, const Op &op) {
                   op.setAttr({"epsilon", 1e-6});
                 }));

  plugin.addPass("ReadOutside", [](Graph &graph) {
    graph.forEach("gather",
                  [](const Op &op) { op.setInput(1, op.input(1) + 1000); });
  });

  plugin.addPass("Rewrite", onVictim("sub", [](Graph &graph, const Op &op) {
                   graph.replace(op, op.input(0) + op.input(1) * -1);
                 }));
  plugin.addPass("Lossy", scaleWithin(0.05));
  plugin.addPass("TooLossy", scaleWithin(1e-3));
  plugin.addPass("Free", scaleWithin(INFINITY));
  plugin.addPass("Nonsense", scaleWithin(NAN));

  plugin.addShapeRule("com.example", "Opaque", [](Shapes &shapes) {
    shapes.addOutput(shapes.input(0));
  });
}
