// TfIdfVectorizer, which counts n-grams by walking a trie of its pool from all
// positions at once.

#include "Lookup.h"
#include "Text.h"
#include "tenon/Dialect/NN/Algorithms.h"
#include "llvm/ADT/MapVector.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// The input and the pool, with each item replaced by a token: its position in
/// a vocabulary. One more token stands for all items that the pool lacks.
struct Tokens {
  TensorExpr input;
  SmallVector<int64_t> pool;
  int64_t count;
};

/// The n-grams of the pool. A state is a prefix of some: edge `i` leads to
/// state `i`, and the empty prefix is state -1.
struct Trie {
  /// Each is `state * numTokens + token`, and maps to the output's column that
  /// counts the next state, or to -1.
  llvm::MapVector<int64_t, int64_t> edges;
  int64_t numTokens = 0, width = 0, depth = 0;

  void add(ArrayRef<int64_t> ngram, int64_t column);
};
} // namespace

template <typename T>
static Tokens numberItems(const TensorExpr &items, const SmallVector<T> &pool) {
  SmallVector<T> vocabulary = pool;
  llvm::sort(vocabulary);
  vocabulary.erase(llvm::unique(vocabulary), vocabulary.end());
  auto tokens = llvm::map_to_vector(pool, [&](const T &item) -> int64_t {
    return llvm::lower_bound(vocabulary, item) - vocabulary.begin();
  });
  return {findKeys(items, vocabulary), tokens, std::ssize(vocabulary) + 1};
}

void Trie::add(ArrayRef<int64_t> ngram, int64_t column) {
  int64_t state = -1;
  for (int64_t token : ngram) {
    auto *edge = edges.try_emplace(state * numTokens + token, -1).first;
    state = edge - edges.begin();
  }
  edges.begin()[state].second = column;
  depth = std::max<int64_t>(depth, std::ssize(ngram));
}

static FailureOr<Trie> readPool(Node &node, const Tokens &tokens) {
  SmallVector<int64_t> allColumns = node.getInts("ngram_indexes");
  SmallVector<int64_t> starts = node.getInts("ngram_counts");
  int64_t shortest = node.getInt("min_gram_length");
  int64_t longest = node.getInt("max_gram_length");
  ArrayRef<int64_t> pool = tokens.pool, columns = allColumns;
  starts.push_back(std::ssize(pool));
  if (starts.front() < 0 || !llvm::is_sorted(starts))
    return node.error()
           << "'ngram_counts' must be rising positions in the pool";
  if (columns.empty() || *llvm::min_element(columns) < 0 ||
      *llvm::max_element(columns) >= INT32_MAX)
    return node.error() << "'ngram_indexes' must hold columns of the output";

  Trie trie{.numTokens = tokens.count,
            .width = *llvm::max_element(columns) + 1};
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    for (int64_t at = starts[n - 1]; at < starts[n]; at += n) {
      if (at + n > starts[n] || columns.empty())
        return node.error() << "the pool does not fit 'ngram_counts' and "
                               "'ngram_indexes'";
      if (n >= shortest && n <= longest)
        trie.add(pool.slice(at, n), columns.front());
      columns = columns.drop_front();
    }
  }
  return trie;
}

/// How often each n-gram is in each row of `tokens`, as float32.
static TensorExpr countNgrams(const Trie &trie, TensorExpr tokens,
                              int64_t maxSkip) {
  GraphBuilder &graph = tokens.getGraph();
  Extent rows = tokens.shape()[0], length = tokens.shape()[1];
  // An unknown token follows each row, and a walk that fails stays in a last
  // state that has no edges.
  tokens = tokens.pad(1, 0, 1, Extent(trie.numTokens - 1));
  auto edges = llvm::to_vector_of<int64_t>(llvm::make_first_range(trie.edges));
  auto columns =
      llvm::to_vector_of<int64_t>(llvm::make_second_range(trie.edges));
  columns.push_back(-1);
  TensorExpr columnTable = makeTable(graph, columns);

  TensorExpr strides =
      TensorExpr::iota(graph, Extent::min(Extent(maxSkip) + 1, length))
          .appendAxes(1) +
      1;
  // The first step has no axis of strides, so that a unigram counts once.
  TensorExpr positions = TensorExpr::iota(graph, length).reshape({1, length});
  TensorExpr states = positions.like(-1);
  TensorExpr hits = tokens.slice(1, 0, 0);
  for (int64_t n = 0; n < trie.depth; ++n) {
    states = findKeys(states * Extent(trie.numTokens) +
                          tokens.gather(1, positions.min(length)),
                      edges);
    if (!states)
      return states;
    Extent perRow = nn::product(ArrayRef<Extent>(states.shape()).drop_front());
    hits =
        hits.concat(1, {columnTable.gather(0, states).reshape({rows, perRow})});
    positions = positions + strides;
  }
  TensorExpr rowStarts =
      TensorExpr::iota(graph, rows).appendAxes(1) * Extent(trie.width);
  return scatterInto(rows * trie.width, 0, rowStarts + hits.max(0),
                     (hits >= 0).to(graph.getBuilder().getF32Type()), "sum")
      .reshape({rows, trie.width});
}

static LogicalResult parseTfIdfVectorizer(Node &node) {
  StringRef mode = node.getString("mode");
  if (!llvm::is_contained<StringRef>({"TF", "IDF", "TFIDF"}, mode))
    return node.error() << "'mode' must be 'TF', 'IDF' or 'TFIDF', but is '"
                        << mode << "'";
  int64_t maxSkip = node.getInt("max_skip_count");
  if (maxSkip < 0)
    return node.error() << "'max_skip_count' may not be negative";
  SmallVector<double> weights = node.getFloats("weights", ArrayRef<double>());
  TensorExpr x(node.getGraph(), node.getInput(0));
  if (!isBundle(x) && !x.type().isInteger())
    return node.error() << "the input must be strings or integers";
  Tokens tokens = isBundle(x) ? numberItems(getText(node, 0),
                                            node.getStrings("pool_strings"))
                              : numberItems(x, node.getInts("pool_int64s"));
  FailureOr<Trie> trie = readPool(node, tokens);
  if (failed(trie) || !tokens.input)
    return failure();
  Shape shape = tokens.input.shape();
  if (shape.size() > 2)
    return node.error() << "the input must have at most 2 axes, but is "
                        << nn::formatShape(shape);

  bool isBatch = shape.size() == 2;
  TensorExpr counts = countNgrams(
      *trie,
      isBatch ? tokens.input : tokens.input.reshape({1, nn::product(shape)}),
      std::min(maxSkip, hugeOffset));
  if (mode == "IDF")
    counts = counts.min(1);
  if (mode != "TF" && !weights.empty()) {
    // The standard's text finds a weight by the n-gram's place in the pool, but
    // its reference and ONNX Runtime find it by the column.
    if (std::ssize(weights) < trie->width)
      return node.error() << "'weights' must have a value for each of the "
                          << trie->width << " columns, but has "
                          << weights.size();
    weights.resize(trie->width);
    counts = counts * makeTable(node.getGraph(), weights).to(counts.type());
  }
  return node.setOutput(isBatch ? counts : counts.at(0, 0));
}

std::vector<OpEntry> onnx_frontend::getNgramOps() {
  return {{"TfIdfVectorizer", 9, parseTfIdfVectorizer}};
}
