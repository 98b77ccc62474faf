// Turns a graph's types, tensors and attributes into Tenon's.

#include "Values.h"

#include "Complex.h"
#include "tenon/Support/DataTypes.h"

using namespace tenon;
using namespace tenon::tf_frontend;

const graphdef::Value &tf_frontend::getAttribute(const graphdef::Node &node,
                                                 StringRef name) {
  for (const graphdef::NamedValue &entry : llvm::reverse(node.attr()))
    if (entry.key() == name)
      return entry.value();
  return graphdef::Value::default_instance();
}

std::string tf_frontend::getTypeName(int code) {
  switch (code) {
  case graphdef::DT_INVALID:
    return "";
  case graphdef::DT_FLOAT:
    return "float32";
  case graphdef::DT_DOUBLE:
    return "float64";
  case graphdef::DT_HALF:
    return "float16";
  default:
    if (!graphdef::ElementType_IsValid(code))
      return joinText("number ", code);
    return StringRef(graphdef::ElementType_Name(code)).drop_front(3).lower();
  }
}

std::string tf_frontend::findOutputType(const graphdef::Node &node,
                                        size_t index) {
  StringRef op = node.op();
  if (op.contains("Equal") || op.starts_with("Is") ||
      op.starts_with("Logical") ||
      llvm::is_contained({"Less", "Greater", "All", "Any"}, op))
    return "bool";
  if (op.starts_with("ResizeBi") || op == "CropAndResize")
    return "float32";
  // An attribute that has its default value may be left out.
  auto getTypeOr = [&](StringRef name, int fallback) {
    int code = getAttribute(node, name).type();
    return getTypeName(code ? code : fallback);
  };
  if (op.starts_with("IRFFT"))
    return getTypeOr("Treal", graphdef::DT_FLOAT);
  if (op.starts_with("FFT") || op.starts_with("IFFT") || op.starts_with("RFFT"))
    return getTypeOr("Tcomplex", graphdef::DT_COMPLEX64);
  if (op == "Complex" || op == "Conj")
    return getTypeOr(op == "Conj" ? "T" : "Tout", graphdef::DT_COMPLEX64);
  if (llvm::is_contained({"Angle", "ComplexAbs", "Imag", "Real"}, op))
    return getTypeOr("Tout", graphdef::DT_FLOAT);
  for (StringRef name :
       {"DstT", "out_type", "output_type", "dtype", "element_dtype"})
    if (int code = getAttribute(node, name).type())
      return getTypeName(code);
  if (op == "Where" || op.starts_with("Arg"))
    return "int64";
  if (op.starts_with("Shape") || op.starts_with("NonMax") || op == "Rank" ||
      op == "Size" || (op == "TopKV2" && index == 1))
    return "int32";
  for (StringRef name : {"Tout", "T", "Tparams", "Tidx"}) {
    const graphdef::Value &value = getAttribute(node, name);
    if (index < static_cast<size_t>(value.list().type_size()))
      return getTypeName(value.list().type(static_cast<int>(index)));
    if (value.type())
      return getTypeName(value.type());
  }
  return "";
}

/// Writes the low `width` bytes of each value, of which `parts` in a row make
/// an element. The last element stands for all that the list leaves out.
template <typename List>
static Result<> spread(const List &values, size_t width,
                       MutableArrayRef<char> bytes, size_t parts = 1) {
  width *= parts;
  size_t count = bytes.size() / width, given = values.size() / parts;
  if (given > count)
    return Failure("it has ", countOf(given, "value"), " for ",
                   countOf(count, "element"));
  if (given == 0)
    llvm::fill(bytes, 0);
  for (size_t i = 0; given && i < count; ++i)
    std::memcpy(&bytes[i * width],
                values.data() + std::min(i, given - 1) * parts, width);
  return {};
}

static Result<> readValues(const graphdef::Tensor &tensor, size_t width,
                           MutableArrayRef<char> bytes) {
  switch (tensor.dtype()) {
  case graphdef::DT_FLOAT:
    return spread(tensor.float_val(), width, bytes);
  case graphdef::DT_DOUBLE:
    return spread(tensor.double_val(), width, bytes);
  case graphdef::DT_COMPLEX64:
    return spread(tensor.scomplex_val(), width, bytes, 2);
  case graphdef::DT_COMPLEX128:
    return spread(tensor.dcomplex_val(), width, bytes, 2);
  case graphdef::DT_HALF:
  case graphdef::DT_BFLOAT16:
    return spread(tensor.half_val(), width, bytes);
  case graphdef::DT_BOOL:
    return spread(tensor.bool_val(), width, bytes);
  case graphdef::DT_INT64:
    return spread(tensor.int64_val(), width, bytes);
  case graphdef::DT_UINT32:
    return spread(tensor.uint32_val(), width, bytes);
  case graphdef::DT_UINT64:
    return spread(tensor.uint64_val(), width, bytes);
  default:
    return spread(tensor.int_val(), width, bytes);
  }
}

