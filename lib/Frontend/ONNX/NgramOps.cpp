// TfIdfVectorizer, which counts n-grams by walking a trie of its pool from all
// positions at once.

#include "Features.h"

#include <map>

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// The n-grams of the pool. A state is a prefix of some, and the empty prefix
/// is state 0.
struct Trie {
  /// The items of the pool, sorted. A token is a position here.
  SmallVector<int64_t> vocabulary;
  /// From `state * getNumTokens() + token` to the next state.
  std::map<int64_t, int64_t> edges;
  /// For each state, the output's column that counts it, or `width` for none.
  SmallVector<int64_t> columns;
  int64_t width = 0, depth = 0;

  /// The last token stands for all items that the pool lacks.
  int64_t getNumTokens() const { return std::ssize(vocabulary) + 1; }
  void add(ArrayRef<int64_t> ngram, int64_t column);
};
} // namespace

void Trie::add(ArrayRef<int64_t> ngram, int64_t column) {
  int64_t state = 0;
  for (int64_t item : ngram) {
    int64_t token = llvm::lower_bound(vocabulary, item) - vocabulary.begin();
    auto [edge, isNew] =
        edges.try_emplace(state * getNumTokens() + token, columns.size());
    if (isNew)
      columns.push_back(width);
    state = edge->second;
  }
  columns[state] = column;
  depth = std::max<int64_t>(depth, std::ssize(ngram));
}

static FailureOr<Trie> readPool(Node &node, ArrayRef<int64_t> columns) {
  SmallVector<int64_t> pool = node.getInts("pool_int64s");
  SmallVector<int64_t> starts = node.getInts("ngram_counts");
  int64_t shortest = node.getInt("min_gram_length");
  int64_t longest = node.getInt("max_gram_length");
  starts.push_back(std::ssize(pool));
  if (starts.front() < 0 || !llvm::is_sorted(starts))
    return node.error()
           << "'ngram_counts' must be rising positions in the pool";
  if (columns.empty() || *llvm::min_element(columns) < 0 ||
      *llvm::max_element(columns) >= INT32_MAX)
    return node.error() << "'ngram_indexes' must hold columns of the output";

  Trie trie{pool};
  llvm::sort(trie.vocabulary);
  trie.vocabulary.erase(llvm::unique(trie.vocabulary), trie.vocabulary.end());
  trie.width = *llvm::max_element(columns) + 1;
  trie.columns = {trie.width};
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    for (int64_t at = starts[n - 1]; at < starts[n]; at += n) {
      if (at + n > starts[n] || columns.empty())
        return node.error() << "the pool does not fit 'ngram_counts' and "
                               "'ngram_indexes'";
      if (n >= shortest && n <= longest)
        trie.add(ArrayRef(pool).slice(at, n), columns.front());
      columns = columns.drop_front();
    }
  }
  return trie;
}

/// How often each n-gram is in each row of `items`, as float32.
static TensorExpr countNgrams(const Trie &trie, TensorExpr items,
                              int64_t maxSkip) {
  GraphBuilder &graph = items.getGraph();
  Extent rows = items.shape()[0], length = items.shape()[1];
  // An unknown token follows each row, and a walk that fails stays in a last
  // state that has no edges.
  TensorExpr tokens = findKeys(makeTable(graph, trie.vocabulary), items)
                          .pad(1, 0, 1, Extent(trie.getNumTokens() - 1));
  TensorExpr edges = makeTable(
      graph, llvm::to_vector_of<int64_t>(llvm::make_first_range(trie.edges)));
  TensorExpr targets =
      makeTable(graph, llvm::to_vector_of<int64_t>(
                           llvm::make_second_range(trie.edges)))
          .pad(0, 0, 1, Extent(std::ssize(trie.columns)));
  TensorExpr columns =
      makeTable(graph, trie.columns).pad(0, 0, 1, Extent(trie.width));

  Extent slots = trie.width + 1;
  TensorExpr counts = TensorExpr::of(graph, 0, graph.getBuilder().getF32Type())
                          .broadcast({rows * slots});
  TensorExpr rowStarts = TensorExpr::iota(graph, rows).appendAxes(2) * slots;
  TensorExpr strides =
      TensorExpr::iota(graph, Extent::min(Extent(maxSkip) + 1, length))
          .appendAxes(1) +
      1;
  // The first step has no axis of strides, so that a unigram counts once.
  TensorExpr positions = TensorExpr::iota(graph, length).reshape({1, length});
  TensorExpr states = positions.like(0);
  for (int64_t n = 0; n < trie.depth; ++n) {
    TensorExpr keys = states * Extent(trie.getNumTokens()) +
                      tokens.gather(1, positions.min(length));
    states = targets.gather(0, findKeys(edges, keys));
    Extent total = nn::product(states.shape());
    TensorExpr hits = (rowStarts + columns.gather(0, states)).reshape({total});
    counts = counts.apply("scatter", {hits, counts.like(1).broadcast({total})},
                          graph.stringAttr("combine", "sum"));
    positions = positions + strides;
  }
  return counts.reshape({rows, slots}).slice(1, 0, trie.width);
}

static LogicalResult parseTfIdfVectorizer(Node &node) {
  StringRef mode = node.getString("mode");
  if (!llvm::is_contained<StringRef>({"TF", "IDF", "TFIDF"}, mode))
    return node.error() << "'mode' must be 'TF', 'IDF' or 'TFIDF', but is '"
                        << mode << "'";
  int64_t maxSkip = node.getInt("max_skip_count");
  if (maxSkip < 0)
    return node.error() << "'max_skip_count' may not be negative";
  SmallVector<int64_t> columns = node.getInts("ngram_indexes");
  SmallVector<double> weights = node.getFloats("weights", ArrayRef<double>());
  FailureOr<Trie> trie = readPool(node, columns);
  TensorExpr items = getSamples(node).toInt64();
  if (failed(trie) || !items)
    return failure();

  TensorExpr counts = countNgrams(*trie, items, std::min(maxSkip, hugeOffset));
  if (mode == "IDF")
    counts = counts.min(1);
  if (mode != "TF" && !weights.empty()) {
    // The standard's text finds a weight by the n-gram's place in the pool, but
    // its reference and ONNX Runtime find it by the column.
    if (weights.size() != columns.size() || std::ssize(weights) < trie->width ||
        llvm::any_of(llvm::enumerate(columns), [&](auto column) {
          return weights[column.index()] != weights[column.value()];
        }))
      return node.error() << "'weights' must mean the same in the order of the "
                             "pool as in that of the output";
    weights.resize(trie->width);
    counts = counts * makeTable(node.getGraph(), weights).to(counts.type());
  }
  return node.setOutput(getRank(node.getInput(0)) == 1 ? counts.at(0, 0)
                                                       : counts);
}

std::vector<OpEntry> onnx_frontend::getNgramOps() {
  return {{"TfIdfVectorizer", 9, parseTfIdfVectorizer,
           "`weights` that `ngram_indexes` does not reorder"}};
}
