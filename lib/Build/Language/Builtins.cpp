// The built-in functions, and the methods of lists and dicts.

#include "Interpreter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace tenon;
using namespace tenon::starlark;

namespace {

constexpr size_t anyNumber = SIZE_MAX;

/// A function that takes from `least` to `most` arguments, all unnamed.
Native taking(size_t least, size_t most, Value (*body)(Call &)) {
  return [=](Call &call) {
    call.expect(least, most);
    return body(call);
  };
}

Values getOptionalItems(Call &call) {
  return call.unnamed.empty() ? Values() : call.heap.getItems(call[0]);
}

std::string joinArguments(Call &call) {
  Value given = call.take("sep");
  call.expect(0, anyNumber);
  std::string text;
  for (size_t i = 0; i < call.unnamed.size(); ++i) {
    if (i)
      text += given.isNone() ? " " : given.toString("sep");
    call.heap.spendOnText(given.isNone() ? 0 : Heap::getLength(given));
    text += call.heap.str(call[i]);
  }
  return text;
}

Values applyKey(Call &call, const Value &key, Values items) {
  if (!key.isNone())
    for (Value &item : items)
      item = call.interpreter.call(key, {item});
  return items;
}

Value findExtreme(Call &call) {
  Value key = call.take("key");
  call.expect(1, anyNumber);
  Values items =
      call.unnamed.size() == 1 ? call.heap.getItems(call[0]) : call.unnamed;
  if (items.empty())
    fail(call.name, "() needs a sequence that is not empty");
  Values keys = applyKey(call, key, items);
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i)
    if (int order = call.heap.compare(keys[i], keys[best]);
        call.name == "max" ? order > 0 : order < 0)
      best = i;
  return items[best];
}

Value sorted(Call &call) {
  Value key = call.take("key");
  bool reverse = call.take("reverse").isTrue();
  call.expect(1, 1);
  Values items = call.heap.getItems(call[0]), result;
  Values keys = applyKey(call, key, items);
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](size_t a, size_t b) {
    int sign = call.heap.compare(keys[a], keys[b]);
    return sign == 0 ? a < b : (sign < 0) != reverse;
  });
  result.reserve(order.size());
  for (size_t index : order)
    result.push_back(items[index]);
  return call.heap.makeList(std::move(result));
}

Value convertToInt(Call &call) {
  if (Value base = call.take("base"); !base.isNone() && !call.unnamed.empty())
    call.unnamed.push_back(base);
  call.expect(1, 2);
  Value value = call[0];
  if (value.getIf<String>() || call.unnamed.size() == 2) {
    int64_t base = call.unnamed.size() == 2 ? call.getInt(1) : 10;
    if (base < 0 || base == 1 || base > 36)
      fail("the base must be 0 or from 2 to 36, but it is ", base);
    return {parseInt(call.getString(0), static_cast<int>(base))};
  }
  if (value.getBool())
    return {int64_t{*value.getBool()}};
  if (!value.getNumber())
    value.failType("the argument of int()", "a number, a bool or a string");
  return value.getInt() ? value : Value{truncate(*value.getNumber())};
}

Value convertToFloat(Call &call) {
  if (call.unnamed.empty() || call[0].getBool())
    return {call[0].isTrue() ? 1.0 : 0.0};
  std::optional<double> number = call[0].getNumber();
  return {number ? *number : parseFloat(call.getString(0))};
}

Value absolute(Call &call) {
  std::optional<double> number = call[0].getNumber();
  if (!number)
    call[0].failType("the argument of abs()", "a number");
  return std::signbit(*number) ? call.heap.unary("-", call[0]) : call[0];
}

Value enumerate(Call &call) {
  if (Value start = call.take("start");
      !start.isNone() && !call.unnamed.empty())
    call.unnamed.push_back(start);
  call.expect(1, 2);
  __int128 index = call.unnamed.size() == 2 ? call.getInt(1) : 0;
  Values items = call.heap.getItems(call[0]);
  for (Value &item : items)
    item = call.heap.makeTuple({{narrow(index++)}, item});
  return call.heap.makeList(std::move(items));
}

