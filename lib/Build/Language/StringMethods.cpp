// The methods of strings. A string is UTF-8 bytes, and only ASCII has classes
// and cases, so that no result depends on a locale or a version of Unicode.

#include "Interpreter.h"

#include <algorithm>
#include <cctype>

using namespace tenon;
using namespace tenon::starlark;

namespace {

using Text = std::string_view;
constexpr size_t none = Text::npos;
constexpr Text spaces = " \t\n\r\v\f";

bool isIn(int (*test)(int), char c) { return test(static_cast<uint8_t>(c)); }

std::string reverse(Text text) { return {text.rbegin(), text.rend()}; }

Text getFirstCharacter(Text text) {
  size_t length = 1;
  while (length < text.size() && isContinuationByte(text[length]))
    ++length;
  return text.substr(0, length);
}

size_t findLast(Text text, Text part) {
  size_t found = findText(reverse(text), reverse(part));
  return found == none ? none : text.size() - found - part.size();
}

/// The part of the text that the second and third arguments bound.
Text getWindow(Call &call, Text text) {
  int64_t size = std::ssize(text), start = clampBound(call[1], size, 0);
  return text.substr(start,
                     std::max(clampBound(call[2], size, size), start) - start);
}

Text getSeparator(Call &call) {
  Text separator = call.getString(0);
  if (separator.empty())
    fail("the separator may not be empty");
  return separator;
}

/// Calls `visit` with the place of each match, while it returns true. An empty
/// part matches around every character.
template <typename Visit>
void forEachMatch(Text text, Text part, Visit visit) {
  for (size_t at = 0; (at = findText(text, part, at)) != none && visit(at);) {
    if (at == text.size())
      break;
    at += (part.empty() ? getFirstCharacter(text.substr(at)) : part).size();
  }
}

Value find(Call &call, Text text) {
  Text window = getWindow(call, text), part = call.getString(0);
  size_t at =
      call.name[0] == 'r' ? findLast(window, part) : findText(window, part);
  if (at == none && call.name.ends_with("index"))
    fail("the string does not hold ", call.heap.repr(call[0]));
  return {at == none ? -1
                     : static_cast<int64_t>(window.data() - text.data() + at)};
}

Value count(Call &call, Text text) {
  int64_t matches = 0;
  forEachMatch(getWindow(call, text), call.getString(0),
               [&](size_t) { return ++matches > 0; });
  return {matches};
}

Value replace(Call &call, Text text) {
  Text old = call.getString(0), fresh = call.getString(1);
  int64_t left = call.unnamed.size() > 2 ? call.getInt(2) : -1;
  std::string result;
  size_t done = 0;
  forEachMatch(text, old, [&](size_t at) {
    if (left == 0)
      return false;
    left -= left > 0;
    call.heap.spendOnText(fresh.size());
    result.append(text.substr(done, at - done)).append(fresh);
    done = at + old.size();
    return true;
  });
  return call.heap.makeString(result.append(text.substr(done)));
}

Value hasAffix(Call &call, Text text) {
  Text window = getWindow(call, text);
  Values choices = call[0].getType() == "tuple" ? call.heap.getItems(call[0])
                                                : Values{call[0]};
  return {std::ranges::any_of(choices, [&](const Value &choice) {
    Text affix = choice.toString(joinText("the argument of ", call.name, "()"));
    call.heap.spendOnText(affix.size());
    return call.name == "startswith" ? window.starts_with(affix)
                                     : window.ends_with(affix);
  })};
}

Value removeAffix(Call &call, Text text) {
  Text affix = call.getString(0);
  if (call.name == "removeprefix" && text.starts_with(affix))
    text.remove_prefix(affix.size());
  if (call.name == "removesuffix" && text.ends_with(affix))
    text.remove_suffix(affix.size());
  return call.heap.makeString(text);
}

Value strip(Call &call, Text text) {
  Text set = call[0].isNone() ? spaces : call.getString(0);
  size_t begin = none, end = 0;
  for (size_t at = 0; at < text.size();) {
    Text character = getFirstCharacter(text.substr(at));
    call.heap.spend(set.size() / Heap::bytesPerStep);
    if (findText(set, character) == none) {
      begin = std::min(begin, at);
      end = at + character.size();
    }
    at += character.size();
  }
  if (begin == none)
    return call.heap.makeString("");
  begin = call.name == "rstrip" ? 0 : begin;
  end = call.name == "lstrip" ? text.size() : end;
  return call.heap.makeString(text.substr(begin, end - begin));
}

Value partition(Call &call, Text text) {
  Text separator = getSeparator(call);
  bool last = call.name[0] == 'r';
  size_t at = last ? findLast(text, separator) : findText(text, separator);
  if (at == none) {
    at = last ? 0 : text.size();
    separator = "";
  }
  return call.heap.makeTuple(
      {call.heap.makeString(text.substr(0, at)),
       call.heap.makeString(separator),
       call.heap.makeString(text.substr(at + separator.size()))});
}

Value split(Call &call, Text whole) {
  // `rsplit` is `split` in a mirror.
  bool mirrored = call.name[0] == 'r';
  auto mirror = [&](Text text) {
    return mirrored ? reverse(text) : std::string(text);
  };
  std::string text = mirror(whole);
  std::string separator = call[0].isNone() ? "" : mirror(getSeparator(call));
  int64_t most = call[1].isNone() ? -1 : call.getInt(1);
  Values parts;
  for (size_t at = 0, end = 0; end != none; at = end + separator.size()) {
    if (separator.empty())
      at = text.find_first_not_of(spaces, at);
    if (at == none)
      break;
    end = std::ssize(parts) == most ? none
          : separator.empty()       ? text.find_first_of(spaces, at)
                                    : findText(text, separator, at);
    parts.push_back(call.heap.makeString(mirror(text.substr(at, end - at))));
  }
  if (mirrored)
    std::ranges::reverse(parts);
  return call.heap.makeList(std::move(parts));
}

Value splitLines(Call &call, Text text) {
  if (!call.unnamed.empty() && !call[0].getBool())
    call[0].failType("the argument of splitlines()", "a bool");
  Values lines;
  while (!text.empty()) {
    size_t end = std::min(text.find_first_of("\r\n"), text.size());
    size_t next =
        std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size());
    lines.push_back(
        call.heap.makeString(text.substr(0, call[0].isTrue() ? next : end)));
    text.remove_prefix(next);
  }
  return call.heap.makeList(std::move(lines));
}

