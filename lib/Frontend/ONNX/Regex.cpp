// Thompson's construction, then the subset construction.

#include "Regex.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

#include <map>
#include <set>

using namespace tenon;
using namespace tenon::onnx_frontend;

constexpr int lastCodePoint = 0x10FFFF;
/// RE2's own limit on a counted repetition.
constexpr unsigned maxRepeats = 1000;
constexpr size_t maxNodes = 20'000, maxTransitions = 1 << 18;
constexpr int maxDepth = 100;

namespace {
/// Inclusive ranges of code points.
using Ranges = std::vector<std::pair<int, int>>;

/// What lies on one side of a position in the text.
enum class Side : uint8_t { Edge, Word, Other };

struct NfaNode {
  /// The letter of the escape that must hold here, such as 'b' for \b, or 0.
  char assertion = 0;
  /// Moves that read nothing.
  SmallVector<int, 2> links;
  /// Reading one of these moves to the node after this one.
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
  void fail(const Twine &message) {
    if (status)
      status = Failure(message.str());
    rest = "";
  }

  StringRef rest;
  Result<> status;
  std::vector<NfaNode> nodes;

private:
  Fragment addFragment();
  void link(int from, int to) { nodes[from].links.push_back(to); }
  int parseRepetition(int from, int depth);
  std::optional<std::pair<unsigned, unsigned>> parseCounts();
  Fragment parseAtom(int depth);
  Ranges parseClass();
  Ranges parseCharacter();
};
} // namespace

static Ranges getWordRanges() {
  return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
}

static bool contains(const Ranges &ranges, int64_t point) {
  return llvm::any_of(ranges, [&](std::pair<int, int> range) {
    return range.first <= point && point <= range.second;
  });
}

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

Fragment RegexParser::addFragment() {
  if (nodes.size() > maxNodes)
    fail("it is too large");
  int entry = static_cast<int>(nodes.size());
  nodes.resize(nodes.size() + 2);
  return {entry, entry + 1};
}

/// A literal character or an escape.
Ranges RegexParser::parseCharacter() {
  auto only = [](int point) { return Ranges{{point, point}}; };
  if (!rest.consume_front("\\")) {
    const llvm::UTF8 *next = rest.bytes_begin();
    llvm::UTF32 point = 0;
    if (rest.empty() ||
        llvm::convertUTF8Sequence(&next, rest.bytes_end(), &point,
                                  llvm::strictConversion) != llvm::conversionOK)
      fail("it is cut short, or is not UTF-8");
    else
      rest = rest.drop_front(next - rest.bytes_begin());
    return only(static_cast<int>(point));
  }
  StringRef name = rest.take_front(1);
  rest = rest.substr(1);
  char letter = name.empty() ? '\0' : name[0];
  if (llvm::isPunct(letter) || letter == ' ')
    return only(letter);
  if (size_t at = StringRef("afnrtv").find(letter); at != StringRef::npos)
    return only("\a\f\n\r\t\v"[at]);
  Ranges ranges;
  if (name.equals_insensitive("d"))
    ranges = {{'0', '9'}};
  else if (name.equals_insensitive("s"))
    ranges = {{'\t', '\n'}, {'\f', '\r'}, {' ', ' '}};
  else if (name.equals_insensitive("w"))
    ranges = getWordRanges();
  else
    fail("the escape \\" + name + " is not supported");
  return llvm::isUpper(letter) ? complement(ranges) : ranges;
}

/// What follows a "[".
Ranges RegexParser::parseClass() {
  bool isNegated = rest.consume_front("^");
  auto isOne = [](const Ranges &ranges) {
    return ranges.size() == 1 && ranges[0].first == ranges[0].second;
  };
  Ranges all;
  do {
    if (rest.starts_with("[:"))
      fail("named classes are not supported");
    Ranges item = parseCharacter();
    if (isOne(item) && !rest.starts_with("-]") && rest.consume_front("-")) {
      Ranges last = parseCharacter();
      if (!isOne(last) || last[0].first < item[0].first)
        fail("a range of characters is not valid");
      else
        item[0].second = last[0].first;
    }
    llvm::append_range(all, item);
  } while (status && !rest.consume_front("]"));
  return isNegated ? complement(all) : all;
}

