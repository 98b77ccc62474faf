// Chooses the samples. What a model accepts is found by trial, since a run
// checks all that it needs. Variations of that follow in order of worth, until
// a budget is spent.

#include "Samples.h"

#include "Difference.h"
#include "Work.h"

#include <cmath>

using namespace tenon;
using namespace tenon::verifying;

/// Small and odd first, then what networks that halve an image often need, and
/// then those that cut a sound into frames.
static constexpr Sizes sizesToTry[] = {
    {2, 7, 2}, {2, 7, 2, true}, {2, 9},   {1, 9},    {1, 32},   {1, 64},
    {2, 2},    {1, 1},          {1, 224}, {1, 1024}, {1, 16384}};

/// Vectors, register tiles and blocks end at powers of two. The first list has
/// one size of each kind, and the second the other side of each edge.
static constexpr int64_t mainSizes[] = {1, 17, 8, 16, 129, 64, 33};
static constexpr int64_t otherSizes[] = {32,  9,   65,  128, 15,  31, 63,
                                         127, 2,   3,   4,   24,  48, 96,
                                         255, 256, 257, 513, 1025};

/// Large numbers show a wrong clamp, and small ones a wrong epsilon. The last
/// range passes that of float16, and puts small numbers beside large ones.
constexpr Magnitudes large{5, 5}, small{-8, -8}, mixed{-20, 20};

/// In multiply-adds for all samples of one version of a graph: under a second
/// at -O0, and two seconds of one core with tuned kernels.
constexpr double plainBudget = 5e8, tunedBudget = 4e10;
/// Inputs and outputs are kept, for several versions at once.
constexpr double elementBudget = 1 << 25;
/// For a model that takes only some values of an input, such as the k of TopK.
constexpr int mostDraws = 8;
/// For a model with dozens of dynamic extents.
constexpr int mostVariations = 128;
/// Above this work at these sizes, tuned kernels repay their time in LLVM.
constexpr double mostPlainWork = 1 << 24;
constexpr Sizes typicalSizes{8, 32};

namespace {
class Search {
public:
  Search(ModuleOp graph, Program &program, const GivenInputs &given)
      : graph(graph), program(program), given(given),
        sampler(getMain(graph), given) {}

  /// Adds the first sample that runs, and gives its recipe.
  Result<Recipe> findFirst();
  void vary(Recipe first, double budget);

  std::vector<Sample> samples;

private:
  Result<> attempt(const Recipe &recipe);
  /// Tries a recipe, unless it is over the budget or has been tried.
  void offer(const Recipe &recipe, double budget);
  void varySizes(const Recipe &first, ArrayRef<int64_t> sizes, double budget);

  ModuleOp graph;
  Program &program;
  const GivenInputs &given;
  Sampler sampler;
  bool hasSizes = false, hasIntegers = false, hasFloats = false;
  Work spent;
  int variations = 0;
  std::set<std::map<std::string, int64_t>> triedSizes;
};
} // namespace

/// As in " (n = 16, values times 32)".
static std::string describe(const std::map<std::string, int64_t> &sizes,
                            Magnitudes range) {
  SmallVector<std::string> parts;
  for (const auto &[symbol, size] : sizes)
    parts.push_back(joinText(symbol, " = ", size));
  auto format = [](int exponent) { return formatNumber(std::exp2(exponent)); };
  if (range != Magnitudes())
    parts.push_back(
        "values times " + format(range.least) +
        (range.most == range.least ? "" : " to " + format(range.most)));
  return parts.empty() ? "" : " (" + llvm::join(parts, ", ") + ")";
}

Result<> Search::attempt(const Recipe &recipe) {
  Tensors inputs = sampler.shape(recipe);
  Work work = estimateWork(graph, inputs);
  if (hasSizes && recipe.sizes.first > 1 && work.elements > elementBudget)
    return Failure("they would be too large");
  sampler.fill(inputs, recipe);
  Result<Tensors> outputs = run(program, getViews(inputs));
  if (!outputs)
    return outputs.failure();
  spent.all += work.all;
  spent.elements += work.elements;
  samples.push_back(
      {joinText("seeded sample ", samples.size() + 1,
                describe(sampler.getFreeSizes(), recipe.magnitudes)),
       std::move(inputs), std::move(*outputs),
       /*isScaled=*/recipe.magnitudes != Magnitudes()});
  return {};
}

