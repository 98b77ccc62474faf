// Fuzzes the TFLite frontend. To be changed, a model becomes a protobuf message
// of a type that mirrors the FlatBuffers schema.

#include "Import.h"
#include "Mutator.h"
#include "flatbuffers/reflection.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "tenon/Frontend/TFLite/Schema_bfbs_generated.h"
#include "tenon/Frontend/TFLite/Schema_generated.h"

using namespace tenon::fuzz;
namespace protobuf = google::protobuf;
namespace schema = tenon::tflite_frontend::schema;
using flatbuffers::Table;
using flatbuffers::uoffset_t;
using Field = protobuf::FieldDescriptor;
using FieldProto = protobuf::FieldDescriptorProto;
using Offset = flatbuffers::Offset<void>;

static const reflection::Schema &getSchema() {
  return *reflection::GetSchema(schema::ModelBinarySchema::data());
}

//===----------------------------------------------------------------------===//
// The mirror: message N is table N, and a field's number is its offset in the
// vtable. A union is a oneof, with its member's number above that offset.
//===----------------------------------------------------------------------===//

constexpr int memberShift = 6;

static std::string getTypeName(int object) {
  return "T" + std::to_string(object);
}

static void mirror(const reflection::Field &source,
                   protobuf::DescriptorProto &message) {
  const reflection::Type &type = *source.type();
  auto add = [&](int number, const std::string &name) -> FieldProto & {
    FieldProto &field = *message.add_field();
    field.set_name(name);
    field.set_number(number);
    field.set_label(FieldProto::LABEL_OPTIONAL);
    return field;
  };
  if (type.base_type() == reflection::Union) {
    message.add_oneof_decl()->set_name(source.name()->str());
    for (const auto *member : *getSchema().enums()->Get(type.index())->values())
      if (int code = static_cast<int>(member->value())) {
        int number = code << memberShift | source.offset();
        FieldProto &field = add(number, "member" + std::to_string(number));
        field.set_type_name(getTypeName(member->union_type()->index()));
        field.set_oneof_index(message.oneof_decl_size() - 1);
      }
    return;
  }
  FieldProto &field = add(source.offset(), source.name()->str());
  bool isList = type.base_type() == reflection::Vector;
  reflection::BaseType element = isList ? type.element() : type.base_type();
  if (element == reflection::String || (isList && element == reflection::UByte))
    return field.set_type(FieldProto::TYPE_BYTES);
  if (isList)
    field.set_label(FieldProto::LABEL_REPEATED);
  if (element == reflection::Obj)
    return field.set_type_name(getTypeName(type.index()));
  field.set_type(element == reflection::Float ? FieldProto::TYPE_FLOAT
                                              : FieldProto::TYPE_INT64);
}

static const Message &makePrototype() {
  protobuf::FileDescriptorProto file;
  file.set_name("mirror");
  int root = 0;
  for (const reflection::Object *object : *getSchema().objects()) {
    if (object == getSchema().root_table())
      root = file.message_type_size();
    protobuf::DescriptorProto &message = *file.add_message_type();
    message.set_name(getTypeName(file.message_type_size() - 1));
    for (const reflection::Field *field : *object->fields())
      if (!field->deprecated() &&
          field->type()->base_type() != reflection::UType)
        mirror(*field, message);
  }
  static auto *pool = new protobuf::DescriptorPool;
  static auto *factory = new protobuf::DynamicMessageFactory;
  return *factory->GetPrototype(pool->BuildFile(file)->message_type(root));
}

static flatbuffers::voffset_t getSlot(const Field &field) {
  return field.number() % (1 << memberShift);
}

/// The slot that tells which member of a union is there.
static flatbuffers::voffset_t getKindSlot(const Field &field) {
  return getSlot(field) - sizeof(flatbuffers::voffset_t);
}

static const reflection::Type &getSourceType(const Field &field) {
  const auto &fields =
      *getSchema().objects()->Get(field.containing_type()->index())->fields();
  return *std::find_if(fields.begin(), fields.end(), [&](const auto *source) {
            return source->offset() == getSlot(field);
          })->type();
}

/// Calls `use` with a zero of the C++ type that stores a scalar.
template <typename Use>
static void withScalar(reflection::BaseType type, Use use) {
  if (type == reflection::Float)
    return use(float());
  size_t size = flatbuffers::GetTypeSize(type);
  size == 1   ? use(int8_t())
  : size == 2 ? use(int16_t())
  : size == 4 ? use(int32_t())
              : use(int64_t());
}

//===----------------------------------------------------------------------===//
// Reading and writing
//===----------------------------------------------------------------------===//

static void readTable(const Table &table, Message &message);