Value zip(Call &call) {
  int64_t count = call.unnamed.empty() ? 0 : INT64_MAX;
  for (const Value &sequence : call.unnamed)
    count = std::min(count, Heap::getLength(sequence));
  Values rows;
  for (int64_t i = 0; i < count; ++i)
    rows.push_back(call.heap.makeTuple({}));
  for (const Value &sequence : call.unnamed) {
    size_t row = 0;
    call.heap.iterate(sequence, [&](Value item) {
      if (row < rows.size())
        rows[row].getIf<List>()->items.push_back(item);
      return ++row < rows.size();
    });
  }
  return call.heap.makeList(std::move(rows));
}

Value range(Call &call) {
  size_t count = call.unnamed.size();
  return call.heap.makeRange(count > 1 ? call.getInt(0) : 0,
                             call.getInt(count > 1),
                             count > 2 ? call.getInt(2) : 1);
}

/// `any` and `all`, which both look for an item that settles the answer.
Value quantify(Call &call) {
  bool wanted = call.name == "any", found = false;
  call.heap.iterate(call[0], [&](Value item) {
    found = item.isTrue() == wanted;
    return !found;
  });
  return {found == wanted};
}

void updateDict(Call &call, Dict &dict) {
  std::vector<NamedArgument> named = std::move(call.named);
  call.named.clear();
  call.expect(0, 1);
  dict.checkMutable();
  if (!call[0].isNone())
    call.heap.update(dict, call[0]);
  for (const NamedArgument &argument : named)
    call.heap.insert(dict, call.heap.makeString(argument.name), argument.value);
}

bool hasMethod(Call &call) {
  if (auto *record = call[0].getIf<Struct>())
    return record->fields.contains(call.getString(1));
  return getMethods(call[0]).contains(call.getString(1));
}

Value listMethodNames(Call &call) {
  Values names;
  auto *record = call[0].getIf<Struct>();
  for (const std::string &name :
       record ? keysOf(record->fields) : keysOf(getMethods(call[0])))
    names.push_back(call.heap.makeString(name));
  return call.heap.makeList(std::move(names));
}

Values &changeItems(Call &call) {
  call.receiver.getIf<List>()->checkMutable();
  return call.receiver.getIf<List>()->items;
}

Value indexInList(Call &call) {
  const Values &items = call.receiver.getIf<List>()->items;
  int64_t size = std::ssize(items), end = clampBound(call[2], size, size);
  for (int64_t i = clampBound(call[1], size, 0); i < end; ++i)
    if (call.heap.equal(items[i], call[0]))
      return {i};
  fail("the list does not hold ", call.heap.repr(call[0]));
}

Value removeAt(Call &call, const Value &index) {
  Values &items = changeItems(call);
  auto place = items.begin() + checkIndex(index, std::ssize(items));
  call.heap.spendOnText(items.end() - place);
  Value item = *place;
  items.erase(place);
  return item;
}

Value insertInList(Call &call) {
  Values &items = changeItems(call);
  call.heap.spendOnText(items.size());
  items.insert(items.begin() +
                   clampBound({call.getInt(0)}, std::ssize(items), 0),
               call[1]);
  return {};
}

const Natives &getListMethods() {
  static const Natives methods = {
      {"append", taking(1, 1,
                        [](Call &call) {
                          changeItems(call).push_back(call[0]);
                          return Value();
                        })},
      {"clear", taking(0, 0,
                       [](Call &call) {
                         changeItems(call).clear();
                         return Value();
                       })},
      {"extend", taking(1, 1,
                        [](Call &call) {
                          call.heap.inPlace("+", call.receiver, call[0]);
                          return Value();
                        })},
      {"index", taking(1, 3, indexInList)},
      {"insert", taking(2, 2, insertInList)},
      {"pop", taking(0, 1,
                     [](Call &call) {
                       return removeAt(call, call.unnamed.empty()
                                                 ? Value{int64_t{-1}}
                                                 : call[0]);
                     })},
      {"remove", taking(1, 1, [](Call &call) {
         removeAt(call, indexInList(call));
         return Value();
       })}};
  return methods;
}

Dict &getDict(Call &call) { return *call.receiver.getIf<Dict>(); }

/// `keys`, `values` and `items`.
Value listEntries(Call &call) {
  Values items;
  for (const auto &[key, value] : getDict(call).entries)
    items.push_back(call.name == "keys" ? key
                    : call.name == "values"
                        ? value
                        : call.heap.makeTuple({key, value}));
  return call.heap.makeList(std::move(items));
}

