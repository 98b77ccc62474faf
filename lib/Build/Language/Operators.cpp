// Arithmetic, indexing, slicing and `%` on strings.

#include "Value.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

using namespace tenon;
using namespace tenon::starlark;

Value Heap::unary(std::string_view sign, const Value &operand) {
  if (sign == "not")
    return {!operand.isTrue()};
  if (const int64_t *x = operand.getInt())
    return {sign == "~" ? ~*x : sign == "-" ? narrow(-__int128{*x}) : *x};
  if (std::optional<double> x = operand.getNumber(); x && sign != "~")
    return {sign == "-" ? -*x : *x};
  fail("'", sign, "' does not apply to the type ", operand.getType());
}

static __int128 computeInt(std::string_view sign, __int128 x, __int128 y) {
  if (sign == "<<" || sign == ">>") {
    if (y < 0)
      fail("a shift may not be negative");
    // A shift by 64 fits in 128 bits, and overflows as any larger one does.
    int count = static_cast<int>(std::min<__int128>(y, 64));
    return sign == "<<" ? x << count : x >> count;
  }
  if (sign == "//" || sign == "%") {
    __int128 quotient = x / y - (x % y != 0 && (x < 0) != (y < 0));
    return sign == "%" ? x - quotient * y : quotient;
  }
  return sign == "+"   ? x + y
         : sign == "-" ? x - y
         : sign == "*" ? x * y
         : sign == "&" ? x & y
         : sign == "|" ? x | y
                       : x ^ y;
}

static std::optional<Value> computeFloat(std::string_view sign, double x,
                                         double y) {
  if (sign == "+" || sign == "-")
    return Value{sign == "+" ? x + y : x - y};
  if (sign == "*")
    return Value{x * y};
  if (sign == "/" || sign == "//")
    return Value{sign == "/" ? x / y : std::floor(x / y)};
  if (sign != "%")
    return std::nullopt;
  double rest = std::fmod(x, y);
  return Value{rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest};
}

bool Heap::contains(const Value &container, const Value &item) {
  if (auto *string = container.getIf<String>()) {
    spendOnText(string->text.size());
    return findText(string->text, item.toString("the left side of 'in'")) !=
           std::string::npos;
  }
  if (auto *dict = container.getIf<Dict>())
    return find(*dict, item) != nullptr;
  if (auto *range = container.getIf<Range>()) {
    if (!item.getNumber())
      item.failType("the left side of 'in'", "a number");
    int64_t whole =
        item.getInt() ? *item.getInt() : truncate(*item.getNumber());
    __int128 index = (__int128{whole} - range->start) / range->step;
    return index >= 0 && index < range->size &&
           equal(range->at(narrow(index)), item);
  }
  bool found = false;
  iterate(container, [&](Value other) {
    found = equal(other, item);
    return !found;
  });
  return found;
}

std::optional<Value> Heap::repeat(const Value &sequence, const Value &times) {
  auto *string = sequence.getIf<String>();
  auto *list = sequence.getIf<List>();
  if (!times.getInt() || !(string || list))
    return std::nullopt;
  int64_t length = getLength(sequence);
  int64_t count = length ? std::max<int64_t>(*times.getInt(), 0) : 0;
  __int128 total = __int128{length} * count;
  string ? spendOnText(total) : spend(total);
  auto repeated = [count](const auto &part) {
    std::remove_cvref_t<decltype(part)> whole;
    for (int64_t i = 0; i < count; ++i)
      whole.insert(whole.end(), part.begin(), part.end());
    return whole;
  };
  return string ? makeString(repeated(string->text))
                : makeList(repeated(list->items), list->isTuple);
}

Value Heap::binary(std::string_view sign, const Value &a, const Value &b) {
  if (sign == "==" || sign == "!=")
    return {equal(a, b) == (sign == "==")};
  if (sign == "<" || sign == ">=")
    return {(compare(a, b) < 0) == (sign == "<")};
  if (sign == ">" || sign == "<=")
    return {(compare(a, b) > 0) == (sign == ">")};
  if (sign == "in" || sign == "not in")
    return {contains(b, a) == (sign == "in")};

  std::optional<Value> result;
  auto *string = a.getIf<String>();
  if (a.getNumber() && b.getNumber()) {
    if ((sign[0] == '/' || sign == "%") && !b.isTrue())
      fail("division by zero");
    if (a.getInt() && b.getInt() && sign != "/")
      return {narrow(computeInt(sign, *a.getInt(), *b.getInt()))};
    result = computeFloat(sign, *a.getNumber(), *b.getNumber());
  } else if (sign == "*") {
    result = a.getInt() ? repeat(b, a) : repeat(a, b);
  } else if (sign == "%" && string) {
    result = makeString(interpolate(string->text, b));
  } else if (sign == "+" && string && b.getIf<String>()) {
    result = makeString(string->text + b.getIf<String>()->text);
  } else if (a.getType() == b.getType()) {
    if (auto *list = a.getIf<List>(); list && sign == "+") {
      result = makeList(list->items, list->isTuple);
      extend(*result->getIf<List>(), b);
    } else if (a.getIf<Dict>() && sign == "|") {
      result = Value{make<Dict>()};
      update(*result->getIf<Dict>(), a);
      update(*result->getIf<Dict>(), b);
    }
  }
  if (!result)
    fail("'", sign, "' does not apply to the types ", a.getType(), " and ",
         b.getType());
  return *result;
}

