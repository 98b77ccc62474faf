// Making, walking, comparing and printing values.

#include "Value.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstring>

using namespace tenon;
using namespace tenon::starlark;

void Object::checkMutable() const {
  if (frozen)
    fail("this value is frozen, and cannot be changed");
  if (loops)
    fail("this value cannot be changed while a loop runs over it");
}

std::optional<double> Value::getNumber() const {
  if (const auto *number = std::get_if<double>(&state))
    return *number;
  return getInt() ? std::optional<double>(*getInt()) : std::nullopt;
}

std::string_view Value::getType() const {
  if (auto *list = getIf<List>(); list && list->isTuple)
    return "tuple";
  if (auto *function = getIf<Function>(); function && function->native)
    return "builtin_function_or_method";
  constexpr std::string_view names[] = {"NoneType", "bool",  "int",  "float",
                                        "string",   "list",  "dict", "range",
                                        "function", "struct"};
  return names[state.index()];
}

bool Value::isTrue() const {
  if (getBool())
    return *getBool();
  if (std::optional<double> number = getNumber())
    return *number != 0;
  return !isNone() &&
         (getIf<Function>() || getIf<Struct>() || Heap::getLength(*this) > 0);
}

void Value::failType(std::string_view what, std::string_view wanted) const {
  fail(what, " must be ", wanted, ", but its type is ", getType());
}

int64_t Value::toInt(std::string_view what) const {
  if (!getInt())
    failType(what, "an int");
  return *getInt();
}

const std::string &Value::toString(std::string_view what) const {
  if (!getIf<String>())
    failType(what, "a string");
  return getIf<String>()->text;
}

int64_t starlark::narrow(__int128 number) {
  if (number < INT64_MIN || number > INT64_MAX)
    fail("the result does not fit in 64 bits");
  return static_cast<int64_t>(number);
}

int64_t starlark::truncate(double number) {
  if (!(number >= -0x1p63 && number < 0x1p63))
    fail(formatFloat(number), " does not fit in an int");
  return static_cast<int64_t>(number);
}