/// `get` and `setdefault`.
Value lookUp(Call &call) {
  if (Value *found = call.heap.find(getDict(call), call[0]))
    return *found;
  if (call.name == "setdefault")
    call.heap.insert(getDict(call), call[0], call[1]);
  return call[1];
}

Value popKey(Call &call) {
  std::optional<Value> value = call.heap.erase(getDict(call), call[0]);
  if (!value && call.unnamed.size() < 2)
    call.heap.failMissingKey(getDict(call), call[0]);
  return value.value_or(call[1]);
}

Value popEntry(Call &call) {
  if (getDict(call).entries.empty())
    fail("the dict is empty");
  auto [key, value] = getDict(call).entries.front();
  call.heap.erase(getDict(call), key);
  return call.heap.makeTuple({key, value});
}

Value clearDict(Call &call) {
  getDict(call).checkMutable();
  getDict(call) = {};
  return {};
}

const Natives &getDictMethods() {
  static const Natives methods = {{"clear", taking(0, 0, clearDict)},
                                  {"get", taking(1, 2, lookUp)},
                                  {"items", taking(0, 0, listEntries)},
                                  {"keys", taking(0, 0, listEntries)},
                                  {"pop", taking(1, 2, popKey)},
                                  {"popitem", taking(0, 0, popEntry)},
                                  {"setdefault", taking(1, 2, lookUp)},
                                  {"update",
                                   [](Call &call) {
                                     updateDict(call, getDict(call));
                                     return Value();
                                   }},
                                  {"values", taking(0, 0, listEntries)}};
  return methods;
}

/// `list`, `tuple` and `reversed`.
Value collect(Call &call) {
  Values items = getOptionalItems(call);
  if (call.name == "reversed")
    std::ranges::reverse(items);
  return call.heap.makeList(std::move(items), call.name == "tuple");
}

/// `str`, `repr` and `type`.
Value describe(Call &call) {
  if (call.name == "type")
    return call.heap.makeString(call[0].getType());
  return call.heap.makeString(call.name == "str" ? call.heap.str(call[0])
                                                 : call.heap.repr(call[0]));
}

Value getAttribute(Call &call) {
  return call.unnamed.size() == 3 && !hasMethod(call)
             ? call[2]
             : call.interpreter.getMethod(call[0], call.getString(1));
}

} // namespace

const Natives &starlark::getMethods(const Value &value) {
  static const Natives none;
  return value.getIf<String>()       ? getStringMethods()
         : value.getIf<Dict>()       ? getDictMethods()
         : value.getType() == "list" ? getListMethods()
                                     : none;
}

const Natives &starlark::getBuiltins() {
  static const Natives functions = {
      {"abs", taking(1, 1, absolute)},
      {"all", taking(1, 1, quantify)},
      {"any", taking(1, 1, quantify)},
      {"bool",
       taking(0, 1, [](Call &call) { return Value{call[0].isTrue()}; })},
      {"dict",
       [](Call &call) {
         auto *dict = call.heap.make<Dict>();
         updateDict(call, *dict);
         return Value{dict};
       }},
      {"dir", taking(1, 1, listMethodNames)},
      {"enumerate", enumerate},
      {"fail", [](Call &call) -> Value { fail(joinArguments(call)); }},
      {"float", taking(0, 1, convertToFloat)},
      {"getattr", taking(2, 3, getAttribute)},
      {"hasattr",
       taking(2, 2, [](Call &call) { return Value{hasMethod(call)}; })},
      {"int", convertToInt},
      {"len",
       taking(1, 1,
              [](Call &call) { return Value{Heap::getLength(call[0])}; })},
      {"list", taking(0, 1, collect)},
      {"max", findExtreme},
      {"min", findExtreme},
      {"print",
       [](Call &call) {
         call.interpreter.print(joinArguments(call));
         return Value();
       }},
      {"range", taking(1, 3, range)},
      {"repr", taking(1, 1, describe)},
      {"reversed", taking(1, 1, collect)},
      {"sorted", sorted},
      {"str", taking(1, 1, describe)},
      {"tuple", taking(0, 1, collect)},
      {"type", taking(1, 1, describe)},
      {"zip", taking(0, anyNumber, zip)}};
  return functions;
}
