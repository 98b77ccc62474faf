// Makes up inputs that a model accepts. The graph tells the ranges of indices
// and the extents that weights settle. The rest is found by trial, since a run
// checks all that it needs.

#include "Samples.h"

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Support/DataTypes.h"

#include <cmath>
#include <map>
#include <random>

using namespace tenon;
using namespace tenon::verifying;

namespace {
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

enum class Integers : uint8_t { Varied, Bits, Ones, Zeros };

struct Recipe {
  Sizes sizes;
  Integers integers = Integers::Varied;
  bool positive = false;
  double scale = 1;
};

/// What the ops that read an integer input take it for.
struct Role {
  /// The axes that it indexes.
  SmallVector<nn::Extent> indexed;
  bool isDivisor = false;
};

class Sampler {
public:
  Sampler(func::FuncOp main, ArrayRef<std::optional<HostTensor>> given);

  /// Gives nothing for inputs that would be very large.
  std::optional<Tensors> make(const Recipe &recipe);

private:
  void fill(HostTensor &tensor, BlockArgument input, const Recipe &recipe);
  bool isMask(BlockArgument input);
  void chooseSizes(const Sizes &wanted);
  int64_t resolve(const nn::Extent &extent) const;
  int64_t drawInteger(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  }
  double drawFloat(const Recipe &recipe);

  func::FuncOp main;
  ArrayRef<std::optional<HostTensor>> given;
  /// The symbols that have one possible value, and all those of this sample.
  std::map<std::string, int64_t> settled, sizes;
  /// Its sequence is standard, which those of distributions are not.
  std::mt19937_64 random;
};
} // namespace

/// Small and odd first, then what networks that halve an image often need.
static constexpr Sizes sizesToTry[] = {{2, 7, 2}, {2, 7, 2, true}, {2, 9},
                                       {1, 9},    {1, 32},         {1, 64},
                                       {2, 2},    {1, 1},          {1, 224}};
/// A small variance shows a wrong epsilon.
constexpr double smallScale = 1.0 / 256;
constexpr int64_t mostDynamicElements = 1 << 24;

static Role findRole(Value input) {
  Role role;
  llvm::SetVector<Value> copies;
  copies.insert(input);
  for (size_t i = 0; i < copies.size(); ++i)
    for (OpOperand &use : copies[i].getUses()) {
      Operation *op = use.getOwner();
      bool isSecond = use.getOperandNumber() == 1;
      if (auto gather = dyn_cast<nn::GatherOp>(op); gather && isSecond)
        role.indexed.push_back(
            nn::getShape(gather.getInput())[gather.getAxis()]);
      else if (isa<nn::ScatterOp>(op) && isSecond)
        role.indexed.push_back(nn::getShape(op->getOperand(0)).front());
      else if (isa<nn::DivOp, nn::RemOp>(op) && isSecond)
        role.isDivisor = true;
      else if (isa<nn::BroadcastOp, nn::CastOp, nn::ConcatOp, nn::GatherOp,
                   nn::ReshapeOp, nn::SelectOp, nn::SliceOp, nn::TransposeOp>(
                   op))
        copies.insert(op->getResult(0));
    }
  return role;
}

Sampler::Sampler(func::FuncOp main, ArrayRef<std::optional<HostTensor>> given)
    : main(main), given(given) {
  auto settle = [&](const nn::Extent &extent, const nn::Extent &value) {
    if (extent.getSymbol() && value.isStatic())
      settled.try_emplace(extent.getSymbol()->str(), *value.getStatic());
  };
  for (auto [input, tensor] : llvm::zip(main.getArguments(), given))
    if (tensor)
      for (auto [extent, size] : llvm::zip(nn::getShape(input), tensor->shape))
        settle(extent, size);
  for (Operation &op : main.getOps()) {
    nn::ShapeContext shapes = nn::runShapeRule(&op);
    for (const nn::Condition &condition : shapes.getConditions())
      if (condition.kind != nn::Condition::Kind::AtMost) {
        settle(condition.lhs, condition.rhs);
        settle(condition.rhs, condition.lhs);
      }
  }
}

