// Fuzzes the TensorFlow frontend, with binary and text graphs.

#include "GraphDef.pb.h"
#include "Import.h"
#include "Mutator.h"

using namespace tenon;
using namespace tenon::fuzz;

static void fitData(graphdef::Tensor &tensor) {
  std::vector<int64_t> shape;
  for (const graphdef::Shape::Axis &axis : tensor.tensor_shape().dim())
    shape.push_back(axis.size());
  graphdef::ElementType type = tensor.dtype();
  if (type == graphdef::DT_FLOAT || type == graphdef::DT_INT32 ||
      type == graphdef::DT_INT64)
    fitToShape(*tensor.mutable_tensor_content(), shape,
               type == graphdef::DT_INT64 ? 8 : 4);
  else
    tensor.clear_tensor_content();
}

static std::string writeModel(Message &graph, Mutator &mutator) {
  if (!mutator.oneIn(8))
    walk(graph, [](Message &part) {
      auto *tensor =
          google::protobuf::DynamicCastMessage<graphdef::Tensor>(&part);
      if (tensor && !tensor->tensor_content().empty())
        fitData(*tensor);
    });
  return graph.SerializeAsString();
}

static const Codec &getCodec() {
  static const std::vector<std::string> ops = getOpNames("tf");
  static const Codec codec{.prototype = graphdef::Graph::default_instance(),
                           .opNames = ops,
                           .write = writeModel};
  return codec;
}

TENON_FUZZ_MUTATOR(getCodec())

bool tenon::fuzz::tryInput(std::string_view bytes) {
  return importBytes("tf", bytes);
}
