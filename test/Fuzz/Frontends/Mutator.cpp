// Mutations of protobuf messages, by reflection, and of text.

#include "Mutator.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace tenon::fuzz;
using Field = google::protobuf::FieldDescriptor;

size_t tenon::fuzz::store(std::string_view bytes, uint8_t *out,
                          size_t maxSize) {
  if (bytes.size() > maxSize)
    return 0;
  std::ranges::copy(bytes, out);
  return bytes.size();
}

void tenon::fuzz::walk(Message &root,
                       const std::function<void(Message &)> &visit) {
  visit(root);
  const auto &access = *root.GetReflection();
  std::vector<const Field *> fields;
  access.ListFields(root, &fields);
  for (const Field *field : fields) {
    if (field->cpp_type() != Field::CPPTYPE_MESSAGE)
      continue;
    if (!field->is_repeated())
      walk(*access.MutableMessage(&root, field), visit);
    else
      for (int i = 0; i < access.FieldSize(root, field); ++i)
        walk(*access.MutableRepeatedMessage(&root, field, i), visit);
  }
}

void tenon::fuzz::fitToShape(std::string &data, std::span<const int64_t> shape,
                             int64_t elementBytes) {
  constexpr int64_t maxBytes = 1 << 14;
  int64_t size = elementBytes;
  for (int64_t extent : shape) {
    if (extent < 0 || extent > maxBytes || size * extent > maxBytes)
      return;
    size *= extent;
  }
  while (!data.empty() && std::ssize(data) < size)
    data += data;
  data.resize(size);
}

//===----------------------------------------------------------------------===//
// Numbers
//===----------------------------------------------------------------------===//

int64_t Mutator::changeInteger(int64_t value) {
  static constexpr int powers[] = {4, 5, 6, 7, 8, 16, 24, 30, 31, 32, 48, 62};
  auto near = [&](uint64_t base) { return int64_t(base + below(3) - 1); };
  switch (below(8)) {
  case 0:
  case 1:
    return near(value);
  case 2:
    return near(uint64_t(1) << pick(powers)) * (oneIn(4) ? -1 : 1);
  case 3:
    return oneIn(2) ? near(INT64_MIN) : int64_t(below(40));
  default:
    return int64_t(below(9)) - 3;
  }
}

double Mutator::changeFloat(double value) {
  static constexpr double special[] = {0,    0.5,    1e-45, 1e-30,
                                       1e-9, 1e-3,   1e19,  INFINITY,
                                       1e30, 3.4e38, 0.999, NAN};
  if (oneIn(3))
    return oneIn(2) ? value * 2 : static_cast<double>(changeInteger(0));
  return pick(special) * (oneIn(4) ? -1 : 1);
}

//===----------------------------------------------------------------------===//
// Messages
//===----------------------------------------------------------------------===//

#define FOR_EACH_SCALAR(X)                                                     \
  X(INT32, Int32)                                                              \
  X(INT64, Int64)                                                              \
  X(UINT32, UInt32)                                                            \
  X(UINT64, UInt64)                                                            \
  X(FLOAT, Float)                                                              \
  X(DOUBLE, Double)                                                            \
  X(BOOL, Bool)                                                                \
  X(ENUM, EnumValue)                                                           \
  X(STRING, String)
#define GET(site, Name)                                                        \
  ((site).index < 0 ? (site).access().Get##Name(*(site).owner, (site).field)   \
                    : (site).access().GetRepeated##Name(                       \
                          *(site).owner, (site).field, (site).index))
#define SET(site, Name, value)                                                 \
  ((site).index < 0                                                            \
       ? (site).access().Set##Name((site).owner, (site).field, value)          \
       : (site).access().SetRepeated##Name((site).owner, (site).field,         \
                                           (site).index, value))

/// A field, or one element of a repeated field.
struct Mutator::Site {
  Message *owner;
  const Field *field;
  int index = -1;

  const google::protobuf::Reflection &access() const {
    return *owner->GetReflection();
  }
  int getLength() const { return access().FieldSize(*owner, field); }
  Message &getMessage() const {
    return index < 0 ? *access().MutableMessage(owner, field)
                     : *access().MutableRepeatedMessage(owner, field, index);
  }

  /// A new last element, or the field itself if it is not repeated.
  Site append() const {
    if (!field->is_repeated())
      return *this;
    switch (field->cpp_type()) {
#define ADD(TYPE, Name)                                                        \
  case Field::CPPTYPE_##TYPE:                                                  \
    access().Add##Name(owner, field, {});                                      \
    break;
      FOR_EACH_SCALAR(ADD)
    case Field::CPPTYPE_MESSAGE:
      access().AddMessage(owner, field);
    }
    return {owner, field, getLength() - 1};
  }

