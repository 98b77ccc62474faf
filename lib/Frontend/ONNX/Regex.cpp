// Thompson's construction, then the subset construction.

#include "Regex.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

#include <set>

using namespace tenon;
using namespace tenon::onnx_frontend;

/// RE2's own limit on a counted repetition.
constexpr unsigned maxRepeats = 1000;
constexpr size_t maxNodes = 20'000, maxTransitions = 1 << 18;
constexpr int maxDepth = 100;

namespace {
/// What lies on one side of a position in the text.
enum class Side : uint8_t { Edge, Word, Newline, Other };

struct NfaNode {
  /// The letter of the escape that must hold here, such as 'b' for \b, or 0.
  /// '^' and '$' stand for the ends of a line.
  char assertion = 0;
  /// Moves that read nothing.
  SmallVector<int, 2> links;
  /// Reading one of these, which are sorted, moves to the node after this one.
  Ranges reads;
};

struct Fragment {
  int entry, exit;
};

/// After an error it is at the end of the pattern.
class RegexParser {
public:
  explicit RegexParser(StringRef pattern) : rest(pattern) {}

  Fragment parseAlternatives(int depth);
  /// Makes `inner` hold only from the start of the text to its end.
  Fragment anchor(Fragment inner);
  void fail(const Twine &message) {
    if (status)
      status = Failure(message.str());
    rest = "";
  }

  StringRef rest;
  Result<> status;
  std::vector<NfaNode> nodes;

private:
  struct Flags {
    bool ignoresCase = false, isMultiline = false, dotTakesNewline = false;
    /// Between \Q and \E.
    bool isQuoted = false;
  };

  Fragment addFragment();
  Fragment addAssertion(char letter);
  void link(int from, int to) { nodes[from].links.push_back(to); }
  int parseRepetition(int from, int depth);
  std::optional<std::pair<unsigned, unsigned>> parseCounts();
  Fragment parseAtom(int depth);
  Fragment parseGroup(int depth);
  void parseFlags();
  bool parseSwitch();
  Ranges parseClass();
  std::optional<Ranges> parseNamedClass();
  int parseCharacter();
  int parseEscape();
  /// Sorts `ranges`, adds their other cases if the flags say so, and then
  /// perhaps takes the complement.
  Ranges finish(Ranges ranges, bool isNegated = false) const;

  Flags flags;
};
} // namespace

/// The ASCII class of that name, such as "alpha". None if there is no such.
static Ranges getAsciiClass(StringRef name) {
  // Each two characters are the ends of a range.
  static constexpr std::pair<StringLiteral, StringLiteral> classes[] = {
      {"alnum", "09AZaz"},
      {"alpha", "AZaz"},
      {"ascii", "\x01\x7F"},
      {"blank", "\t\t  "},
      {"cntrl", "\x01\x1F\x7F\x7F"},
      {"digit", "09"},
      {"graph", "!~"},
      {"lower", "az"},
      {"print", " ~"},
      {"punct", "!/:@[`{~"},
      {"space", "\t\r  "},
      {"upper", "AZ"},
      {"word", "09AZ__az"},
      {"xdigit", "09AFaf"}};
  Ranges ranges;
  for (auto [known, ends] : classes)
    for (size_t i = 0; known == name && i < ends.size(); i += 2)
      ranges.emplace_back(ends[i], ends[i + 1]);
  return ranges;
}

static bool contains(const Ranges &sorted, int point) {
  auto range = llvm::partition_point(
      sorted, [&](std::pair<int, int> one) { return one.second < point; });
  return range != sorted.end() && range->first <= point;
}

/// The result is sorted, and its ranges are apart.
static Ranges complement(Ranges ranges) {
  llvm::sort(ranges);
  Ranges gaps;
  int next = 0;
  for (auto [first, last] : ranges) {
    if (first > next)
      gaps.emplace_back(next, first - 1);
    next = std::max(next, last + 1);
  }
  if (next <= lastCodePoint)
    gaps.emplace_back(next, lastCodePoint);
  return gaps;
}

