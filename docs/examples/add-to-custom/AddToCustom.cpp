// Replaces the parser of Add, and turns each Add into a custom op.

#include "tenon/Plugin.h"

using namespace tenon::plugin;

static void parseAdd(Node &node) {
  node.setOutput(node.input(0) + node.input(1));
}

static void addToCustom(Graph &graph) {
  graph.forEach("add", [&](Op add) {
    // Other nodes are made of additions too.
    if (add.type() != "Add" && add.type() != "ADD")
      return;
    Values inputs = add.inputs();
    for (Value &input : inputs)
      input =
          graph.create("broadcast", {input}, {{"shape", add.output().shape()}});
    graph.replace(add, graph.custom("tutorial", "CustomAdd", inputs));
  });
}

static void inferAdd(Shapes &op) {
  withNumberType(op.input(0).dtype, [](auto) {}); // The kernel's types only.
  op.addOutput(op.requireSameInputs());
}

static void runAdd(Call &call) {
  withNumberType(call.output().dtype(), [&](auto zero) {
    using T = decltype(zero);
    const T *a = call.input(0).data<T>(), *b = call.input(1).data<T>();
    T *sum = call.output().data<T>();
    for (int64_t i = 0, end = call.output().size(); i < end; ++i)
      sum[i] = a[i] + b[i];
  });
}

TENON_PLUGIN(plugin) {
  plugin.addNodeParser("onnx", "", "Add", 7, parseAdd);
  plugin.addNodeParser("tflite", "", "ADD", 1, parseAdd);
  plugin.addPass("AddToCustom", addToCustom).schedule("POSITION_BEGIN");
  plugin.addShapeRule("tutorial", "CustomAdd", inferAdd);
  plugin.addKernel("tutorial", "CustomAdd", runAdd);
}
