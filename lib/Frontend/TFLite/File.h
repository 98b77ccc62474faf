// Reads the parts of a TFLite file whose FlatBuffer has been verified.

#ifndef TENON_FRONTEND_TFLITE_FILE_H
#define TENON_FRONTEND_TFLITE_FILE_H

#include "SourceGraph.h"
#include "tenon/Frontend/TFLite/Schema_generated.h"
#include "tenon/Support/Limits.h"

namespace tenon::tflite_frontend {

/// A list that the file leaves out is empty.
template <typename T>
std::vector<typename flatbuffers::Vector<T>::return_type>
toList(const flatbuffers::Vector<T> *list) {
  if (!list)
    return {};
  return {list->begin(), list->end()};
}

inline StringRef toText(const flatbuffers::String *text) {
  return text ? StringRef(text->c_str(), text->size()) : "";
}

/// Bytes that are inside the FlatBuffer, or at `offset` in the file.
Result<StringRef> locateBytes(StringRef file,
                              const flatbuffers::Vector<uint8_t> *inside,
                              uint64_t offset, uint64_t size);

/// 0 for a type whose elements are whole bytes.
int getPackedBits(schema::TensorType type);

/// Integers of under 8 bits are read as 8-bit ones.
std::string getDTypeName(schema::TensorType type);

/// The dense value of a constant. A variable with no `bytes` is all zeros.
Result<ElementsAttr> readTensor(MLIRContext &context,
                                const schema::Tensor &tensor, StringRef bytes,
                                limits::Expansion &expansion);

/// An option that has its default value joins the node's defaults, and any
/// other its attributes, so that a parser need only refuse what has an effect.
Result<> readOptions(Builder builder, const schema::Operator &op,
                     Node::Description &node);

/// Adds the entries of a FlexBuffers map. Other bytes become one string, the
/// attribute `custom_options`.
void readCustomOptions(Builder builder, StringRef bytes,
                       NamedAttrList &attributes);

/// The serialized NodeDef in the options of a Flex op.
std::optional<std::string> readFlexNode(StringRef bytes);

/// Adds what a parser must know of a tensor, as "input0.scale" and the like.
Result<> describePort(Builder builder, const schema::Tensor &tensor,
                      const std::string &port, NamedAttrList &attributes);

/// One way into a model: a subgraph, and names for some of its tensors.
struct EntryPoint {
  int64_t subgraph = 0;
  SmallVector<std::pair<uint64_t, StringRef>> names;
};

/// The entry points that `signature` allows, the likeliest first. With an empty
/// one, those are the first subgraph and then all signatures.
Result<std::vector<EntryPoint>> findEntryPoints(const schema::Model &model,
                                                StringRef signature);

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_FILE_H