Ranges RegexParser::finish(Ranges ranges, bool isNegated) const {
  if (flags.ignoresCase) {
    using llvm::sys::unicode::foldCharSimple;
    Ranges sorted = complement(complement(ranges));
    std::set<int> folded;
    for (const CasedLetter &letter : getCasedLetters())
      if (contains(sorted, letter.point))
        folded.insert(foldCharSimple(letter.point));
    for (const CasedLetter &letter : getCasedLetters())
      if (folded.contains(foldCharSimple(letter.point)))
        ranges.emplace_back(letter.point, letter.point);
  }
  Ranges gaps = complement(std::move(ranges));
  return isNegated ? gaps : complement(std::move(gaps));
}

Fragment RegexParser::addFragment() {
  if (nodes.size() > maxNodes)
    fail("it is too large");
  int entry = static_cast<int>(nodes.size());
  nodes.resize(nodes.size() + 2);
  return {entry, entry + 1};
}

Fragment RegexParser::addAssertion(char letter) {
  Fragment assertion = addFragment();
  nodes[assertion.entry].assertion = letter;
  link(assertion.entry, assertion.exit);
  return assertion;
}

Fragment RegexParser::anchor(Fragment inner) {
  Fragment start = addAssertion('A'), end = addAssertion('z');
  link(start.exit, inner.entry);
  link(inner.exit, end.entry);
  return {start.entry, end.exit};
}

/// What follows a backslash, and stands for one character.
int RegexParser::parseEscape() {
  StringRef name = rest.take_front(1), digits;
  char letter = name.empty() ? '\0' : name[0];
  unsigned radix = 16, point = 0;
  if (rest.consume_front("x{")) {
    digits = rest.take_while(llvm::isHexDigit);
    rest = rest.drop_front(digits.size());
    if (!rest.consume_front("}"))
      digits = "";
  } else if (rest.consume_front("x")) {
    digits = rest.size() < 2 ? "" : rest.take_front(2);
    rest = rest.drop_front(digits.size());
  } else if (llvm::isDigit(letter)) {
    radix = 8;
    digits = rest.take_front(3).take_while(
        [](char digit) { return digit >= '0' && digit <= '7'; });
    rest = rest.drop_front(digits.size());
    // That would be a backreference.
    if (digits.size() == 1 && letter != '0')
      digits = "";
  } else {
    rest = rest.substr(1);
    if (llvm::isPunct(letter) || letter == ' ')
      return letter;
    if (size_t at = StringRef("afnrtv").find(letter); at != StringRef::npos)
      return "\a\f\n\r\t\v"[at];
  }
  if (!digits.getAsInteger(radix, point) && point <= lastCodePoint)
    return static_cast<int>(point);
  fail("the escape \\" + name + " is not supported");
  return 0;
}

int RegexParser::parseCharacter() {
  if (!flags.isQuoted && rest.consume_front("\\"))
    return parseEscape();
  const llvm::UTF8 *next = rest.bytes_begin();
  llvm::UTF32 point = 0;
  if (rest.empty() ||
      llvm::convertUTF8Sequence(&next, rest.bytes_end(), &point,
                                llvm::strictConversion) != llvm::conversionOK) {
    fail("it is cut short, or is not UTF-8");
    return 0;
  }
  rest = rest.drop_front(next - rest.bytes_begin());
  return static_cast<int>(point);
}

