// The standard's ops on strings.

#include "Lookup.h"
#include "Text.h"
#include "tenon/Dialect/NN/Algorithms.h"
#include "llvm/Support/ConvertUTF.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static LogicalResult parseStringConcat(Node &node) {
  TensorExpr a = getText(node, 0), b = getText(node, 1);
  if (!a || !b)
    return failure();
  TensorExpr both = a.broadcast(getOuterShape(b, {1}))
                        .concat(std::max(getRank(a), getRank(b)) - 1,
                                {b.broadcast(getOuterShape(a, {1}))});
  return node.setOutput(toText(dropZeros(toRows(both)).reshape(both.shape())));
}

//===----------------------------------------------------------------------===//
// StringSplit
//===----------------------------------------------------------------------===//

namespace {
struct Tokens {
  /// For each byte, the number of its token, and whether it is part of one.
  TensorExpr number, isKept;
  /// For each string, how many tokens it has.
  TensorExpr count;
};
} // namespace

/// Moves each row `amount` bytes towards its end, or its start if negative.
static TensorExpr shift(const TensorExpr &rows, int64_t amount) {
  return rows
      .pad(1, std::max<int64_t>(amount, 0), std::max<int64_t>(-amount, 0))
      .slice(1, std::max<int64_t>(-amount, 0), getWidth(rows));
}

static Tokens splitAtSpaces(const TensorExpr &rows, const Extent &maxSplits) {
  TensorExpr isWord = (rows > 0) & ~isSpace(rows);
  TensorExpr starts = isWord & ~shift(isWord, 1);
  TensorExpr number = countAlong(starts) - 1;
  // The last token keeps its inner spaces, but not those at its end.
  TensorExpr isInner = (number >= maxSplits) &
                       (countAlong(isWord) < countAll(isWord).appendAxes(1));
  return {number.clamp(0, maxSplits), isWord | isInner,
          countAll(starts).min(maxSplits + 1)};
}

/// Keeps those of `matches` that overlap no earlier one that is kept.
static TensorExpr dropOverlaps(const TensorExpr &matches, int64_t length) {
  GraphBuilder &graph = matches.getGraph();
  auto step = [&](GraphBuilder &within, Value column,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr at(within, column), firstFree(within, carried[0]);
    TensorExpr starts = matches.gather(1, at) & (firstFree <= at);
    return nn::LoopStep{
        {}, {starts.select(at + Extent(length), firstFree)}, {starts}};
  };
  if (!matches)
    return matches;
  Value zeros = TensorExpr::of(graph, 0, graph.getBuilder().getI64Type())
                    .broadcast(matches.shape()[0]);
  FailureOr<SmallVector<Value>> results =
      nn::buildLoop(graph, graph.extents(getWidth(matches)), {}, zeros, step);
  return TensorExpr(graph, failed(results) ? Value() : results->back())
      .transpose({1, 0});
}

static Tokens splitAt(const TensorExpr &rows, StringRef delimiter,
                      const Extent &maxSplits) {
  int64_t length = std::ssize(delimiter);
  TensorExpr starts = rows.equals(delimiter.bytes_begin()[0]);
  for (int64_t i = 1; i < length; ++i)
    starts = starts & shift(rows, -i).equals(delimiter.bytes_begin()[i]);
  if (length > 1)
    starts = dropOverlaps(starts, length);
  TensorExpr number = countAlong(starts).min(maxSplits);
  return {number, (rows > 0) & number.equals(shift(number, length)),
          countAll(starts).min(maxSplits) + 1};
}

static LogicalResult parseStringSplit(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  StringRef delimiter = node.getString("delimiter", "");
  int64_t limit = node.getInt("maxsplit", -1);
  if (!rows)
    return failure();
  if (delimiter.contains('\0'))
    return node.error() << "a string with a zero byte is not supported";
  Extent maxSplits = limit < 0 ? hugeOffset : std::min(limit, hugeOffset);
  auto [number, isKept, count] = delimiter.empty()
                                     ? splitAtSpaces(rows, maxSplits)
                                     : splitAt(rows, delimiter, maxSplits);
  FailureOr<Shape> most = graph.toExtents(count.reduce("max", {0}).max(0));
  if (failed(most))
    return failure();

  // What is not kept goes to one more token, at the very end.
  Extent strings = rows.shape()[0], width = getWidth(rows);
  Extent spare = strings * most->front();
  TensorExpr token = isKept.select(
      TensorExpr::iota(graph, strings).appendAxes(1) * most->front() + number,
      spare);
  TensorExpr column = TensorExpr::iota(graph, width);
  TensorExpr start =
      scatterInto(spare + 1, width, token, column, "min").gather(0, token);
  TensorExpr position = isKept.select(column - start, 0);
  FailureOr<Shape> last =
      graph.toExtents(position.reduce("max", {0, 1}).max(0));
  if (failed(last))
    return failure();
  Extent longest = last->front() + 1;
  TensorExpr tokens = scatterInto((spare + 1) * longest, 0,
                                  token * longest + position, rows, "max")
                          .slice(0, 0, spare * longest);
  return node.setOutputs(SmallVector<Value>{
      toText(tokens.reshape(getOuterShape(bytes, {most->front(), longest}))),
      count.reshape(getOuterShape(bytes))});
}

