// Makes up a model's inputs from a recipe.

#ifndef TENON_LIB_PIPELINE_VERIFY_SAMPLER_H
#define TENON_LIB_PIPELINE_VERIFY_SAMPLER_H

#include "Evaluator.h"

#include <map>
#include <random>

namespace tenon::verifying {

/// Empty, or an entry for each input. Those that it lacks are seeded.
using GivenInputs = std::vector<std::optional<HostTensor>>;

/// The values of dynamic extents.
struct Sizes {
  /// For the first of several axes.
  int64_t batch;
  /// For the others: `first`, `first + step` and so on.
  int64_t first, step = 0;
  /// Whether an extent that only a mask has is the sum of the others, as when a
  /// decoder attends to its cache and to new tokens.
  bool masksSpanAll = false;
};

/// `Counting` makes each row a permutation, and sorted.
enum class Integers : uint8_t { Varied, Bits, Ones, Zeros, Counting };

/// Numbers are scaled by a power of two in this range, each by its own.
struct Magnitudes {
  int least = 0, most = 0;

  bool operator==(const Magnitudes &) const = default;
};

struct Recipe {
  Sizes sizes;
  Integers integers = Integers::Varied;
  bool positive = false;
  Magnitudes magnitudes;
  /// The extents that do not follow `sizes`.
  std::map<std::string, int64_t> exceptions;
};

class Sampler {
public:
  Sampler(func::FuncOp main, const GivenInputs &given);

  /// Gives inputs that have their types and shapes, and no elements yet.
  Tensors shape(const Recipe &recipe);
  /// Gives elements to the latest of those.
  void fill(Tensors &tensors, const Recipe &recipe);
  /// The dynamic extents of the latest inputs that were free to choose.
  std::map<std::string, int64_t> getFreeSizes() const;

private:
  void fill(HostTensor &tensor, BlockArgument input, const Recipe &recipe);
  bool isMask(BlockArgument input);
  void chooseSizes(const Recipe &recipe);
  int64_t resolve(const nn::Extent &extent) const;
  int64_t drawInteger(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  }
  double drawFloat(bool positive);

  func::FuncOp main;
  const GivenInputs &given;
  /// The symbols that have one possible value, and all those of this sample.
  std::map<std::string, int64_t> settled, sizes;
  /// The values from which an extent or the end of a loop is computed.
  DenseSet<Value> controls;
  /// Its sequence is standard, which those of distributions are not.
  std::mt19937_64 random;
};

} // namespace tenon::verifying

#endif // TENON_LIB_PIPELINE_VERIFY_SAMPLER_H