/// An escape such as \d or \p{Lu}, if one comes next.
std::optional<Ranges> RegexParser::parseNamedClass() {
  if (rest.size() < 2 || rest[0] != '\\' ||
      !StringRef("dpsw").contains(llvm::toLower(rest[1])))
    return std::nullopt;
  char letter = llvm::toLower(rest[1]);
  bool isNegated = llvm::isUpper(rest[1]);
  rest = rest.drop_front(2);
  if (letter == 's')
    return finish({{'\t', '\n'}, {'\f', '\r'}, {' ', ' '}}, isNegated);
  if (letter != 'p')
    return finish(getAsciiClass(letter == 'd' ? "digit" : "word"), isNegated);

  StringRef name = rest.take_front(1);
  rest = rest.substr(1);
  if (name == "{" && rest.contains('}'))
    std::tie(name, rest) = rest.split('}');
  isNegated ^= name.consume_front("^");
  Ranges ranges = name == "Any" ? complement({}) : getCategory(name);
  if (ranges.empty())
    fail("\\p takes only a general category, such as L or Nd, but has '" +
         name.take_front(20) + "'");
  return finish(ranges, isNegated);
}

/// What follows a "[".
Ranges RegexParser::parseClass() {
  bool isNegated = rest.consume_front("^");
  Ranges all;
  do {
    if (rest.starts_with("[:") && rest.substr(2).contains(":]")) {
      StringRef name;
      std::tie(name, rest) = rest.substr(2).split(":]");
      bool isOthers = name.consume_front("^");
      Ranges ranges = getAsciiClass(name);
      if (ranges.empty())
        fail("there is no class '" + name.take_front(20) + "'");
      llvm::append_range(all, finish(ranges, isOthers));
    } else if (std::optional<Ranges> named = parseNamedClass()) {
      llvm::append_range(all, *named);
      // Merging keeps the list short, however often a class is named.
      all = complement(complement(all));
    } else {
      int first = parseCharacter(), last = first;
      if (!rest.starts_with("-]") && rest.consume_front("-"))
        last = parseCharacter();
      if (last < first)
        fail("a range of characters is not valid");
      all.emplace_back(first, last);
    }
  } while (status && !rest.consume_front("]"));
  return finish(all, isNegated);
}

/// Letters such as "i" or "s-m".
void RegexParser::parseFlags() {
  bool value = true;
  for (; !rest.empty() && rest[0] != ':' && rest[0] != ')';
       rest = rest.substr(1))
    if (rest[0] == '-')
      value = false;
    else if (rest[0] == 'i')
      flags.ignoresCase = value;
    else if (rest[0] == 'm')
      flags.isMultiline = value;
    else if (rest[0] == 's')
      flags.dotTakesNewline = value;
    // Greed does not change the longest match.
    else if (rest[0] != 'U')
      fail("RE2's syntax has no flag or group '" + rest.take_front(1) + "'");
}

/// Takes what only changes how the rest is read, such as "(?i)".
bool RegexParser::parseSwitch() {
  if (rest.consume_front(flags.isQuoted ? "\\E" : "\\Q")) {
    flags.isQuoted = !flags.isQuoted;
    return true;
  }
  if (flags.isQuoted || !rest.starts_with("(?") ||
      !rest.substr(2).ltrim("imsU-").starts_with(")"))
    return false;
  rest = rest.substr(2);
  parseFlags();
  return rest.consume_front(")");
}

/// What follows a "(".
Fragment RegexParser::parseGroup(int depth) {
  Flags outer = flags;
  if (rest.consume_front("?P<") || rest.consume_front("?<")) {
    rest = rest.drop_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
    if (!rest.consume_front(">"))
      fail("a group's name is not valid, and RE2's syntax has no lookbehind");
  } else if (rest.consume_front("?")) {
    parseFlags();
    rest.consume_front(":");
  }
  Fragment group = parseAlternatives(depth + 1);
  if (!rest.consume_front(")"))
    fail("a ')' is missing");
  flags = outer;
  return group;
}