//===----------------------------------------------------------------------===//
// StringNormalizer
//===----------------------------------------------------------------------===//

namespace {
/// Changes characters to one case, as `towlower` or `towupper` does in a
/// locale.
class CaseChange {
public:
  CaseChange(bool toLower, StringRef locale);

  TensorExpr apply(const TensorExpr &rows) const;
  std::string apply(StringRef text) const;

private:
  RangeMap offsets{{0, 0}};
  /// These languages pair i with a dotted capital, and I with a dotless letter.
  bool isTurkic;
};
} // namespace

CaseChange::CaseChange(bool toLower, StringRef locale)
    : isTurkic(llvm::is_contained<StringRef>(
          {"tr", "az"}, locale.take_while(llvm::isAlpha))) {
  constexpr int dottedCapitalI = 0x130, dotlessSmallI = 0x131;
  bool isAscii = locale == "C" || locale == "POSIX";
  for (auto [point, lower, upper] : getCasedLetters()) {
    if (isAscii && point >= 0x80)
      break;
    if (isTurkic && point == 'I')
      lower = dotlessSmallI;
    if (isTurkic && point == 'i')
      upper = dottedCapitalI;
    offsets[point] = (toLower ? lower : upper) - point;
    offsets[point + 1] = 0;
  }
}

TensorExpr CaseChange::apply(const TensorExpr &rows) const {
  GraphBuilder &graph = rows.getGraph();
  // A few letters of two bytes have a partner of three.
  Extent width = getWidth(rows);
  width = width + (isTurkic ? width : Extent::floorDiv(width, 2));
  return rows.apply("ml.recode", {makeRangeTable(graph, offsets)},
                    graph.extentsAttr("shape", width));
}

std::string CaseChange::apply(StringRef text) const {
  std::wstring points;
  if (!llvm::ConvertUTF8toWide(text, points))
    return text.str();
  for (wchar_t &point : points)
    point += static_cast<wchar_t>(
        std::prev(offsets.upper_bound(static_cast<int>(point)))->second);
  std::string changed;
  llvm::convertWideToUTF8(points, changed);
  return changed;
}

/// The rows that are not among `words`, but for their case if `fold` is given.
static TensorExpr dropWords(const TensorExpr &rows, ArrayRef<StringRef> words,
                            const std::optional<CaseChange> &fold) {
  auto keys = llvm::map_to_vector(words, [&](StringRef word) {
    return fold ? fold->apply(word) : word.str();
  });
  TensorExpr found = findKeys(fold ? fold->apply(rows) : rows,
                              llvm::to_vector_of<StringRef>(keys));
  return rows.gather(0,
                     nn::findNonZero(found.equals(Extent(std::ssize(keys)))));
}

static LogicalResult parseStringNormalizer(Node &node) {
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  StringRef action = node.getString("case_change_action");
  SmallVector<StringRef> stopwords =
      node.getStrings("stopwords", ArrayRef<StringRef>());
  bool isCaseSensitive = node.getInt("is_case_sensitive");
  StringRef locale = node.getString("locale", "");
  if (!rows)
    return failure();
  Shape shape = getOuterShape(bytes);
  if (shape.size() != 1 && shape.size() != 2)
    return node.error() << "the input must be a list or one row, but is "
                        << nn::formatShape(shape);
  if (action != "NONE" && action != "LOWER" && action != "UPPER")
    return node.error() << "the case change '" << action << "' is not known";
  if (shape.size() == 2 &&
      failed(nn::requireEqual(node.getGraph(), shape[0], 1,
                              "the input must be a list or one row, but has "
                              "{0} rows")))
    return failure();

  if (!stopwords.empty())
    rows = dropWords(rows, stopwords,
                     isCaseSensitive ? std::nullopt
                                     : std::optional(CaseChange(true, locale)));
  if (!rows)
    return failure();
  // If no string is left, one empty one stands for them.
  Extent count = rows.shape()[0];
  rows = rows.pad(0, 0, Extent::max(count, 1) - count);
  if (action != "NONE")
    rows = CaseChange(action == "LOWER", locale).apply(rows);
  Shape result(shape.size() - 1, Extent(1));
  llvm::append_range(result, rows.shape());
  return node.setOutput(toText(rows.reshape(result)));
}

//===----------------------------------------------------------------------===//
// RegexFullMatch
//===----------------------------------------------------------------------===//

static LogicalResult parseRegexFullMatch(Node &node) {
  TensorExpr bytes = getText(node, 0), rows = toRows(bytes);
  FailureOr<Automaton> automaton =
      compilePattern(node, node.getString("pattern"), /*matchesInFull=*/true);
  if (failed(automaton))
    return failure();
  TensorExpr matches = widen(markMatches(rows, *automaton, 1), 1) > 0;
  if (automaton->matchesEmptyString)
    matches = matches | widen(rows, 1).equals(0);
  return node.setOutput(matches.reshape(getOuterShape(bytes)));
}

std::vector<OpEntry> onnx_frontend::getStringOps() {
  return {
      {"RegexFullMatch", 20, parseRegexFullMatch, patternLimits},
      {"StringConcat", 20, parseStringConcat},
      {"StringNormalizer", 10, parseStringNormalizer},
      {"StringSplit", 20, parseStringSplit,
       "With no delimiter, only ASCII white space splits"},
  };
}