  void copy(const Site &from) const {
    switch (field->cpp_type()) {
#define COPY(TYPE, Name)                                                       \
  case Field::CPPTYPE_##TYPE:                                                  \
    return SET(*this, Name, GET(from, Name));
      FOR_EACH_SCALAR(COPY)
    case Field::CPPTYPE_MESSAGE:
      // Either message may hold the other.
      std::string bytes = from.getMessage().SerializePartialAsString();
      (void)getMessage().ParsePartialFromString(bytes);
    }
  }

  void remove() const {
    if (index < 0)
      return access().ClearField(owner, field);
    for (int i = index + 1; i < getLength(); ++i)
      access().SwapElements(owner, field, i - 1, i);
    access().RemoveLast(owner, field);
  }
};

/// One element stands for each list of scalars, so that weights and the like
/// take few of the changes.
std::vector<Mutator::Site> Mutator::findSites(Message &root) {
  std::vector<Site> sites;
  walk(root, [&](Message &message) {
    std::vector<const Field *> fields;
    message.GetReflection()->ListFields(message, &fields);
    for (const Field *field : fields) {
      Site &site = sites.emplace_back(Site{&message, field});
      if (field->is_repeated())
        site.index = static_cast<int>(below(site.getLength()));
    }
  });
  return sites;
}

void Mutator::changeText(std::string &text, const Site &site,
                         std::span<const Site> all) {
  std::string_view name = site.field->name();
  if (name == "op" || name == "op_type" || name == "custom_code") {
    text = pick(opNames);
  } else if ((name == "raw_data" || name == "tensor_content" ||
              name == "data") &&
             text.size() >= 4) {
    size_t width = text.size() >= 8 && oneIn(2) ? 8 : 4;
    char *element = &text[below(text.size() / width) * width];
    int64_t integer = changeInteger(static_cast<int8_t>(*element));
    auto real = static_cast<float>(changeFloat(1));
    if (width == 4 && oneIn(3))
      std::memcpy(element, &real, width);
    else
      std::memcpy(element, &integer, width);
  } else if (oneIn(8)) {
    text.clear();
  } else if (name == "s" || name == "strings" || name == "string_data" ||
             site.field->type() == Field::TYPE_BYTES || oneIn(8)) {
    size_t size = text.size();
    text.resize(size + 16);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(text.data()), size,
                                 text.size()));
  } else {
    // Most strings are names, which mean something only if they come twice.
    for (int attempt = 0; attempt < 32; ++attempt)
      if (const Site &other = pick(all);
          other.field->name() == "name" || other.field->name() == "output")
        if (other.field->cpp_type() == Field::CPPTYPE_STRING)
          text = GET(other, String);
  }
}

