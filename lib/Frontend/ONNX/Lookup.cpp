// Builds the tables of `ml.lookup`.

#include "Lookup.h"

#include "Casts.h"
#include "Text.h"
#include "tenon/Dialect/ML/KeyHash.h"
#include "tenon/Dialect/NN/Algorithms.h"

#include <bit>
#include <numeric>

using namespace tenon;
using namespace tenon::onnx_frontend;

/// `items` has each key along its last axis, and `T` is the signed type of that
/// width.
template <typename T>
static TensorExpr lookUp(const TensorExpr &items, ArrayRef<ArrayRef<T>> keys) {
  if (!items)
    return items;
  // With two buckets for each key, a search meets another key half the time.
  uint64_t numBuckets = 2 * keys.size() + 1;
  std::vector<std::pair<uint64_t, int64_t>> order;
  DenseSet<ArrayRef<T>> seen;
  for (int64_t position : llvm::reverse(llvm::seq(std::ssize(keys)))) {
    if (!seen.insert(keys[position]).second)
      continue;
    uint64_t hash = 0;
    for (T element : keys[position])
      hash = ml::extendHash<uint64_t>(hash, element);
    order.emplace_back(ml::getBucket(hash, numBuckets,
                                     [](uint64_t x, int n) { return x >> n; }),
                       position);
  }
  llvm::sort(order);

  std::vector<T> elements;
  std::vector<int64_t> entries, buckets(numBuckets + 1);
  for (auto [bucket, position] : order) {
    entries.insert(entries.end(), {std::ssize(elements), position});
    llvm::append_range(elements, keys[position]);
    ++buckets[bucket + 1];
  }
  entries.insert(entries.end(), {std::ssize(elements), std::ssize(keys)});
  std::partial_sum(buckets.begin(), buckets.end(), buckets.begin());
  GraphBuilder &graph = items.getGraph();
  return toRows(items)
      .apply("ml.lookup", {makeTable<T>(graph, elements, items.type()),
                           makeTable(graph, entries).reshape({-1, 2}),
                           makeTable(graph, buckets)})
      .reshape(getOuterShape(items));
}

TensorExpr onnx_frontend::findKeys(const TensorExpr &items,
                                   ArrayRef<int64_t> keys) {
  // A number is a key of one element, and 0 is the empty key.
  auto lists = llvm::map_to_vector(
      keys, [](const int64_t &key) { return ArrayRef(&key, key ? 1 : 0); });
  return lookUp<int64_t>(items.toInt64().appendAxes(1), lists);
}

TensorExpr onnx_frontend::findKeys(const TensorExpr &items,
                                   ArrayRef<double> keys) {
  // These are the bits of a NaN, and so of no number.
  constexpr int64_t anyNaN = -1;
  auto bits = llvm::map_to_vector(keys, [&](double key) -> int64_t {
    return std::isnan(key) ? anyNaN
           : key == 0      ? 0
                           : std::bit_cast<int64_t>(key);
  });
  TensorExpr x = items.toFloat64();
  TensorExpr own = bitcast(x, x.getGraph().getBuilder().getI64Type());
  return findKeys(nn::isNaN(x).select(anyNaN, x.equals(0).select(0, own)),
                  bits);
}

TensorExpr onnx_frontend::findKeys(const TensorExpr &bytes,
                                   ArrayRef<StringRef> keys) {
  // A key with a zero byte stays in the table, where no item can equal it.
  auto lists = llvm::map_to_vector(keys, [](StringRef key) {
    return ArrayRef(reinterpret_cast<const int8_t *>(key.data()), key.size());
  });
  return lookUp<int8_t>(bytes, lists);
}
