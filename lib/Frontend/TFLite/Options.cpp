// Turns the options of a TFLite operator, and the quantization of its tensors,
// into attributes.

#include "File.h"

#include "flatbuffers/flexbuffers.h"
#include "flatbuffers/reflection_generated.h"
#include "tenon/Frontend/TFLite/Schema_bfbs_generated.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

static const reflection::Schema &getSchema() {
  return *reflection::GetSchema(schema::ModelBinarySchema::data());
}

static int64_t readInteger(const flatbuffers::Table &table,
                           const reflection::Field &field) {
  auto read = [&]<typename T>(T) -> int64_t {
    return table.GetField<T>(field.offset(),
                             static_cast<T>(field.default_integer()));
  };
  switch (field.type()->base_type()) {
  case reflection::Long:
    return read(int64_t());
  case reflection::Int:
    return read(int32_t());
  case reflection::Bool:
    return read(uint8_t()) != 0;
  default:
    return read(uint8_t());
  }
}

/// Null for a list that is left out.
static Attribute readList(Builder builder, const flatbuffers::Table &table,
                          const reflection::Field &field) {
  auto read = [&]<typename T>(T) {
    return toList(
        table.GetPointer<const flatbuffers::Vector<T> *>(field.offset()));
  };
  if (!table.CheckField(field.offset()))
    return {};
  if (field.type()->element() == reflection::Float)
    return builder.getDenseF64ArrayAttr(
        llvm::to_vector_of<double>(read(float())));
  return builder.getDenseI64ArrayAttr(
      field.type()->element() == reflection::Int
          ? llvm::to_vector_of<int64_t>(read(int32_t()))
          : llvm::to_vector_of<int64_t>(read(uint8_t())));
}

/// Whether `table` stores a field whose number is `first` or more.
static bool hasFieldFrom(const flatbuffers::Table &table, size_t first) {
  using flatbuffers::voffset_t;
  // A vtable starts with its own size, and has an entry for each field.
  size_t end = flatbuffers::ReadScalar<voffset_t>(table.GetVTable());
  for (size_t at = flatbuffers::FieldIndexToOffset(first); at < end;
       at += sizeof(voffset_t))
    if (table.CheckField(at))
      return true;
  return false;
}

Result<> tflite_frontend::readOptions(Builder builder,
                                      const schema::Operator &op,
                                      Node::Description &node) {
  const reflection::EnumVal *kind =
      getSchema()
          .enums()
          ->LookupByKey("tenon.tflite_frontend.schema.Options")
          ->values()
          ->LookupByKey(static_cast<int64_t>(op.options_type()));
  if (!op.options() || !kind || !kind->value())
    return {};
  const auto &table = *static_cast<const flatbuffers::Table *>(op.options());
  const auto &fields =
      *getSchema().objects()->Get(kind->union_type()->index())->fields();
  if (hasFieldFrom(table, fields.size()))
    return Failure("it has an option from a later version of the format, which "
                   "is not supported");
  for (const reflection::Field *field : fields) {
    if (field->deprecated())
      continue;
    StringRef name = toText(field->name());
    const reflection::Type &type = *field->type();
    if (type.base_type() == reflection::Vector) {
      if (Attribute list = readList(builder, table, *field))
        node.attributes.set(name, list);
    } else if (type.base_type() == reflection::Float) {
      float value = table.GetField<float>(field->offset(), 0);
      (value == 0 ? node.defaults : node.attributes)
          .set(name, builder.getF64FloatAttr(value));
    } else {
      int64_t number = readInteger(table, *field);
      Attribute value = builder.getI64IntegerAttr(number);
      if (type.index() >= 0) {
        const reflection::EnumVal *choice = getSchema()
                                                .enums()
                                                ->Get(type.index())
                                                ->values()
                                                ->LookupByKey(number);
        if (!choice)
          return Failure("the option '", name.str(), "' has the unknown value ",
                         number);
        value = builder.getStringAttr(toText(choice->name()));
      }
      (number == field->default_integer() ? node.defaults : node.attributes)
          .set(name, value);
    }
  }
  return {};
}

/// Null for what no attribute can hold.
static Attribute readScalar(Builder builder, flexbuffers::Reference value) {
  if (value.IsFloat())
    return builder.getF64FloatAttr(value.AsDouble());
  if (value.IsIntOrUint() || value.IsBool())
    return builder.getI64IntegerAttr(value.AsInt64());
  if (value.IsString())
    return builder.getStringAttr(value.AsString().str());
  if (!value.IsBlob())
    return {};
  return builder.getStringAttr(llvm::toStringRef(
      ArrayRef(value.AsBlob().data(), value.AsBlob().size())));
}

