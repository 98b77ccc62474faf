// Finds the nearest name by edit distance.

#include "tenon/Support/Suggest.h"

#include "tenon/Support/Result.h"

#include <algorithm>
#include <numeric>
#include <vector>

static size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      size_t best = std::min(
          {row[i] + 1, row[i - 1] + 1, diagonal + (letter != to[i - 1])});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

std::string tenon::suggest(std::string_view word,
                           std::span<const std::string> candidates) {
  const std::string *best = nullptr;
  size_t bestDistance = (word.size() + 2) / 3 + 1;
  for (const std::string &candidate : candidates) {
    size_t distance = editDistance(word, candidate);
    // Two letters that have changed places are one slip.
    if (distance == 2 && std::ranges::is_permutation(word, candidate))
      distance = 1;
    if (word.size() > 3 && candidate.starts_with(word))
      distance = std::min<size_t>(distance, 2);
    if (distance < bestDistance && distance < word.size()) {
      best = &candidate;
      bestDistance = distance;
    }
  }
  return best ? joinText("; did you mean '", *best, "'?") : "";
}
