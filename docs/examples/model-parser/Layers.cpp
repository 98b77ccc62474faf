// A new model format: a stack of layers as text. README.md describes it.

#include "tenon/Plugin.h"

#include <sstream>

using namespace tenon::plugin;

static bool isLayers(std::string_view content) {
  return content.substr(0, 7) == "layers ";
}

template <typename T>
static T read(std::istream &text, const std::string &what) {
  T value;
  require(static_cast<bool>(text >> value), "expected " + what);
  return value;
}

static int64_t readWidth(std::istream &text) {
  int width = read<int>(text, "a width");
  require(width > 0, "a width must be positive");
  return width;
}

static std::vector<float> readFloats(std::istream &text, int64_t count) {
  std::vector<float> values;
  while (static_cast<int64_t>(values.size()) < count)
    values.push_back(read<float>(text, "a weight"));
  return values;
}

static void parseLayers(Model &model) {
  require(isLayers(model.content()), "the file must start with 'layers'");
  std::istringstream text{std::string(model.content().substr(7))};
  std::string last = read<std::string>(text, "the input's name");
  int64_t width = readWidth(text);
  model.addInput(last, TENON_FLOAT32, {"batch", width});

  for (std::string type; text >> type;) {
    std::string name = read<std::string>(text, "a name after '" + type + "'");
    SourceNode node{name, type, {last}, {name}};
    if (type == "dense") {
      int64_t inputs = std::exchange(width, readWidth(text));
      node.inputs = {last, name + ".weights", name + ".bias"};
      model.addConstant(node.inputs[1],
                        {{inputs, width}, readFloats(text, inputs * width)});
      model.addConstant(node.inputs[2], {{width}, readFloats(text, width)});
    }
    model.addNode(node);
    last = name;
  }
  model.addOutput(last);
}

TENON_PLUGIN(plugin) {
  plugin.addModelParser("layers", isLayers, parseLayers);
  plugin.addNodeParser("layers", "", "dense", 1, [](Node &node) {
    node.setOutput(node.create("matmul", node.inputs()));
  });
  plugin.addNodeParser("layers", "", "relu", 1, [](Node &node) {
    node.setOutput(node.create("relu", node.inputs()));
  });
  plugin.addNodeParser("layers", "", "softmax", 1, [](Node &node) {
    node.setOutput(node.create("softmax", node.inputs(), {{"axis", 1}}));
  });
}