Fragment RegexParser::parseAtom(int depth) {
  if (rest.consume_front("(")) {
    if (rest.starts_with("?") && !rest.consume_front("?:"))
      fail("flags and named groups are not supported");
    Fragment group = parseAlternatives(depth + 1);
    if (!rest.consume_front(")"))
      fail("a ')' is missing");
    return group;
  }
  Fragment atom = addFragment();
  for (auto [text, letter] : {std::pair("^", 'A'),
                              {"\\A", 'A'},
                              {"$", 'z'},
                              {"\\z", 'z'},
                              {"\\b", 'b'},
                              {"\\B", 'B'}})
    if (rest.consume_front(text)) {
      nodes[atom.entry].assertion = letter;
      link(atom.entry, atom.exit);
      return atom;
    }
  if (parseCounts())
    fail("a repetition has nothing to repeat");
  nodes[atom.entry].reads = rest.consume_front(".") ? complement({{'\n', '\n'}})
                            : rest.consume_front("[") ? parseClass()
                                                      : parseCharacter();
  return atom;
}

/// The least and the most repeats, if a repetition comes next.
std::optional<std::pair<unsigned, unsigned>> RegexParser::parseCounts() {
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
  Fragment atom = parseAtom(depth);
  std::optional<std::pair<unsigned, unsigned>> counts = parseCounts();
  // Whether a repetition is greedy does not change what matches in full.
  if (counts)
    rest.consume_front("?");
  auto [least, most] = counts.value_or(std::pair(1U, 1U));
  StringRef end = rest;
  int exit = addFragment().exit;
  unsigned copies = most == UINT_MAX ? std::max(least, 1U) : most;
  for (unsigned i = 0; i < copies && status; ++i) {
    if (i > 0) {
      rest = start;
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
  return exit;
}

Fragment RegexParser::parseAlternatives(int depth) {
  if (depth > maxDepth)
    fail("its groups nest too deeply");
  Fragment whole = addFragment();
  do {
    int last = whole.entry;
    while (!rest.empty() && rest[0] != '|' && rest[0] != ')')
      last = parseRepetition(last, depth);
    link(last, whole.exit);
  } while (rest.consume_front("|"));
  return whole;
}

/// The nodes that `open` reach without reading, between two such characters.
static std::set<int> follow(ArrayRef<NfaNode> nodes, std::vector<int> open,
                            Side before, Side after) {
  bool isBoundary = (before == Side::Word) != (after == Side::Word);
  std::set<int> reached(open.begin(), open.end());
  while (!open.empty()) {
    const NfaNode &node = nodes[open.back()];
    open.pop_back();
    if ((node.assertion == 'A' && before != Side::Edge) ||
        (node.assertion == 'z' && after != Side::Edge) ||
        node.assertion == (isBoundary ? 'B' : 'b'))
      continue;
    for (int next : node.links)
      if (reached.insert(next).second)
        open.push_back(next);
  }
  return reached;
}

Result<Automaton> onnx_frontend::compileRegex(StringRef pattern) {
  RegexParser parser(pattern);
  Fragment whole = parser.parseAlternatives(0);
  if (!parser.rest.empty())
    parser.fail("a '(' is missing");
  if (!parser.status)
    return parser.status.failure();

  Ranges words = getWordRanges(), all = words;
  for (const NfaNode &node : parser.nodes)
    llvm::append_range(all, node.reads);
  std::set<int64_t> starts{0};
  for (auto [first, last] : all)
    starts.insert({first, last + 1});
  Automaton automaton{{starts.begin(), starts.end()}};

  // A state is the nodes just after a character, and the kind of that one.
  using State = std::pair<std::vector<int>, Side>;
  std::vector<State> states{{{whole.entry}, Side::Edge}};
  std::map<State, int64_t> numbers{{states[0], 0}};
  for (size_t i = 0; i < states.size(); ++i) {
    if (states.size() * starts.size() > maxTransitions)
      return Failure("it needs too many states");
    auto reach = [&](Side after) {
      return follow(parser.nodes, states[i].first, states[i].second, after);
    };
    automaton.accepts.push_back(reach(Side::Edge).contains(whole.exit));
    std::set<int> beforeWord = reach(Side::Word),
                  beforeOther = reach(Side::Other);
    for (int64_t point : starts) {
      bool isWord = contains(words, point);
      State next{{}, isWord ? Side::Word : Side::Other};
      for (int node : isWord ? beforeWord : beforeOther)
        if (contains(parser.nodes[node].reads, point))
          next.first.push_back(node + 1);
      auto [entry, isNew] = numbers.try_emplace(next, states.size());
      if (isNew)
        states.push_back(next);
      automaton.transitions.push_back(entry->second);
    }
  }
  return automaton;
}