Value Heap::inPlace(std::string_view sign, const Value &a, const Value &b) {
  if (sign == "+" && a.getType() == "list")
    extend(*a.getIf<List>(), b);
  else if (sign == "|" && a.getIf<Dict>() && b.getIf<Dict>())
    update(*a.getIf<Dict>(), b);
  else
    return binary(sign, a, b);
  return a;
}

int64_t starlark::checkIndex(const Value &index, int64_t size) {
  int64_t number = index.toInt("an index");
  if (number < -size || number >= size)
    fail("the index ", number, " is out of range for the length ", size);
  return number < 0 ? number + size : number;
}

int64_t starlark::clampBound(const Value &bound, int64_t size, int64_t ifNone) {
  if (bound.isNone())
    return ifNone;
  int64_t number = bound.toInt("an index");
  return std::clamp<int64_t>(number < 0 ? number + size : number, 0, size);
}

static int64_t getIndexedLength(const Value &value) {
  if (!value.getIf<String>() && !value.getIf<List>() && !value.getIf<Range>())
    fail("a value of type ", value.getType(), " has no positions to index");
  return Heap::getLength(value);
}

Value Heap::getElement(const Value &container, const Value &index) {
  if (auto *dict = container.getIf<Dict>()) {
    if (Value *found = find(*dict, index))
      return *found;
    failMissingKey(*dict, index);
  }
  int64_t i = checkIndex(index, getIndexedLength(container));
  if (auto *string = container.getIf<String>())
    return makeString(string->text.substr(i, 1));
  auto *list = container.getIf<List>();
  return list ? list->items[i] : container.getIf<Range>()->at(i);
}

void Heap::setElement(const Value &container, const Value &index,
                      Value element) {
  if (auto *dict = container.getIf<Dict>())
    return insert(*dict, index, element);
  if (container.getType() != "list")
    fail("a value of type ", container.getType(), " cannot be changed");
  auto *list = container.getIf<List>();
  list->checkMutable();
  list->items[checkIndex(index, getLength(container))] = element;
}

Value Heap::slice(const Value &sequence, const Value &start, const Value &stop,
                  const Value &step) {
  int64_t size = getIndexedLength(sequence);
  int64_t stride = step.isNone() ? 1 : step.toInt("the step");
  // Going backwards, the bounds lie between -1 and size - 1.
  auto place = [&](const Value &bound, bool atEnd) -> __int128 {
    int64_t low = stride < 0 ? -1 : 0, high = size + low;
    if (bound.isNone())
      return atEnd == (stride < 0) ? low : high;
    int64_t number = bound.toInt("an index");
    return std::clamp(number < 0 ? number + size : number, low, high);
  };
  __int128 first = place(start, false), last = place(stop, true);
  if (auto *range = sequence.getIf<Range>())
    return makeRange(range->start + first * range->step,
                     range->start + last * range->step,
                     __int128{stride} * range->step);

  const Range &indices = *makeRange(first, last, stride).getIf<Range>();
  auto pick = [&indices](const auto &whole) {
    std::remove_cvref_t<decltype(whole)> part;
    for (int64_t i = 0; i < indices.size; ++i)
      part.push_back(whole[*indices.at(i).getInt()]);
    return part;
  };
  auto *list = sequence.getIf<List>();
  return list ? makeList(pick(list->items), list->isTuple)
              : makeString(pick(sequence.getIf<String>()->text));
}

static std::string convertNumber(char letter, const Value &value) {
  int lower = std::tolower(static_cast<uint8_t>(letter));
  if (std::string_view("doxXeEfFgG").find(letter) == std::string_view::npos)
    fail("% must be followed by one of the letters srdoxXeEfFgG or by %; there "
         "are no flags or widths");
  std::optional<double> number = value.getNumber();
  if (!number)
    value.failType(joinText("the value for %", letter), "a number");

  // The largest float has 309 digits before its point.
  char buffer[320];
  std::string text;
  if (lower == 'd' || lower == 'o' || lower == 'x') {
    int64_t whole = value.getInt() ? *value.getInt() : truncate(*number);
    int base = lower == 'd' ? 10 : lower == 'o' ? 8 : 16;
    text = {buffer, std::to_chars(buffer, std::end(buffer), whole, base).ptr};
  } else if (lower == 'g' || !std::isfinite(*number)) {
    text = formatFloat(*number);
  } else {
    auto style =
        lower == 'e' ? std::chars_format::scientific : std::chars_format::fixed;
    text = {buffer,
            std::to_chars(buffer, std::end(buffer), *number, style, 6).ptr};
  }
  if (letter != lower)
    for (char &c : text)
      c = static_cast<char>(std::toupper(c));
  return text;
}

std::string Heap::interpolate(std::string_view format, const Value &arguments) {
  spendOnText(format.size());
  Values values =
      arguments.getType() == "tuple" ? getItems(arguments) : Values{arguments};
  std::string text;
  size_t used = 0;
  for (size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%') {
      text += format[i];
      continue;
    }
    char letter = ++i < format.size() ? format[i] : '\0';
    if (letter == '%') {
      text += '%';
      continue;
    }
    if (used == values.size())
      fail("the format needs more than ", countOf(used, "value"));
    const Value &value = values[used++];
    text += letter == 's'   ? str(value)
            : letter == 'r' ? repr(value)
                            : convertNumber(letter, value);
  }
  if (used < values.size())
    fail("the format takes ", countOf(used, "value"), ", but got ",
         values.size());
  return text;
}
