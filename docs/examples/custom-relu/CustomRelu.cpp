// Reads com.example.CustomRelu as built-in ops, which then fuse like any
// others.

#include "tenon/Plugin.h"

using namespace tenon::plugin;

static void parseCustomRelu(Node &node) {
  Value x = node.input(0);
  double alpha = node.attr("alpha", 1.0);
  double beta = node.attr<double>("beta");
  node.setOutput(node.create("select", {x >= 0, x * alpha, x * beta}));
}

TENON_PLUGIN(plugin) {
  plugin.addNodeParser("onnx", "com.example", "CustomRelu", 1, parseCustomRelu);
}