static void readField(const Table &table, const Field *field,
                      Message &message) {
  using flatbuffers::Vector;
  const protobuf::Reflection &access = *message.GetReflection();
  const reflection::Type &type = getSourceType(*field);
  const uint8_t *address = table.GetAddressOf(getSlot(*field));
  auto get = [&]<typename T>(T *) -> const T & {
    return *table.GetPointer<const T *>(getSlot(*field));
  };
  if (field->type() == Field::TYPE_BYTES) {
    const auto &bytes = get(static_cast<Vector<uint8_t> *>(nullptr));
    access.SetString(&message, field,
                     std::string(asText(bytes.data(), bytes.size())));
  } else if (field->message_type() && field->is_repeated()) {
    for (const Table *element :
         get(static_cast<Vector<flatbuffers::Offset<Table>> *>(nullptr)))
      readTable(*element, *access.AddMessage(&message, field));
  } else if (field->message_type()) {
    readTable(get(static_cast<Table *>(nullptr)),
              *access.MutableMessage(&message, field));
  } else if (field->is_repeated()) {
    withScalar(type.element(), [&]<typename T>(T value) {
      const auto &list = get(static_cast<Vector<T> *>(nullptr));
      for (size_t i = 0; i < list.size(); ++i) {
        std::memcpy(&value, list.Data() + i * sizeof(T), sizeof(T));
        if constexpr (std::is_integral_v<T>)
          access.AddInt64(&message, field, value);
        else
          access.AddFloat(&message, field, value);
      }
    });
  } else {
    withScalar(type.base_type(), [&]<typename T>(T value) {
      std::memcpy(&value, address, sizeof(T));
      if constexpr (std::is_integral_v<T>)
        access.SetInt64(&message, field, value);
      else
        access.SetFloat(&message, field, value);
    });
  }
}

static void readTable(const Table &table, Message &message) {
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field *field = message.GetDescriptor()->field(i);
    if (table.CheckField(getSlot(*field)) &&
        (!field->containing_oneof() ||
         table.GetField<uint8_t>(getKindSlot(*field), 0) ==
             field->number() >> memberShift))
      readField(table, field, message);
  }
}

static Offset writeTable(const Message &message,
                         flatbuffers::FlatBufferBuilder &out);

/// Writes what a table refers to. Gives null for a scalar, which it holds.
static Offset writeOutside(const Message &message, const Field *field,
                           flatbuffers::FlatBufferBuilder &out) {
  const protobuf::Reflection &access = *message.GetReflection();
  // A string is a list of bytes with a zero after it.
  if (field->type() == Field::TYPE_BYTES)
    return out.CreateString(access.GetString(message, field)).Union();
  if (!field->is_repeated())
    return field->message_type()
               ? writeTable(access.GetMessage(message, field), out)
               : Offset();
  int length = access.FieldSize(message, field);
  if (field->message_type()) {
    std::vector<Offset> tables(length);
    for (int i = 0; i < length; ++i)
      tables[i] = writeTable(access.GetRepeatedMessage(message, field, i), out);
    return out.CreateVector(tables).Union();
  }
  Offset list;
  withScalar(getSourceType(*field).element(), [&]<typename T>(T) {
    std::vector<T> values(length);
    for (int i = 0; i < length; ++i)
      if constexpr (std::is_integral_v<T>)
        values[i] = static_cast<T>(access.GetRepeatedInt64(message, field, i));
      else
        values[i] = access.GetRepeatedFloat(message, field, i);
    list = out.CreateVector(values).Union();
  });
  return list;
}

static Offset writeTable(const Message &message,
                         flatbuffers::FlatBufferBuilder &out) {
  const protobuf::Reflection &access = *message.GetReflection();
  std::vector<const Field *> fields;
  access.ListFields(message, &fields);
  std::vector<Offset> offsets(fields.size());
  for (size_t i = 0; i < fields.size(); ++i)
    offsets[i] = writeOutside(message, fields[i], out);

  uoffset_t start = out.StartTable();
  for (size_t i = 0; i < fields.size(); ++i) {
    const Field *field = fields[i];
    if (field->containing_oneof())
      out.AddElement<uint8_t>(getKindSlot(*field),
                              field->number() >> memberShift);
    out.AddOffset(getSlot(*field), offsets[i]);
    if (offsets[i].IsNull())
      withScalar(getSourceType(*field).base_type(), [&]<typename T>(T) {
        if constexpr (std::is_integral_v<T>)
          out.AddElement(getSlot(*field),
                         static_cast<T>(access.GetInt64(message, field)));
        else
          out.AddElement(getSlot(*field), access.GetFloat(message, field));
      });
  }
  return out.EndTable(start);
}

static bool readModel(std::string_view bytes, Message &model) {
  const auto *data = reinterpret_cast<const uint8_t *>(bytes.data());
  flatbuffers::Verifier verifier(data, bytes.size(), {.max_tables = 10'000});
  if (!schema::VerifyModelBuffer(verifier))
    return false;
  readTable(*flatbuffers::GetAnyRoot(data), model);
  return true;
}

/// Few numbers that the mutator draws are those of an op.
static void changeOp(Message &part, Mutator &mutator) {
  const Field *code = part.GetDescriptor()->FindFieldByName("code");
  if (!code || !mutator.oneIn(2))
    return;
  const protobuf::Reflection &access = *part.GetReflection();
  access.ClearField(&part, part.GetDescriptor()->FindFieldByName("small_code"));
  access.SetInt64(&part, code,
                  static_cast<int>(mutator.pick(schema::EnumValuesBuiltin())));
}

static std::string writeModel(Message &model, Mutator &mutator) {
  if (mutator.oneIn(12))
    walk(model, [&](Message &part) { changeOp(part, mutator); });
  flatbuffers::FlatBufferBuilder out;
  out.Finish(writeTable(model, out), schema::ModelIdentifier());
  return std::string(asText(out.GetBufferPointer(), out.GetSize()));
}

static const Codec &getCodec() {
  static const std::vector<std::string> ops = getOpNames("tflite");
  static const Codec codec{makePrototype(), ops, readModel, writeModel};
  return codec;
}

TENON_FUZZ_MUTATOR(getCodec())

bool tenon::fuzz::tryInput(std::string_view bytes) {
  return importBytes("tflite", bytes);
}
