// Fuzzes the ONNX frontend, with binary and text models.

#include "Import.h"
#include "Mutator.h"
#include "onnx/defs/schema.h"

using namespace tenon::fuzz;
using google::protobuf::DynamicCastMessage;

static void fitData(onnx::TensorProto &tensor) {
  // By the number of the data type.
  static constexpr int widths[] = {1, 4, 1, 1, 2, 2, 4,  8, 1,
                                   1, 2, 8, 4, 8, 8, 16, 2};
  auto type = static_cast<size_t>(tensor.data_type());
  if (type == onnx::TensorProto::STRING)
    return;
  if (!tensor.int64_data().empty())
    tensor.set_raw_data(tensor.int64_data().data(),
                        tensor.int64_data_size() * sizeof(int64_t));
  else if (!tensor.float_data().empty())
    tensor.set_raw_data(tensor.float_data().data(),
                        tensor.float_data_size() * sizeof(float));
  tensor.clear_int64_data();
  tensor.clear_float_data();
  if (type < std::size(widths) && tensor.int32_data().empty())
    fitToShape(*tensor.mutable_raw_data(), tensor.dims(), widths[type]);
}

/// Gives a node an attribute that its op has, for later changes to work on.
static void addAttribute(onnx::NodeProto &node, Mutator &mutator) {
  const onnx::OpSchema *schema =
      onnx::OpSchemaRegistry::Schema(node.op_type(), node.domain());
  if (!schema || schema->attributes().empty())
    return;
  const auto &[name, known] = *std::next(
      schema->attributes().begin(),
      static_cast<ptrdiff_t>(mutator.below(schema->attributes().size())));
  for (const onnx::AttributeProto &attribute : node.attribute())
    if (attribute.name() == name)
      return;
  onnx::AttributeProto &attribute = *node.add_attribute() = known.default_value;
  attribute.set_name(name);
  attribute.set_type(known.type);
  if (known.type == onnx::AttributeProto::INT)
    attribute.set_i(static_cast<int64_t>(mutator.below(4)));
  if (known.type == onnx::AttributeProto::INTS)
    attribute.mutable_ints()->resize(static_cast<int>(mutator.below(5)), 1);
}

/// Makes an input a constant, since parsers do far more with those.
static void freezeInput(onnx::GraphProto &graph, Mutator &mutator) {
  if (graph.input().empty())
    return;
  const onnx::ValueInfoProto &input =
      graph.input(static_cast<int>(mutator.below(graph.input_size())));
  for (const onnx::TensorProto &tensor : graph.initializer())
    if (tensor.name() == input.name())
      return;
  onnx::TensorProto &tensor = *graph.add_initializer();
  tensor.set_name(input.name());
  tensor.set_data_type(input.type().tensor_type().elem_type());
  for (const auto &dimension : input.type().tensor_type().shape().dim())
    tensor.add_dims(dimension.dim_value());
  if (tensor.data_type() == onnx::TensorProto::FLOAT)
    tensor.add_float_data(static_cast<float>(mutator.below(3)));
  else
    tensor.add_int64_data(static_cast<int64_t>(mutator.below(3)));
}

static std::string writeModel(Message &model, Mutator &mutator) {
  bool fits = !mutator.oneIn(8), adds = mutator.oneIn(8);
  walk(model, [&](Message &part) {
    if (auto *tensor = DynamicCastMessage<onnx::TensorProto>(&part);
        tensor && fits)
      fitData(*tensor);
    if (auto *node = DynamicCastMessage<onnx::NodeProto>(&part);
        node && adds && mutator.oneIn(2))
      addAttribute(*node, mutator);
    if (auto *graph = DynamicCastMessage<onnx::GraphProto>(&part);
        graph && mutator.oneIn(10))
      freezeInput(*graph, mutator);
  });
  return model.SerializeAsString();
}

static const Codec &getCodec() {
  static const std::vector<std::string> ops = getOpNames("onnx");
  static const Codec codec{.prototype = onnx::ModelProto::default_instance(),
                           .opNames = ops,
                           .write = writeModel};
  return codec;
}

TENON_FUZZ_MUTATOR(getCodec())

bool tenon::fuzz::tryInput(std::string_view bytes) {
  return importBytes("onnx", bytes);
}
