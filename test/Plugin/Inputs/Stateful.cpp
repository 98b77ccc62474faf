// Kernels with state, in the domain "state". With SHAPE_RULES defined it has
// the compiler's half instead, so that the compiler cannot see the kernels.

#include "tenon/Plugin.h"

#include <cstdio>

using namespace tenon::plugin;

#ifdef SHAPE_RULES

TENON_PLUGIN(plugin) {
  plugin.addShapeRule("state", "Count",
                      [](Shapes &op) { op.addOutput(op.input(0)); });
  plugin.addShapeRule("state", "Log", [](Shapes &) {});
  plugin.addNodeParser("onnx", "state", "Parsed", 1, [](Node &node) {
    node.setOutput(node.custom("state", "Count", {node.input(0)}, {}));
  });
}

#else

namespace {
/// Prints a line for each call, and adds the number of its calls to its input.
struct Count {
  void operator()(Call &call) {
    std::printf("call %d\n", ++calls);
    if (call.outputCount() == 0)
      return;
    for (int64_t i = 0; i < call.output().size(); ++i)
      call.output().data<float>()[i] =
          call.input(0).data<float>()[i] + static_cast<float>(calls);
  }

  int calls = 0;
};
} // namespace

TENON_PLUGIN(plugin) {
  plugin.addKernel<Count>("state", "Count");
  plugin.addKernel<Count>("state", "Log");
}

#endif