/// An expression counts as 1, which few axes are shorter than.
int64_t Sampler::resolve(const nn::Extent &extent) const {
  auto found = sizes.find(extent.getSymbol().value_or("").str());
  return found != sizes.end() ? found->second : extent.getStatic().value_or(1);
}

double Sampler::drawFloat(const Recipe &recipe) {
  auto uniform = [&] { return std::ldexp(random() >> 11, -53); };
  if (recipe.positive)
    return (1 - uniform()) * recipe.scale;
  if (random() % 16 == 0)
    return 0;
  // The variance is 1.
  double sum = uniform();
  sum += uniform();
  sum += uniform();
  return (2 * sum - 3) * recipe.scale;
}

static uint64_t getBits(FloatType type, double value) {
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  APFloat number(APFloat::semanticsHasZero(semantics) ? value
                                                      : std::exp2(value));
  bool isInexact = false;
  number.convert(semantics, APFloat::rmNearestTiesToEven, &isInexact);
  return number.bitcastToAPInt().getZExtValue();
}

bool Sampler::isMask(BlockArgument input) {
  auto name =
      main.getArgAttrOfType<StringAttr>(input.getArgNumber(), nn::nameAttrName);
  return name && name.getValue().contains_insensitive("mask");
}

void Sampler::fill(HostTensor &tensor, BlockArgument input,
                   const Recipe &recipe) {
  Type type = getElementTypeOrSelf(input);
  auto part =
      main.getArgAttrOfType<StringAttr>(input.getArgNumber(), nn::partAttrName);
  auto real = dyn_cast<FloatType>(type);
  bool isMask = this->isMask(input);
  Role role = real ? Role() : findRole(input);

  unsigned width = type.getIntOrFloatBitWidth();
  int64_t least = type.isUnsignedInteger() ? 0 : -4, most = 4;
  if (part && part.getValue() == "strings")
    least = 'a', most = 'c';
  else if (isMask || width == 1)
    least = 0, most = 1;
  else if (!role.indexed.empty())
    least = 0, most = INT64_MAX >> (64 - std::max(width, 2U));
  else if (recipe.integers != Integers::Varied)
    least = recipe.integers == Integers::Ones,
    most = recipe.integers != Integers::Zeros;
  else if (width <= 8)
    least = 0, most = 255;
  for (const nn::Extent &extent : role.indexed)
    most = std::min(most, std::max<int64_t>(resolve(extent) - 1, least));
  if (recipe.integers == Integers::Zeros && !role.indexed.empty())
    most = least;

  size_t bytes = nn::getElementBytes(type);
  int64_t row = tensor.shape.empty() ? 1 : tensor.shape.back();
  for (int64_t i = 0, end = ShapedType::getNumElements(tensor.shape); i < end;
       ++i) {
    int64_t integer = drawInteger(least, most);
    // A row that is masked whole has no softmax.
    if ((isMask && i % row == 0) || (role.isDivisor && integer == 0))
      integer = 1;
    uint64_t bits = !real    ? integer & llvm::maxUIntN(width)
                    : isMask ? getBits(real, static_cast<double>(integer))
                             : getBits(real, drawFloat(recipe));
    llvm::append_range(tensor.data,
                       ArrayRef(reinterpret_cast<char *>(&bits), bytes));
  }
}

void Sampler::chooseSizes(const Sizes &wanted) {
  sizes = settled;
  int64_t next = wanted.first, sum = 0;
  for (bool spans : {false, true})
    for (BlockArgument input : main.getArguments()) {
      if (spans != (wanted.masksSpanAll && isMask(input)))
        continue;
      nn::Shape shape = nn::getShape(input);
      for (auto [axis, extent] : llvm::enumerate(shape)) {
        std::optional<StringRef> symbol = extent.getSymbol();
        if (!symbol || sizes.contains(symbol->str()))
          continue;
        int64_t &size = sizes[symbol->str()];
        if (axis == 0 && shape.size() > 1) {
          size = wanted.batch;
        } else if (spans) {
          size = std::max<int64_t>(sum, 1);
        } else {
          size = std::exchange(next, next + wanted.step);
          sum += size;
        }
      }
    }
}