Value join(Call &call, Text separator) {
  std::string result;
  Text before;
  for (const Value &item : call.heap.getItems(call[0])) {
    Text part = item.toString("each item to join");
    call.heap.spendOnText(before.size() + part.size());
    result.append(before).append(part);
    before = separator;
  }
  return call.heap.makeString(result);
}

Value listBytes(Call &call, Text text) {
  Values items;
  for (const char &byte : text)
    items.push_back(call.heap.makeString({&byte, 1}));
  return call.heap.makeList(std::move(items));
}

/// `style` is "lower", "upper", "title" or "capitalize".
std::string setCase(Text style, Text text) {
  std::string result;
  for (char c : text) {
    bool upper = style == "upper" || (style != "lower" && result.empty()) ||
                 (style == "title" && !isIn(std::isalpha, result.back()));
    result += static_cast<char>(upper ? std::toupper(static_cast<uint8_t>(c))
                                      : std::tolower(static_cast<uint8_t>(c)));
  }
  return result;
}

Value changeCase(Call &call, Text text) {
  return call.heap.makeString(setCase(call.name, text));
}

Value hasCase(Call &call, Text text) {
  return {
      std::ranges::any_of(text, [](char c) { return isIn(std::isalpha, c); }) &&
      setCase(call.name.substr(2), text) == text};
}

Value hasClass(Call &call, Text text) {
  int (*test)(int) = call.name == "isalnum"   ? ::isalnum
                     : call.name == "isalpha" ? ::isalpha
                     : call.name == "isdigit" ? ::isdigit
                                              : ::isspace;
  return {!text.empty() &&
          std::ranges::all_of(text, [&](char c) { return isIn(test, c); })};
}

/// Finds the values for the fields of one call of `format`.
class Fields {
public:
  explicit Fields(Call &call) : call(call) {}

  std::string render(Text field) {
    bool quoted = field.ends_with("!r");
    if (quoted || field.ends_with("!s"))
      field.remove_suffix(2);
    if (field.find_first_of("{:!.[") != none)
      fail("the field {", field, "} must be empty, a number or a name");
    Value value = field.find_first_not_of("0123456789") == none
                      ? findByNumber(field)
                      : findByName(field);
    return quoted ? call.heap.repr(value) : call.heap.str(value);
  }

private:
  Value findByNumber(Text field) {
    numbered |= !field.empty();
    size_t index = field.empty() ? next++ : parseInt(field, 10);
    if (numbered && next)
      fail("a format may not mix {} with numbered fields");
    if (index >= call.unnamed.size())
      fail("the format needs more than ",
           countOf(call.unnamed.size(), "value"));
    return call[index];
  }

  Value findByName(Text field) const {
    call.heap.spend(call.named.size());
    auto found = std::ranges::find(call.named, field, &NamedArgument::name);
    if (found == call.named.end())
      fail("the format needs a value named '", field, "'");
    return found->value;
  }

  Call &call;
  size_t next = 0;
  bool numbered = false;
};

Value format(Call &call) {
  Text text = call.receiver.getIf<String>()->text;
  call.heap.spendOnText(text.size());
  Fields fields(call);
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "{{" || text.substr(i, 2) == "}}") {
      result += text[i++];
    } else if (text[i] != '{' && text[i] != '}') {
      result += text[i];
    } else {
      size_t end = text.find('}', i);
      if (end == i || end == none)
        fail("the format has a lone '", text[i], "'; write it twice");
      result += fields.render(text.substr(i + 1, end - i - 1));
      i = end;
    }
  }
  return call.heap.makeString(result);
}

} // namespace

const Natives &starlark::getStringMethods() {
  static const Natives methods = [] {
    Natives table{{"format", format}};
    auto add = [&](std::initializer_list<const char *> names, size_t least,
                   size_t most, Value (*body)(Call &, Text)) {
      for (const char *name : names)
        table[name] = [=](Call &call) {
          call.expect(least, most);
          Text text = call.receiver.getIf<String>()->text;
          call.heap.spendOnText(text.size());
          return body(call, text);
        };
    };
    add({"find", "rfind", "index", "rindex"}, 1, 3, find);
    add({"count"}, 1, 3, count);
    add({"replace"}, 2, 3, replace);
    add({"startswith", "endswith"}, 1, 3, hasAffix);
    add({"removeprefix", "removesuffix"}, 1, 1, removeAffix);
    add({"strip", "lstrip", "rstrip"}, 0, 1, strip);
    add({"partition", "rpartition"}, 1, 1, partition);
    add({"split", "rsplit"}, 0, 2, split);
    add({"splitlines"}, 0, 1, splitLines);
    add({"join"}, 1, 1, join);
    add({"elems"}, 0, 0, listBytes);
    add({"lower", "upper", "title", "capitalize"}, 0, 0, changeCase);
    add({"islower", "isupper", "istitle"}, 0, 0, hasCase);
    add({"isalnum", "isalpha", "isdigit", "isspace"}, 0, 0, hasClass);
    return table;
  }();
  return methods;
}