Fragment RegexParser::parseAtom(int depth) {
  std::optional<Ranges> reads;
  if (!flags.isQuoted) {
    if (rest.consume_front("("))
      return parseGroup(depth);
    for (auto [text, letter] : {std::pair("^", flags.isMultiline ? '^' : 'A'),
                                {"\\A", 'A'},
                                {"$", flags.isMultiline ? '$' : 'z'},
                                {"\\z", 'z'},
                                {"\\b", 'b'},
                                {"\\B", 'B'}})
      if (rest.consume_front(text))
        return addAssertion(letter);
    if (parseCounts())
      fail("a repetition has nothing to repeat");
    if (rest.consume_front("."))
      reads =
          complement(flags.dotTakesNewline ? Ranges() : Ranges{{'\n', '\n'}});
    else
      reads = rest.consume_front("[") ? parseClass() : parseNamedClass();
  }
  if (!reads) {
    int point = parseCharacter();
    reads = finish({{point, point}});
  }
  Fragment atom = addFragment();
  nodes[atom.entry].reads = std::move(*reads);
  return atom;
}

/// The least and the most repeats, if a repetition comes next.
std::optional<std::pair<unsigned, unsigned>> RegexParser::parseCounts() {
  if (flags.isQuoted)
    return std::nullopt;
  if (rest.consume_front("*"))
    return {{0, UINT_MAX}};
  if (rest.consume_front("+"))
    return {{1, UINT_MAX}};
  if (rest.consume_front("?"))
    return {{0, 1}};
  // A brace that opens no counts stands for itself.
  StringRef text = rest;
  unsigned least = 0;
  if (!text.consume_front("{") || text.consumeInteger(10, least))
    return std::nullopt;
  unsigned most = least;
  if (text.consume_front(",") && text.consumeInteger(10, most))
    most = UINT_MAX;
  if (!text.consume_front("}"))
    return std::nullopt;
  rest = text;
  if (least > most || (most == UINT_MAX ? least : most) > maxRepeats)
    fail("the counts of a repetition are not valid");
  return {{least, most}};
}

/// Parses the atom once more for each copy of it. Returns the exit.
int RegexParser::parseRepetition(int from, int depth) {
  StringRef start = rest;
  Flags atStart = flags;
  Fragment atom = parseAtom(depth);
  // A repetition may follow the end of a quotation.
  if (flags.isQuoted)
    parseSwitch();
  std::optional<std::pair<unsigned, unsigned>> counts = parseCounts();
  // Whether a repetition is greedy does not change the longest match.
  if (counts)
    rest.consume_front("?");
  auto [least, most] = counts.value_or(std::pair(1U, 1U));
  StringRef end = rest;
  Flags atEnd = flags;
  int exit = addFragment().exit;
  unsigned copies = most == UINT_MAX ? std::max(least, 1U) : most;
  for (unsigned i = 0; i < copies && status; ++i) {
    if (i > 0) {
      rest = start;
      flags = atStart;
      atom = parseAtom(depth);
    }
    if (i >= least)
      link(from, exit);
    link(from, atom.entry);
    from = atom.exit;
  }
  if (most == UINT_MAX)
    link(atom.exit, atom.entry);
  link(from, exit);
  rest = status ? end : "";
  flags = atEnd;
  return exit;
}

Fragment RegexParser::parseAlternatives(int depth) {
  if (depth > maxDepth)
    fail("its groups nest too deeply");
  Fragment whole = addFragment();
  do {
    int last = whole.entry;
    while (!rest.empty() &&
           (flags.isQuoted || (rest[0] != '|' && rest[0] != ')')))
      if (!parseSwitch())
        last = parseRepetition(last, depth);
    link(last, whole.exit);
  } while (rest.consume_front("|"));
  return whole;
}

/// The nodes that `open` reach without reading, between two such characters.
static std::set<int> follow(ArrayRef<NfaNode> nodes, std::vector<int> open,
                            Side before, Side after) {
  bool isBoundary = (before == Side::Word) != (after == Side::Word);
  auto endsLine = [](Side side) {
    return side == Side::Edge || side == Side::Newline;
  };
  std::set<int> reached(open.begin(), open.end());
  while (!open.empty()) {
    const NfaNode &node = nodes[open.back()];
    open.pop_back();
    if ((node.assertion == 'A' && before != Side::Edge) ||
        (node.assertion == 'z' && after != Side::Edge) ||
        (node.assertion == '^' && !endsLine(before)) ||
        (node.assertion == '$' && !endsLine(after)) ||
        node.assertion == (isBoundary ? 'B' : 'b'))
      continue;
    for (int next : node.links)
      if (reached.insert(next).second)
        open.push_back(next);
  }
  return reached;
}