void Mutator::changeValue(const Site &site, std::span<const Site> all) {
  switch (site.field->cpp_type()) {
  case Field::CPPTYPE_INT32: {
    int64_t value = changeInteger(GET(site, Int32));
    return SET(site, Int32, std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
  }
  case Field::CPPTYPE_INT64:
    return SET(site, Int64, changeInteger(GET(site, Int64)));
  case Field::CPPTYPE_UINT32:
    return SET(site, UInt32, changeInteger(GET(site, UInt32)));
  case Field::CPPTYPE_UINT64:
    return SET(site, UInt64, changeInteger(GET(site, UInt64)));
  case Field::CPPTYPE_FLOAT:
    return SET(site, Float, changeFloat(GET(site, Float)));
  case Field::CPPTYPE_DOUBLE:
    return SET(site, Double, changeFloat(GET(site, Double)));
  case Field::CPPTYPE_BOOL:
    return SET(site, Bool, !GET(site, Bool));
  case Field::CPPTYPE_ENUM: {
    const auto &choices = *site.field->enum_type();
    int choice = static_cast<int>(below(choices.value_count()));
    return SET(site, EnumValue, choices.value(choice)->number());
  }
  case Field::CPPTYPE_STRING: {
    std::string text = GET(site, String);
    changeText(text, site, all);
    return SET(site, String, text);
  }
  case Field::CPPTYPE_MESSAGE: {
    // This is how a field that the model leaves out gets a value.
    Message &message = site.getMessage();
    const auto &type = *message.GetDescriptor();
    // The other sites may not outlive a change to a oneof.
    Site inner{&message,
               type.field(static_cast<int>(below(type.field_count())))};
    inner = inner.append();
    changeValue(inner, {&inner, 1});
  }
  }
}

void Mutator::mutateOnce(Message &root) {
  std::vector<Site> sites = findSites(root);
  if (sites.empty())
    return;
  const Site &site = pick(sites);
  size_t choice = below(site.index < 0 ? 6 : 10);
  if (choice == 0) {
    site.remove();
  } else if (choice == 1) {
    cross(root, root);
  } else if (choice < 6) {
    changeValue(site, sites);
  } else if (choice == 6) {
    site.access().SwapElements(site.owner, site.field, site.index,
                               static_cast<int>(below(site.getLength())));
  } else if (choice == 7 && oneIn(4)) {
    site.access().ClearField(site.owner, site.field);
  } else if (choice == 7) {
    site.remove();
  } else {
    for (size_t count = oneIn(16) ? below(70) : 1; count > 0; --count)
      site.append().copy(site);
  }
}

void Mutator::mutate(Message &root) {
  do
    mutateOnce(root);
  while (oneIn(3));
}

void Mutator::cross(Message &root, Message &donor) {
  std::vector<Site> sites = findSites(donor);
  if (sites.empty())
    return;
  const Site &from = pick(sites);
  std::vector<Message *> owners;
  walk(root, [&](Message &message) {
    if (message.GetDescriptor() == from.owner->GetDescriptor())
      owners.push_back(&message);
  });
  if (owners.empty())
    return;
  Site to{pick(owners), from.field};
  if (from.index >= 0 && to.getLength() > 0 && oneIn(2))
    to.index = static_cast<int>(below(to.getLength()));
  else
    to = to.append();
  to.copy(from);
}

size_t Codec::mutate(uint8_t *data, size_t size, size_t maxSize,
                     unsigned seed) const {
  Mutator mutator(seed, opNames);
  if (mutator.oneIn(10))
    return LLVMFuzzerMutate(data, size, maxSize);
  std::unique_ptr<Message> model(prototype.New());
  std::string bytes(asText(data, size));
  if (read(bytes, *model)) {
    mutator.mutate(*model);
    bytes = write(*model, mutator);
  } else {
    mutator.mutate(bytes);
  }
  return store(bytes, data, maxSize);
}

size_t Codec::cross(std::string_view first, std::string_view second,
                    uint8_t *out, size_t maxSize, unsigned seed) const {
  Mutator mutator(seed, opNames);
  std::unique_ptr<Message> model(prototype.New()), donor(prototype.New());
  if (!read(first, *model) || !read(second, *donor))
    return 0;
  mutator.cross(*model, *donor);
  return store(write(*model, mutator), out, maxSize);
}

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

/// The stretches of `text` that have none of `separators`.
static std::vector<std::string_view> split(std::string_view text,
                                           std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start)
      parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

/// The fields of protobuf text, as "name: value" or "name { ... }".
static std::vector<std::string_view> findFields(std::string_view text) {
  std::vector<std::string_view> fields, words = split(text, " \t\r\n");
  std::vector<const char *> open;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i].ends_with(':') && i + 1 < words.size() && words[i + 1] != "{")
      fields.emplace_back(words[i].begin(), words[i + 1].end());
    if (words[i] == "{" && i > 0)
      open.push_back(words[i - 1].data());
    if (words[i] == "}" && !open.empty()) {
      fields.emplace_back(open.back(), words[i].end());
      open.pop_back();
    }
  }
  return fields.empty() ? split(text, "\n") : fields;
}

void Mutator::mutate(std::string &text) {
  std::vector<std::string_view> words = split(text, " \t\r\n\"',:=()[]<>{}"),
                                numbers, fields = findFields(text);
  if (words.empty() || fields.empty())
    return;
  std::ranges::copy_if(words, std::back_inserter(numbers), [](auto word) {
    return word.find_first_of("-0123456789") == 0;
  });
  auto replace = [&](std::string_view part, const std::string &with) {
    text.replace(part.data() - text.data(), part.size(), with);
  };
  size_t choice = below(10);
  if (choice < 5 && !numbers.empty()) {
    std::string_view number = pick(numbers);
    replace(number, oneIn(6) ? std::to_string(changeFloat(1))
                             : std::to_string(changeInteger(std::strtoll(
                                   std::string(number).c_str(), nullptr, 10))));
  } else if (choice < 6) {
    replace(pick(words), std::string(pick(words)));
  } else if (choice < 7) {
    std::erase_if(words, [&](std::string_view word) {
      return std::ranges::find(opNames, word) == opNames.end();
    });
    if (!words.empty())
      replace(pick(words), pick(opNames));
  } else if (choice < 9) {
    std::string_view field = pick(fields);
    replace(field, oneIn(2) ? "" : std::string(field) + " " += field);
  } else {
    cross(text, std::string(text));
  }
}

void Mutator::cross(std::string &text, std::string_view donor) {
  std::vector<std::string_view> here = findFields(text),
                                there = findFields(donor);
  if (here.empty() || there.empty())
    return;
  // A field belongs best beside one of its name, or beside its old neighbour.
  auto getName = [](auto field) {
    return field.substr(0, field.find_first_of(": "));
  };
  size_t source = below(there.size());
  std::string_view name = getName(there[source - (source > 0 && oneIn(2))]);
  std::string_view place = pick(here);
  for (int attempt = 0; attempt < 64 && getName(place) != name; ++attempt)
    place = pick(here);
  text.insert(place.data() + place.size() - text.data(),
              "\n" + std::string(there[source]) + "\n");
}
