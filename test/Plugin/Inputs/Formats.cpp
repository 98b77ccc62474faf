// Adds a node parser to each built-in format. With the variable REPLACE_READERS
// set, it also takes the place of their model parsers.

#include "tenon/Plugin.h"

#include <cstdlib>

using namespace tenon::plugin;

namespace {
/// How a format spells what the parsers need.
struct Format {
  std::string name, domain, attributePrefix, rectifier;
};
} // namespace

/// Gives `x * gain + shifts`, negated if `negate` is set, and the length of
/// `label` for each element.
static void parseAffine(Node &node, const std::string &prefix) {
  Value x = node.input(0);
  auto shifts = node.attr<std::vector<float>>(prefix + "shifts");
  Value y = x * node.attr<float>(prefix + "gain") +
            node.constant({static_cast<int64_t>(shifts.size())}, shifts);
  auto length = node.attr<std::string>(prefix + "label").size();
  node.setOutputs({node.attr<bool>(prefix + "negate") ? 0 - y : y,
                   x * 0 + static_cast<double>(length)});
}

/// The file holds the format's name and the length of a rectifier's input.
static void parseLength(Model &model, const std::string &rectifier) {
  std::string text(model.content());
  model.addInput("x", TENON_FLOAT32, {std::stoi(text.substr(text.find(' ')))});
  model.addNode({"it", rectifier, {"x"}, {"y"}, {}, "", 17});
  model.addOutput("y");
}

TENON_PLUGIN(plugin) {
  for (const Format &format :
       {Format{"onnx", "test", "", "Relu"},
        Format{"tflite", "custom", "", "RELU"}, Format{"tf", "", "", "Relu"},
        Format{"caffe", "", "affine_param.", "ReLU"}}) {
    plugin.addNodeParser(
        format.name, format.domain, "Affine", 0,
        [format](Node &node) { parseAffine(node, format.attributePrefix); });
    if (std::getenv("REPLACE_READERS"))
      plugin.addModelParser(
          format.name,
          [format](std::string_view text) {
            return text.substr(0, text.find(' ')) == format.name;
          },
          [format](Model &model) { parseLength(model, format.rectifier); });
  }
}