Result<ElementsAttr> tf_frontend::readTensor(MLIRContext &context,
                                             const graphdef::Tensor &tensor,
                                             limits::Expansion &expansion) {
  std::string dtype = getTypeName(tensor.dtype());
  if (dtype.empty())
    return Failure("it has no type");
  Type element = nn::getElementType(&context, getPartType(dtype));
  if (!element)
    return Failure("the type ", dtype, " is not supported");
  std::vector<int64_t> shape;
  for (const graphdef::Shape::Axis &axis : tensor.tensor_shape().dim())
    shape.push_back(axis.size());
  if (isComplex(dtype))
    shape.push_back(2);
  size_t width = nn::getElementBytes(element);
  auto size = tensorByteSize(shape, width);
  if (tensor.tensor_shape().unknown_rank() || !size)
    return Failure("its shape is unknown or too large");

  const std::string &content = tensor.tensor_content();
  if (!content.empty() && content.size() != *size)
    return Failure("it has ", countOf(content.size(), "byte"),
                   ", but its shape needs ", *size);
  if (content.empty())
    if (Result<> added =
            expansion.addBytes(*size - std::min(*size, tensor.ByteSizeLong()));
        !added)
      return added.failure();
  std::vector<char> bytes(content.begin(), content.end());
  bytes.resize(*size);
  if (content.empty())
    if (Result<> read = readValues(tensor, width, bytes); !read)
      return read.failure();
  if (element.isInteger(1))
    for (char &byte : bytes)
      byte = static_cast<char>(byte != 0);
  return nn::makeElements(RankedTensorType::get(shape, element), bytes);
}

/// Null for a list of shapes, tensors or functions.
static Attribute readList(Builder &builder, const graphdef::List &list) {
  if (list.shape_size() || list.tensor_size() || list.func_size())
    return {};
  if (list.f_size())
    return builder.getDenseF64ArrayAttr(llvm::to_vector_of<double>(list.f()));
  SmallVector<Attribute> strings;
  for (const std::string &text : list.s())
    strings.push_back(builder.getStringAttr(text));
  for (int code : list.type())
    strings.push_back(builder.getStringAttr(getTypeName(code)));
  if (!strings.empty())
    return builder.getArrayAttr(strings);
  auto numbers = llvm::to_vector_of<int64_t>(list.i());
  llvm::append_range(numbers, list.b());
  return builder.getDenseI64ArrayAttr(numbers);
}

static Result<Attribute> readValue(Builder &builder,
                                   const graphdef::Value &value,
                                   limits::Expansion &expansion) {
  switch (value.kind_case()) {
  case graphdef::Value::kList:
    return readList(builder, value.list());
  case graphdef::Value::kS:
    return Attribute(builder.getStringAttr(value.s()));
  case graphdef::Value::kI:
    return Attribute(builder.getI64IntegerAttr(value.i()));
  case graphdef::Value::kB:
    return Attribute(builder.getI64IntegerAttr(value.b()));
  case graphdef::Value::kF:
    return Attribute(builder.getF64FloatAttr(value.f()));
  case graphdef::Value::kType:
    return Attribute(builder.getStringAttr(getTypeName(value.type())));
  case graphdef::Value::kShape: {
    SmallVector<int64_t> sizes;
    for (const graphdef::Shape::Axis &axis : value.shape().dim())
      sizes.push_back(axis.size());
    return value.shape().unknown_rank() ? Attribute()
                                        : builder.getDenseI64ArrayAttr(sizes);
  }
  case graphdef::Value::kTensor: {
    Result<ElementsAttr> tensor =
        readTensor(*builder.getContext(), value.tensor(), expansion);
    if (!tensor)
      return tensor.failure();
    return Attribute(*tensor);
  }
  case graphdef::Value::kFunc:
    return Attribute();
  case graphdef::Value::kPlaceholder:
    return Failure("a value that the function's caller gives is not supported");
  default:
    return Failure("it has no value");
  }
}

Result<> tf_frontend::readAttributes(MLIRContext &context,
                                     const graphdef::Node &node,
                                     NamedAttrList &attributes,
                                     limits::Expansion &expansion) {
  Builder builder(&context);
  for (const graphdef::NamedValue &entry : node.attr()) {
    if (entry.key().empty())
      return Failure("an attribute has no name");
    if (entry.key().starts_with('_'))
      continue;
    Result<Attribute> value = readValue(builder, entry.value(), expansion);
    if (!value)
      return Failure("the attribute '", entry.key(), "': ", value.message());
    if (*value)
      attributes.set(entry.key(), *value);
  }
  return {};
}

Result<> tf_frontend::readNodeAttributes(MLIRContext &context, StringRef bytes,
                                         NamedAttrList &attributes) {
  graphdef::Node node;
  if (!node.ParseFromString(std::string_view(bytes)))
    return Failure("its options are not a valid NodeDef");
  limits::Expansion expansion;
  return readAttributes(context, node, attributes, expansion);
}
