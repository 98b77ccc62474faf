// Reads the arguments of a rule. A wrong one throws an error with its place.

#ifndef TENON_LIB_BUILD_ATTRIBUTE_H
#define TENON_LIB_BUILD_ATTRIBUTE_H

#include "Project.h"
#include "llvm/Support/JSON.h"

namespace tenon::build {

/// A named argument of a rule, or a part of one.
struct Attribute {
  [[noreturn]] void failType(std::string_view wanted) const {
    starlark::failAt(position, "'", name, "' takes ", wanted,
                     " here, but got a value of ", "type ", value.getType());
  }

  Attribute getPart(const starlark::Value &part) const {
    call.heap.spend(1);
    return {call, name, part, position};
  }

  std::string getString() const {
    auto *string = value.getIf<starlark::String>();
    if (!string)
      failType("a string");
    const std::string &text = string->text;
    call.heap.spendOnText(sizeof(Setting) + text.size());
    if (text.empty() || llvm::StringRef(text).contains('\0') ||
        !llvm::json::isUTF8(text))
      starlark::failAt(position, "'", name, "' takes text, but got ",
                       call.heap.repr(value));
    return text;
  }

  /// A string or a number.
  std::string getWord() const {
    return value.getNumber() ? call.heap.repr(value) : getString();
  }

  std::vector<Attribute> getItems() const {
    std::vector<Attribute> items;
    if (auto *list = value.getIf<starlark::List>())
      for (const starlark::Value &item : list->items)
        items.push_back(getPart(item));
    else if (!value.isNone())
      failType("a list");
    return items;
  }

  std::vector<std::string> getStrings() const {
    std::vector<std::string> strings;
    for (const Attribute &item : getItems())
      strings.push_back(item.getString());
    return strings;
  }

  std::vector<std::pair<std::string, Attribute>> getEntries() const {
    std::vector<std::pair<std::string, Attribute>> entries;
    if (auto *dict = value.getIf<starlark::Dict>())
      for (const auto &[key, item] : dict->entries)
        entries.emplace_back(getPart(key).getString(), getPart(item));
    else if (!value.isNone())
      failType("a dict");
    return entries;
  }

  Reference refer(std::string to) const {
    Reference reference{std::move(to), call.interpreter.getTrace()};
    call.heap.spend(reference.trace.frames.size());
    reference.trace.frames.back().position = position;
    return reference;
  }

  /// A target, or a path that no program can take for a flag.
  Reference getFile() const {
    std::string path = getString();
    return refer(path[0] == '-' || path[0] == '@' ? "./" + path : path);
  }

  Reference getLabel() const {
    std::string label = getString();
    if (label[0] != ':')
      starlark::failAt(position, "'", name,
                       "' takes a target; write \":", label, "\"");
    return refer(label);
  }

  std::vector<Reference> getEach(Reference (Attribute::*get)() const) const {
    std::vector<Reference> references;
    for (const Attribute &item : getItems())
      references.push_back((item.*get)());
    return references;
  }

  const Attribute &require() const {
    if (value.isNone())
      starlark::fail(call.name, "() needs the argument '", name, "'");
    return *this;
  }

  starlark::Call &call;
  std::string name;
  starlark::Value value;
  starlark::Position position;
};

inline Attribute take(starlark::Call &call, const std::string &name) {
  auto found =
      std::ranges::find(call.named, name, &starlark::NamedArgument::name);
  starlark::Position position =
      found == call.named.end() ? starlark::Position() : found->position;
  return {call, name, call.take(name), position};
}

} // namespace tenon::build

#endif // TENON_LIB_BUILD_ATTRIBUTE_H
