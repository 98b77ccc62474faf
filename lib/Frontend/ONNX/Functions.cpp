// Function bodies: the standard's own, and binding one to a call.

#include "Functions.h"

#include "Ops.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static onnx::TypeProto describeType(Type type) {
  onnx::TypeProto proto;
  auto tensor = dyn_cast_or_null<RankedTensorType>(type);
  if (!tensor)
    return proto;
  std::string dtype = nn::getDTypeName(tensor.getElementType());
  for (int code = 0; code <= onnx::TensorProto::DataType_MAX; ++code)
    if (getDataTypeName(code) == dtype)
      proto.mutable_tensor_type()->set_elem_type(code);
  onnx::TensorShapeProto &shape = *proto.mutable_tensor_type()->mutable_shape();
  for (int64_t size : tensor.getShape()) {
    onnx::TensorShapeProto::Dimension &dimension = *shape.add_dim();
    if (!ShapedType::isDynamic(size))
      dimension.set_dim_value(size);
  }
  return proto;
}

/// The opset of the body to use. Any of them gives the op's meaning, since each
/// is read in the opset that it was written for.
static int chooseBody(ArrayRef<int> rising, int version) {
  const int *after = llvm::upper_bound(rising, version);
  return after == rising.begin() ? *after : after[-1];
}

Result<onnx::FunctionProto>
onnx_frontend::buildStandardFunction(const onnx::OpSchema &schema, int version,
                                     const onnx::NodeProto &call,
                                     ArrayRef<Type> types) {
  onnx::FunctionProto function;
  if (schema.HasFunction()) {
    function = *schema.GetFunction(
        chooseBody(schema.function_opset_versions(), version));
  } else {
    std::vector<onnx::TypeProto> protos;
    llvm::append_range(protos, llvm::map_range(types, describeType));
    if (!schema.BuildContextDependentFunction(
            onnx::FunctionBodyBuildContextImpl(call, protos), function,
            chooseBody(schema.context_dependent_function_opset_versions(),
                       version)))
      return Failure("the standard does not define this op for these "
                     "attributes and input types");
  }
  for (const auto &[name, attribute] : schema.attributes())
    if (attribute.default_value.has_type())
      *function.add_attribute_proto() = attribute.default_value;
  return function;
}

namespace {
struct Binding {
  Result<> apply(onnx::GraphProto &graph, llvm::StringSet<> leftOut) const;

  llvm::StringMap<const onnx::AttributeProto *> attributes;
  limits::Expansion &expansion;
};
} // namespace

Result<> Binding::apply(onnx::GraphProto &graph,
                        llvm::StringSet<> leftOut) const {
  for (const onnx::ValueInfoProto &input : graph.input())
    leftOut.erase(input.name());
  for (const onnx::TensorProto &tensor : graph.initializer())
    leftOut.erase(tensor.name());
  for (const onnx::NodeProto &node : graph.node())
    for (const std::string &output : node.output())
      leftOut.erase(output);

  if (Result<> added = expansion.addNodes(graph.node_size()); !added)
    return added;
  for (onnx::NodeProto &node : *graph.mutable_node()) {
    for (std::string &input : *node.mutable_input())
      if (leftOut.contains(input))
        input.clear();
    for (int i = node.attribute_size() - 1; i >= 0; --i) {
      onnx::AttributeProto &attribute = *node.mutable_attribute(i);
      Result<> done;
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g())
          done = apply(*attribute.mutable_g(), leftOut);
      } else if (const auto *value =
                     attributes.lookup(attribute.ref_attr_name())) {
        std::string name = attribute.name();
        attribute = *value;
        attribute.set_name(name);
        done = expansion.addBytes(value->ByteSizeLong());
        // A graph of the caller's is only counted: its names are its own.
        if (done && attribute.has_g())
          done = Binding{{}, expansion}.apply(*attribute.mutable_g(), {});
      } else {
        node.mutable_attribute()->DeleteSubrange(i, 1);
      }
      if (!done)
        return done;
    }
  }
  return {};
}

Result<> onnx_frontend::instantiate(const onnx::FunctionProto &function,
                                    const onnx::NodeProto &call,
                                    onnx::GraphProto &graph,
                                    limits::Expansion &expansion) {
  if (call.input_size() > function.input_size())
    return Failure("the function takes ",
                   countOf(function.input_size(), "input"), ", but is given ",
                   call.input_size());
  llvm::StringSet<> leftOut;
  for (int i = 0; i < function.input_size(); ++i) {
    if (i < call.input_size() && !call.input(i).empty())
      graph.add_input()->set_name(function.input(i));
    else
      leftOut.insert(function.input(i));
  }
  for (const std::string &output : function.output())
    graph.add_output()->set_name(output);
  if (Result<> added = expansion.addBytes(function.ByteSizeLong()); !added)
    return added;
  *graph.mutable_node() = function.node();

  Binding binding{{}, expansion};
  for (const onnx::AttributeProto &attribute : function.attribute_proto())
    binding.attributes[attribute.name()] = &attribute;
  for (const onnx::AttributeProto &attribute : call.attribute()) {
    if (!attribute.ref_attr_name().empty())
      return Failure("the attribute '", attribute.name(),
                     "' refers to another, which only a function's nodes may");
    binding.attributes[attribute.name()] = &attribute;
  }
  return binding.apply(graph, std::move(leftOut));
}
