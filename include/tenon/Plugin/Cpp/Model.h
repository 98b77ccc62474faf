// Part of tenon/Plugin.h: what a model parser works with.

#ifndef TENON_PLUGIN_CPP_MODEL_H
#define TENON_PLUGIN_CPP_MODEL_H

#include "tenon/Plugin/Cpp/Graph.h"

namespace tenon::plugin {

/// One extent of an input: a size, or the name of a dynamic one. Those of one
/// name are equal, and -1 is like no other.
struct Dimension {
  template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
  Dimension(T size) : size(size) {}
  Dimension(std::string name) : name(std::move(name)) {}
  Dimension(const char *name) : name(name) {}

  TenonDimension raw() const { return {size, name.c_str()}; }

  int64_t size = -1;
  std::string name;
};

/// Tensors are their names, and an empty name is one that is left out.
struct SourceNode {
  std::string name, type;
  std::vector<std::string> inputs, outputs;
  AttributeList attributes = {};
  std::string domain = {};
  int64_t version = 1;
};

/// What a model parser gets. It lists the parts of a file, in any order. Tenon
/// then sorts the nodes, applies flags such as --input-shape and --outputs, and
/// hands each node to a node parser of the format.
class Model {
public:
  explicit Model(TenonScope *scope) : scope(scope) {}

  /// The file's bytes.
  std::string_view content() const {
    return detail::getText(scope, TENON_MODEL_CONTENT);
  }
  std::string path() const {
    return std::string(detail::getText(scope, TENON_MODEL_PATH));
  }
  /// The value of --weights, or "".
  std::string weightsPath() const {
    return std::string(detail::getText(scope, TENON_MODEL_WEIGHTS_PATH));
  }

  void addInput(const std::string &name, DType dtype,
                const std::vector<Dimension> &shape) const {
    detail::call<&detail::Api::addInput>(scope, name.c_str(), dtype,
                                         detail::unwrapAll(shape).data(),
                                         shape.size());
  }
  /// Copies the elements.
  void addConstant(const std::string &name, const Tensor &tensor) const {
    Attribute constant(name, tensor);
    TenonAttribute raw = constant.raw();
    detail::call<&detail::Api::addConstant>(scope, &raw);
  }
  void addNode(const SourceNode &node) const {
    std::vector<const char *> names;
    for (const auto *list : {&node.inputs, &node.outputs})
      for (const std::string &name : *list)
        names.push_back(name.c_str());
    std::vector<TenonAttribute> attributes = detail::unwrapAll(node.attributes);
    TenonSourceNode raw{node.name.c_str(),
                        node.domain.c_str(),
                        node.type.c_str(),
                        node.version,
                        names.data(),
                        node.inputs.size(),
                        names.data() + node.inputs.size(),
                        node.outputs.size(),
                        attributes.data(),
                        attributes.size()};
    detail::call<&detail::Api::addNode>(scope, &raw);
  }
  void addOutput(const std::string &name) const {
    detail::call<&detail::Api::addOutput>(scope, name.c_str());
  }

  void warn(const std::string &message) const {
    detail::call<&detail::Api::warn>(scope, message.c_str());
  }

private:
  TenonScope *scope;
};

} // namespace tenon::plugin

#endif // TENON_PLUGIN_CPP_MODEL_H