Result<Recipe> Search::findFirst() {
  for (auto [i, input] : llvm::enumerate(getMain(graph).getArguments()))
    if (i >= given.size() || !given[i]) {
      hasSizes |= !cast<ShapedType>(input.getType()).hasStaticShape();
      (getElementTypeOrSelf(input).isInteger() ? hasIntegers : hasFloats) =
          true;
    }
  std::vector<Recipe> recipes;
  for (bool positive : {false, true})
    for (Integers integers : {Integers::Varied, Integers::Bits, Integers::Ones,
                              Integers::Zeros, Integers::Counting})
      for (Sizes sizes : ArrayRef(sizesToTry).take_front(hasSizes ? -1 : 1))
        if ((hasFloats || !positive) &&
            (hasIntegers || integers == Integers::Varied))
          recipes.push_back({sizes, integers, positive});
  std::string reason;
  for (const Recipe &recipe : recipes) {
    Result<> ran = attempt(recipe);
    if (ran)
      return recipe;
    if (reason.empty())
      reason = ran.message();
  }
  return Failure(reason);
}

void Search::offer(const Recipe &recipe, double budget) {
  Work work = estimateWork(graph, sampler.shape(recipe));
  bool isNew = triedSizes.insert(sampler.getFreeSizes()).second ||
               recipe.magnitudes != Magnitudes();
  if (isNew && spent.all + work.all <= budget &&
      spent.elements + work.elements <= elementBudget &&
      ++variations <= mostVariations)
    (void)attempt(recipe);
}

void Search::varySizes(const Recipe &first, ArrayRef<int64_t> sizes,
                       double budget) {
  Recipe recipe = first;
  for (int64_t size : sizes) {
    recipe.sizes = {1, size, 0, first.sizes.masksSpanAll};
    offer(recipe, budget);
  }
  recipe = first;
  for (int64_t size : sizes) {
    recipe.sizes.batch = size;
    offer(recipe, budget);
  }
}

/// The number of NaNs, and that of all elements.
static std::pair<size_t, size_t> countNaNs(MLIRContext *context,
                                           const Tensors &tensors) {
  size_t nans = 0, all = 0;
  for (const HostTensor &tensor : tensors) {
    nn::ElementReader elements = getReader(context, tensor);
    all += elements.size();
    nans += llvm::count_if(llvm::seq(elements.size()), [&](size_t i) {
      return std::isnan(elements.getNumber(i));
    });
  }
  return {nans, all};
}

void Search::vary(Recipe first, double budget) {
  if (!hasIntegers && !hasFloats)
    return;
  std::map<std::string, int64_t> symbols = sampler.getFreeSizes();
  triedSizes.insert(symbols);
  // NaNs are equal whatever a pass does to them.
  if (!first.positive && hasFloats &&
      countNaNs(graph.getContext(), samples.front().outputs).first != 0)
    first.positive = static_cast<bool>(
        attempt({first.sizes, first.integers, /*positive=*/true}));

  // Every model gets these two. They are at batch 1 if a run is costly.
  Recipe scaled = first;
  if (spent.all > budget / 8)
    scaled.sizes.batch = 1;
  for (Magnitudes magnitudes : {large, small}) {
    scaled.magnitudes = magnitudes;
    for (int i = 0; i < mostDraws && !attempt(scaled); ++i)
      scaled.sizes = first.sizes;
  }
  varySizes(first, mainSizes, budget);
  scaled.magnitudes = mixed;
  offer(scaled, budget);
  varySizes(first, otherSizes, budget);

  // All extents at once, as they may have to be equal, and then each alone.
  Recipe recipe = first;
  for (int64_t size : mainSizes) {
    recipe.sizes = {size, size, 0, first.sizes.masksSpanAll};
    offer(recipe, budget);
  }
  recipe = first;
  for (int64_t size : mainSizes)
    for (const std::string &symbol : llvm::make_first_range(symbols)) {
      recipe.exceptions = {{symbol, size}};
      offer(recipe, budget);
    }
}

Kernels verifying::chooseKernels(ModuleOp graph) {
  GivenInputs none;
  Tensors inputs = Sampler(getMain(graph), none).shape({typicalSizes});
  return estimateWork(graph, inputs).all > mostPlainWork ? Kernels::Tuned
                                                         : Kernels::Plain;
}

Result<Sample> verifying::completeSample(ModuleOp graph, Program &program,
                                         const GivenInputs &given) {
  Search search(graph, program, given);
  if (Result<Recipe> first = search.findFirst(); !first)
    return first.failure();
  return std::move(search.samples.front());
}

Result<std::vector<Sample>>
verifying::seedSamples(ModuleOp graph, Program &program, Kernels kernels) {
  GivenInputs none;
  Search search(graph, program, none);
  Result<Recipe> first = search.findFirst();
  if (!first)
    return Failure("the model refuses seeded inputs (", first.message(), ")");
  search.vary(*first, kernels == Kernels::Plain ? plainBudget : tunedBudget);
  if (getMain(graph).getNumArguments() != 0 &&
      llvm::all_of(search.samples, [&](const Sample &sample) {
        auto [nans, all] = countNaNs(graph.getContext(), sample.outputs);
        return nans == all && all != 0;
      }))
    return Failure("seeded inputs give only NaNs");
  return std::move(search.samples);
}