std::string starlark::formatFloat(double number) {
  if (!std::isfinite(number))
    return std::isnan(number) ? "nan" : number > 0 ? "+inf" : "-inf";
  char buffer[32];
  std::string text(buffer, std::to_chars(buffer, std::end(buffer), number,
                                         std::chars_format::general)
                               .ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

size_t starlark::findText(std::string_view text, std::string_view part,
                          size_t from) {
  if (part.empty())
    return from;
  const void *found =
      memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char *>(found) - text.data()
               : std::string_view::npos;
}

static void checkDepth(int depth) {
  if (depth > maxNesting)
    fail("this value contains itself, or is nested more than ", maxNesting,
         " levels deep");
}

void Heap::spend(__int128 steps) {
  if (steps > stepsLeft)
    fail("the evaluation needs more than the limit of ", maxSteps, " steps");
  stepsLeft -= static_cast<int64_t>(steps);
}

Value Heap::makeString(std::string_view text) {
  spendOnText(text.size());
  auto *string = make<String>();
  string->text = text;
  return {string};
}

Value Heap::makeList(Values items, bool isTuple) {
  spend(items.size());
  auto *list = make<List>();
  list->items = std::move(items);
  list->isTuple = isTuple;
  return {list};
}

Value Heap::makeRange(__int128 start, __int128 stop, __int128 step) {
  if (step == 0)
    fail("the step may not be 0");
  auto *range = make<Range>();
  range->start = narrow(start);
  range->stop = narrow(stop);
  range->step = narrow(step);
  __int128 size = (stop - start + step + (step > 0 ? -1 : 1)) / step;
  range->size = narrow(std::max<__int128>(size, 0));
  return {range};
}

void Heap::freezeSince(size_t mark) {
  for (; mark < objects.size(); ++mark)
    objects[mark]->frozen = true;
}

std::string Heap::encodeKey(const Value &key, int depth) {
  checkDepth(depth);
  if (auto *list = key.getIf<List>(); list && list->isTuple) {
    std::string code = "(";
    for (const Value &item : list->items)
      code += encodeKey(item, depth + 1) + ",";
    spendOnText(code.size());
    return code + ")";
  }
  if (key.getIf<List>() || key.getIf<Dict>() || key.getIf<Range>() ||
      key.getIf<Struct>())
    fail("a ", key.getType(), " cannot be a key");
  if (auto *function = key.getIf<Function>())
    return joinText("@", reinterpret_cast<uintptr_t>(function));
  // 1.0 and 1 are the same key.
  const auto *number = std::get_if<double>(&key.state);
  if (number && *number == std::floor(*number) && *number >= -0x1p63 &&
      *number < 0x1p63)
    return repr({truncate(*number)});
  return repr(key);
}

Value *Heap::find(Dict &dict, const Value &key) {
  auto found = dict.index.find(encodeKey(key));
  return found == dict.index.end() ? nullptr : &found->second->second;
}

void Heap::insert(Dict &dict, const Value &key, const Value &value) {
  dict.checkMutable();
  auto [place, isNew] = dict.index.try_emplace(encodeKey(key));
  if (isNew) {
    spendOnText(sizeof(*place) + sizeof(dict.entries.front()));
    place->second = dict.entries.emplace(dict.entries.end(), key, value);
  }
  place->second->second = value;
}

std::optional<Value> Heap::erase(Dict &dict, const Value &key) {
  dict.checkMutable();
  auto node = dict.index.extract(encodeKey(key));
  if (!node)
    return std::nullopt;
  Value value = node.mapped()->second;
  dict.entries.erase(node.mapped());
  return value;
}

void Heap::update(Dict &dict, const Value &pairs) {
  dict.checkMutable();
  if (auto *other = pairs.getIf<Dict>()) {
    for (const auto &[key, value] : other->entries)
      insert(dict, key, value);
    return;
  }
  for (const Value &pair : getItems(pairs)) {
    Values parts = getItems(pair);
    if (parts.size() != 2)
      fail("an entry needs a key and a value, but this one has ",
           countOf(parts.size(), "item"));
    insert(dict, parts[0], parts[1]);
  }
}

void Heap::extend(List &list, const Value &sequence) {
  list.checkMutable();
  Values items = getItems(sequence);
  list.items.insert(list.items.end(), items.begin(), items.end());
}

void Heap::failMissingKey(const Dict &dict, const Value &key) {
  std::vector<std::string> names;
  for (const auto &entry : dict.entries)
    if (auto *name = entry.first.getIf<String>())
      names.push_back(name->text);
  fail("the dict has no key ", repr(key), suggestName(str(key), names));
}

void Heap::iterate(const Value &sequence,
                   const std::function<bool(Value)> &visit) {
  auto goOn = [&](const Value &item) {
    spend(1);
    return visit(item);
  };
  // After an error only frozen values are used, so it need not restore `loops`.
  if (auto *list = sequence.getIf<List>()) {
    ++list->loops;
    for (const Value &item : list->items)
      if (!goOn(item))
        break;
    --list->loops;
  } else if (auto *dict = sequence.getIf<Dict>()) {
    ++dict->loops;
    for (const auto &[key, value] : dict->entries)
      if (!goOn(key))
        break;
    --dict->loops;
  } else if (auto *range = sequence.getIf<Range>()) {
    for (int64_t i = 0; i < range->size && goOn(range->at(i));)
      ++i;
  } else {
    fail("a value of type ", sequence.getType(), " is not a sequence",
         sequence.getIf<String>() ? "; put it in a list, or use elems()" : "");
  }
}

Values Heap::getItems(const Value &sequence) {
  Values items;
  iterate(sequence, [&](Value item) {
    items.push_back(item);
    return true;
  });
  return items;
}

int64_t Heap::getLength(const Value &value) {
  if (auto *string = value.getIf<String>())
    return std::ssize(string->text);
  if (auto *list = value.getIf<List>())
    return std::ssize(list->items);
  if (auto *dict = value.getIf<Dict>())
    return std::ssize(dict->entries);
  if (auto *range = value.getIf<Range>())
    return range->size;
  fail("a value of type ", value.getType(), " has no length");
}

/// Exact for an int and a float. NaN equals itself and is above all else.
static int compareNumbers(const Value &a, const Value &b) {
  auto widen = [](const Value &value) {
    return value.getInt() ? static_cast<long double>(*value.getInt())
                          : static_cast<long double>(*value.getNumber());
  };
  long double x = widen(a), y = widen(b);
  if (std::isnan(x) || std::isnan(y))
    return std::isnan(x) - std::isnan(y);
  return (x > y) - (x < y);
}

bool Heap::equal(const Value &a, const Value &b, int depth) {
  checkDepth(depth);
  spend(1);
  if (a.state == b.state)
    return true;
  if (a.getNumber() && b.getNumber())
    return compareNumbers(a, b) == 0;
  if (a.getType() != b.getType())
    return false;
  if (a.getIf<String>())
    return compare(a, b) == 0;
  auto same = [&](const Value &x, const Value &y) {
    return equal(x, y, depth + 1);
  };
  if (auto *list = a.getIf<List>())
    return std::ranges::equal(list->items, b.getIf<List>()->items, same);
  if (auto *dict = a.getIf<Dict>())
    return getLength(a) == getLength(b) &&
           std::ranges::all_of(dict->entries, [&](const auto &entry) {
             Value *other = find(*b.getIf<Dict>(), entry.first);
             return other && same(entry.second, *other);
           });
  if (auto *record = a.getIf<Struct>())
    return std::ranges::equal(record->fields, b.getIf<Struct>()->fields,
                              [&](const auto &x, const auto &y) {
                                return x.first == y.first &&
                                       same(x.second, y.second);
                              });
  auto *x = a.getIf<Range>(), *y = b.getIf<Range>();
  return x && x->size == y->size && (x->size < 1 || x->start == y->start) &&
         (x->size < 2 || x->step == y->step);
}

int Heap::compare(const Value &a, const Value &b, int depth) {
  checkDepth(depth);
  spend(1);
  if (a.getNumber() && b.getNumber())
    return compareNumbers(a, b);
  if (a.getBool() && b.getBool())
    return *a.getBool() - *b.getBool();
  if (auto *x = a.getIf<String>(), *y = b.getIf<String>(); x && y) {
    spendOnText(std::min(x->text.size(), y->text.size()));
    return x->text.compare(y->text);
  }
  auto *x = a.getIf<List>(), *y = b.getIf<List>();
  if (!x || !y || x->isTuple != y->isTuple)
    fail("values of types ", a.getType(), " and ", b.getType(),
         " have no order");
  for (size_t i = 0; i < x->items.size() && i < y->items.size(); ++i)
    if (!equal(x->items[i], y->items[i], depth + 1))
      return compare(x->items[i], y->items[i], depth + 1);
  return compareNumbers({getLength(a)}, {getLength(b)});
}

static std::string quote(std::string_view text) {
  constexpr std::string_view special = "\a\b\f\n\r\t\v\\\"";
  std::string quoted = "\"";
  for (char c : text) {
    char escape[] = {c, 0, 0, 0, 0};
    if (size_t i = special.find(c); i != std::string_view::npos)
      std::snprintf(escape, sizeof(escape), "\\%c", "abfnrtv\\\""[i]);
    else if (auto byte = static_cast<uint8_t>(c); byte < ' ' || byte == 0x7F)
      std::snprintf(escape, sizeof(escape), "\\x%02x", byte);
    quoted += escape;
  }
  return quoted + "\"";
}

std::string Heap::repr(const Value &value, int depth) {
  checkDepth(depth);
  std::string text;
  auto add = [&](const Value &item, const char *separator) {
    text += (text.empty() ? "" : separator) + repr(item, depth + 1);
  };
  if (value.isNone()) {
    text = "None";
  } else if (value.getBool()) {
    text = *value.getBool() ? "True" : "False";
  } else if (value.getInt()) {
    text = std::to_string(*value.getInt());
  } else if (std::optional<double> number = value.getNumber()) {
    text = formatFloat(*number);
  } else if (auto *string = value.getIf<String>()) {
    text = quote(string->text);
  } else if (auto *list = value.getIf<List>()) {
    for (const Value &item : list->items)
      add(item, ", ");
    text = !list->isTuple ? "[" + text + "]"
                          : "(" + text + (list->items.size() == 1 ? ",)" : ")");
  } else if (auto *dict = value.getIf<Dict>()) {
    for (const auto &[key, item] : dict->entries) {
      add(key, ", ");
      add(item, ": ");
    }
    text = "{" + text + "}";
  } else if (auto *range = value.getIf<Range>()) {
    if (range->start != 0 || range->step != 1)
      add({range->start}, "");
    add({range->stop}, ", ");
    if (range->step != 1)
      add({range->step}, ", ");
    text = "range(" + text + ")";
  } else if (auto *record = value.getIf<Struct>()) {
    for (const auto &[name, field] : record->fields) {
      text += (text.empty() ? "" : ", ") + name;
      add(field, " = ");
    }
    text = "struct(" + text + ")";
  } else {
    auto *function = value.getIf<Function>();
    text = joinText(function->native ? "<built-in function " : "<function ",
                    function->name, ">");
  }
  spendOnText(text.size());
  return text;
}

std::string Heap::str(const Value &value) {
  auto *string = value.getIf<String>();
  if (!string)
    return repr(value);
  spendOnText(string->text.size());
  return string->text;
}