static Side getSide(int point) {
  if (point == 0 || point == '\n')
    return point ? Side::Newline : Side::Edge;
  bool isWord =
      point < 0x80 && (llvm::isAlnum(static_cast<char>(point)) || point == '_');
  return isWord ? Side::Word : Side::Other;
}

/// Fills in the automaton's classes, and gives a member of each. The code point
/// 0 is alone in class 0.
static std::vector<int> findClasses(ArrayRef<NfaNode> nodes,
                                    Automaton &automaton) {
  std::set<Ranges> sets{{{0, 0}}, {{'\n', '\n'}}, getAsciiClass("word")};
  for (const NfaNode &node : nodes)
    sets.insert(node.reads);
  RangeMap &classes = automaton.classes;
  for (const Ranges &set : sets)
    for (auto [first, last] : set)
      classes.insert({{first, 0}, {last + 1, 0}});

  // Partition refinement: each set moves its part of a class to a new class.
  int64_t count = 1;
  for (const Ranges &set : sets) {
    std::map<int64_t, int64_t> moved;
    for (auto [first, last] : set)
      for (auto at = classes.find(first); at->first <= last; ++at)
        at->second = moved.try_emplace(at->second, count + std::ssize(moved))
                         .first->second;
    count += std::ssize(moved);
  }
  std::map<int64_t, int64_t> numbers;
  std::vector<int> members;
  for (auto &[point, value] : classes) {
    auto [number, isNew] = numbers.try_emplace(value, members.size());
    if (isNew)
      members.push_back(point);
    value = number->second;
  }
  automaton.numClasses = std::ssize(members);
  return members;
}

Result<Automaton> onnx_frontend::compileRegex(StringRef pattern,
                                              bool matchesInFull) {
  RegexParser parser(pattern);
  Fragment whole = parser.parseAlternatives(0);
  if (!parser.rest.empty())
    parser.fail("a '(' is missing");
  if (matchesInFull)
    whole = parser.anchor(whole);
  if (!parser.status)
    return parser.status.failure();
  Automaton automaton;
  std::vector<int> members = findClasses(parser.nodes, automaton);

  // A state is the nodes just after a character, and the kind of that one.
  using State = std::pair<std::vector<int>, Side>;
  std::vector<State> states(1);
  std::map<State, int64_t> numbers;
  auto addTransition = [&](const State &next, bool accepts) {
    int64_t number = 0;
    if (!next.first.empty()) {
      auto [entry, isNew] = numbers.try_emplace(next, states.size());
      if (isNew)
        states.push_back(next);
      number = entry->second;
    }
    automaton.transitions.push_back(2 * number + accepts);
  };
  for (int point : members)
    addTransition({{whole.entry}, getSide(point)}, /*accepts=*/false);
  for (size_t i = 1; i < states.size(); ++i) {
    if (states.size() * members.size() > maxTransitions)
      return Failure("it needs too many states");
    std::map<Side, std::set<int>> reachedBefore;
    for (int point : members) {
      State next{{}, getSide(point)};
      auto [reached, isNew] = reachedBefore.try_emplace(next.second);
      if (isNew)
        reached->second = follow(parser.nodes, states[i].first,
                                 states[i].second, next.second);
      for (int node : reached->second)
        if (point && contains(parser.nodes[node].reads, point))
          next.first.push_back(node + 1);
      addTransition(next, reached->second.contains(whole.exit));
    }
  }
  automaton.matchesEmptyString =
      follow(parser.nodes, {whole.entry}, Side::Edge, Side::Edge)
          .contains(whole.exit);
  return automaton;
}