std::optional<Tensors> Sampler::make(const Recipe &recipe) {
  chooseSizes(recipe.sizes);
  Tensors tensors(main.getNumArguments());
  for (auto [input, tensor] : llvm::zip(main.getArguments(), tensors)) {
    for (const nn::Extent &extent : nn::getShape(input))
      tensor.shape.push_back(resolve(extent));
    tensor.dtype =
        findDataType(nn::getDTypeName(getElementTypeOrSelf(input)))->type;
  }
  for (auto [i, input, tensor] :
       llvm::enumerate(main.getArguments(), tensors)) {
    if (i < given.size() && given[i]) {
      tensor = *given[i];
      continue;
    }
    if (!cast<ShapedType>(input.getType()).hasStaticShape() &&
        tensorByteSize(tensor.shape, 1).value_or(SIZE_MAX) >
            mostDynamicElements)
      return std::nullopt;
    fill(tensor, input, recipe);
  }
  return tensors;
}

static bool hasNaN(MLIRContext *context, const Tensors &tensors) {
  return llvm::any_of(tensors, [&](const HostTensor &tensor) {
    nn::ElementReader elements = getReader(context, tensor);
    return llvm::any_of(llvm::seq(elements.size()), [&](size_t i) {
      return std::isnan(elements.getNumber(i));
    });
  });
}

Result<std::vector<Sample>>
verifying::findSamples(ModuleOp graph, Program &program,
                       ArrayRef<std::optional<HostTensor>> given) {
  func::FuncOp main = getMain(graph);
  Sampler sampler(main, given);
  std::vector<Sample> samples;
  std::string reason;
  auto attempt = [&](const Recipe &recipe) {
    std::optional<Tensors> inputs = sampler.make(recipe);
    Result<Tensors> outputs =
        inputs ? run(program, *inputs) : Failure("they would be too large");
    if (outputs)
      samples.push_back({given.empty()
                             ? joinText("seeded sample ", samples.size() + 1)
                             : "the given inputs",
                         std::move(*inputs), std::move(*outputs)});
    else if (reason.empty())
      reason = outputs.message();
    return static_cast<bool>(outputs);
  };

  bool hasSizes = false, hasIntegers = false, hasFloats = false;
  for (auto [i, type] : llvm::enumerate(main.getArgumentTypes()))
    if (i >= given.size() || !given[i]) {
      hasSizes |= !cast<ShapedType>(type).hasStaticShape();
      (getElementTypeOrSelf(type).isInteger() ? hasIntegers : hasFloats) = true;
    }
  std::vector<Recipe> recipes;
  for (bool positive : {false, true})
    for (Integers integers :
         {Integers::Varied, Integers::Bits, Integers::Ones, Integers::Zeros})
      for (Sizes sizes : ArrayRef(sizesToTry).take_front(hasSizes ? -1 : 1))
        if ((hasFloats || !positive) &&
            (hasIntegers || integers == Integers::Varied))
          recipes.push_back({sizes, integers, positive});
  auto first = llvm::find_if(recipes, attempt);
  if (first == recipes.end())
    return Failure(reason);
  if (!given.empty() || !(hasIntegers || hasFloats))
    return samples;

  // Kernels have other paths for one row, and for more than a vector of them.
  Recipe small = *first;
  small.scale = smallScale;
  Sizes longer{
      .batch = 1, .first = 19, .masksSpanAll = small.sizes.masksSpanAll};
  if (!attempt({longer, small.integers, small.positive, small.scale}))
    attempt(small);
  // NaNs are equal whatever a pass does to them.
  if (!first->positive && hasFloats &&
      hasNaN(graph.getContext(), samples.front().outputs))
    attempt({first->sizes, first->integers, /*positive=*/true});
  return samples;
}