static Attribute readValue(Builder builder, flexbuffers::Reference value) {
  if (!value.IsAnyVector() || value.IsMap())
    return readScalar(builder, value);
  SmallVector<Attribute> items;
  auto collect = [&](const auto &list) {
    for (size_t i = 0; i < list.size(); ++i)
      items.push_back(readScalar(builder, list[i]));
  };
  if (value.IsTypedVector())
    collect(value.AsTypedVector());
  else if (value.IsFixedTypedVector())
    collect(value.AsFixedTypedVector());
  else
    collect(value.AsVector());

  SmallVector<int64_t> integers;
  SmallVector<double> numbers;
  for (Attribute item : items) {
    if (auto integer = dyn_cast_or_null<IntegerAttr>(item))
      numbers.push_back(
          static_cast<double>(integers.emplace_back(integer.getInt())));
    if (auto number = dyn_cast_or_null<FloatAttr>(item))
      numbers.push_back(number.getValueAsDouble());
  }
  if (integers.size() == items.size())
    return builder.getDenseI64ArrayAttr(integers);
  if (numbers.size() == items.size())
    return builder.getDenseF64ArrayAttr(numbers);
  if (llvm::all_of(items, llvm::IsaAndPresentPred<StringAttr>))
    return builder.getArrayAttr(items);
  return {};
}

namespace {
struct FlexBuffer {
  explicit FlexBuffer(StringRef bytes) : copy(bytes.size() + 8) {
    llvm::copy(bytes, copy.begin());
    std::vector<uint8_t> visited;
    if (bytes.size() >= 3 &&
        flexbuffers::VerifyBuffer(copy.data(), bytes.size(), &visited))
      root = flexbuffers::GetRoot(copy.data(), bytes.size());
  }

  /// It is aligned, and ends in zeros that stop the reading of any key.
  std::vector<uint8_t> copy;
  /// Null if the bytes are not a FlexBuffer.
  flexbuffers::Reference root;
};
} // namespace

std::optional<std::string> tflite_frontend::readFlexNode(StringRef bytes) {
  // The op's name comes first.
  FlexBuffer buffer(bytes);
  flexbuffers::Reference node = buffer.root.AsVector()[1];
  return node.IsString() ? std::optional(node.AsString().str()) : std::nullopt;
}

void tflite_frontend::readCustomOptions(Builder builder, StringRef bytes,
                                        NamedAttrList &attributes) {
  FlexBuffer buffer(bytes);
  bool isComplete = bytes.empty();
  if (buffer.root.IsMap()) {
    flexbuffers::Map map = buffer.root.AsMap();
    isComplete = true;
    for (size_t i = 0; i < map.Keys().size(); ++i) {
      // The verifier does not follow the offsets of keys.
      const char *key = map.Keys()[i].AsKey();
      auto place = reinterpret_cast<uintptr_t>(key) -
                   reinterpret_cast<uintptr_t>(buffer.copy.data());
      Attribute value = readValue(builder, map.Values()[i]);
      if (value && place < bytes.size() && *key)
        attributes.set(key, value);
      else
        isComplete = false;
    }
  }
  if (!isComplete)
    attributes.set("custom_options", builder.getStringAttr(bytes));
}

Result<> tflite_frontend::describePort(Builder builder,
                                       const schema::Tensor &tensor,
                                       const std::string &port,
                                       NamedAttrList &attributes) {
  attributes.set(port + ".dtype",
                 builder.getStringAttr(getDTypeName(tensor.type())));
  if (int bits = getPackedBits(tensor.type()))
    attributes.set(port + ".bits", builder.getI64IntegerAttr(bits));
  const schema::Quantization *quantization = tensor.quantization();
  if (!quantization)
    return {};
  std::string subject = "'" + toText(tensor.name()).str() + "'";
  if (quantization->scheme())
    return Failure(subject, " is not quantized per tensor or per channel, "
                            "which is not supported");
  auto scales = llvm::to_vector_of<double>(toList(quantization->scale()));
  if (scales.empty() || (scales.size() == 1 && scales[0] == 0))
    return {};
  if (!llvm::all_of(scales,
                    [](double s) { return std::isfinite(s) && s >= 0; }))
    return Failure(subject, " has a scale that is negative or not finite");

  // A FlatBuffer need not align a list to more than 4 bytes.
  const auto *stored = quantization->zero_point();
  std::vector<int64_t> zeros(stored ? stored->size() : 0);
  if (!zeros.empty())
    std::memcpy(zeros.data(), stored->Data(), zeros.size() * sizeof(int64_t));
  if (zeros.size() <= 1)
    zeros.resize(scales.size(), zeros.empty() ? 0 : int64_t(zeros[0]));
  if (zeros.size() != scales.size())
    return Failure(subject, " has ", countOf(scales.size(), "scale"), ", but ",
                   countOf(zeros.size(), "zero point"));
  if (!llvm::all_of(zeros, llvm::isInt<17>))
    return Failure(subject, " has a zero point that is out of range");
  attributes.set(port + ".scale", builder.getDenseF64ArrayAttr(scales));
  attributes.set(port + ".zero_point", builder.getDenseI64ArrayAttr(zeros));
  attributes.set(
      port + ".quantized_dimension",
      builder.getI64IntegerAttr(quantization->quantized_dimension()));
  return {};
}
