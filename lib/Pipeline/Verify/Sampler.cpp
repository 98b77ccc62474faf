// The graph tells the ranges of indices and the extents that weights settle.

#include "Sampler.h"

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Support/DataTypes.h"

#include <bit>
#include <cmath>

using namespace tenon;
using namespace tenon::verifying;

namespace {
/// What the ops that read an integer input take it for.
struct Role {
  /// The axes that it indexes.
  SmallVector<nn::Extent> indexed;
  bool isDivisor = false;
};
} // namespace

static Role findRole(Value input) {
  Role role;
  llvm::SetVector<Value> copies;
  copies.insert(input);
  for (size_t i = 0; i < copies.size(); ++i)
    for (OpOperand &use : copies[i].getUses()) {
      Operation *op = use.getOwner();
      bool isSecond = use.getOperandNumber() == 1;
      auto addAxis = [&](auto pick) {
        role.indexed.push_back(nn::getShape(pick.getInput())[pick.getAxis()]);
      };
      if (auto gather = dyn_cast<nn::GatherOp>(op); gather && isSecond)
        addAxis(gather);
      else if (auto pick = dyn_cast<nn::GatherElementsOp>(op); pick && isSecond)
        addAxis(pick);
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

/// A huge or tiny number among these could make a run take all memory, or days.
/// One that only goes through a comparison cannot.
static DenseSet<Value> findControls(func::FuncOp main) {
  llvm::SetVector<Value> controls;
  bool bindsInBody = false;
  main->getParentOp()->walk(
      [&](nn::BindOp bind) { bindsInBody |= bind->getParentOp() != main; });
  for (Operation &op : main.getOps())
    if (isa<nn::BindOp>(op) || (bindsInBody && !nn::getBodies(&op).empty()))
      controls.insert_range(op.getOperands());
    else if (auto loop = dyn_cast<nn::LoopOp>(op))
      controls.insert(loop.getTripCount());
  for (size_t i = 0; i < controls.size(); ++i)
    if (Operation *op = controls[i].getDefiningOp();
        op && !isa<nn::ShapeOp>(op) &&
        !getElementTypeOrSelf(controls[i]).isInteger(1))
      controls.insert_range(op->getOperands());
  return {llvm::from_range, controls};
}

/// Dimensions that the model names alike get one size.
static std::optional<StringRef> getLabel(const nn::Extent &extent) {
  std::optional<StringRef> symbol = extent.getSymbol();
  return symbol ? std::optional(nn::splitSymbol(*symbol).first) : symbol;
}

Sampler::Sampler(func::FuncOp main, const GivenInputs &given)
    : main(main), given(given), controls(findControls(main)) {
  auto settle = [&](const nn::Extent &extent, const nn::Extent &value) {
    if (extent.getSymbol() && value.isStatic())
      settled.try_emplace(getLabel(extent)->str(), *value.getStatic());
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
  auto found = sizes.find(getLabel(extent).value_or("").str());
  return found != sizes.end() ? found->second : extent.getStatic().value_or(1);
}

double Sampler::drawFloat(bool positive) {
  auto uniform = [&] { return std::ldexp(random() >> 11, -53); };
  if (positive)
    return 1 - uniform();
  if (random() % 16 == 0)
    return 0;
  // The variance is 1.
  double sum = uniform();
  sum += uniform();
  sum += uniform();
  return 2 * sum - 3;
}

static uint64_t getBits(FloatType type, double value) {
  if (type.isF32())
    return std::bit_cast<uint32_t>(static_cast<float>(value));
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
  bool isScaled = isa<FloatType>(type);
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
  else
    isScaled = true;
  for (const nn::Extent &extent : role.indexed)
    most = std::min(most, std::max<int64_t>(resolve(extent) - 1, least));
  if (recipe.integers == Integers::Zeros && !role.indexed.empty())
    most = least;

  Magnitudes range =
      isScaled && !controls.contains(input) ? recipe.magnitudes : Magnitudes();
  if (real) {
    // Inputs are below 4 before scaling, and stay finite.
    int limit = APFloat::semanticsMaxExponent(real.getFloatSemantics()) - 1;
    range = {std::min(range.least, limit), std::min(range.most, limit)};
  }
  size_t bytes = nn::getElementBytes(type);
  int64_t row = tensor.shape.empty() ? 1 : tensor.shape.back();
  for (int64_t i = 0, end = ShapedType::getNumElements(tensor.shape); i < end;
       ++i) {
    auto exponent = static_cast<int>(drawInteger(range.least, range.most));
    int64_t factor = real ? 1 : int64_t(1) << std::max(exponent, 0);
    int64_t integer = drawInteger(least * factor, most * factor);
    if (recipe.integers == Integers::Counting && !isMask && width > 1)
      integer = i % row;
    // A row that is masked whole has no softmax.
    if ((isMask && i % row == 0) || (role.isDivisor && integer == 0))
      integer = 1;
    uint64_t bits =
        !real ? integer & llvm::maxUIntN(width)
        : isMask
            ? getBits(real, static_cast<double>(integer))
            : getBits(real, std::ldexp(drawFloat(recipe.positive), exponent));
    llvm::append_range(tensor.data,
                       ArrayRef(reinterpret_cast<char *>(&bits), bytes));
  }
}

void Sampler::chooseSizes(const Recipe &recipe) {
  const Sizes &wanted = recipe.sizes;
  sizes = settled;
  int64_t next = wanted.first, sum = 0;
  for (bool spans : {false, true})
    for (BlockArgument input : main.getArguments()) {
      if (spans != (wanted.masksSpanAll && isMask(input)))
        continue;
      nn::Shape shape = nn::getShape(input);
      for (auto [axis, extent] : llvm::enumerate(shape)) {
        std::optional<StringRef> symbol = getLabel(extent);
        if (!symbol || sizes.contains(symbol->str()))
          continue;
        bool isBatch = axis == 0 && shape.size() > 1;
        int64_t &size = sizes[symbol->str()];
        size = isBatch ? wanted.batch
               : spans ? std::max<int64_t>(sum, 1)
                       : std::exchange(next, next + wanted.step);
        if (recipe.exceptions.contains(symbol->str()))
          size = recipe.exceptions.at(symbol->str());
        if (!isBatch && !spans)
          sum += size;
      }
    }
}

std::map<std::string, int64_t> Sampler::getFreeSizes() const {
  std::map<std::string, int64_t> free = sizes;
  std::erase_if(
      free, [&](const auto &entry) { return settled.contains(entry.first); });
  return free;
}

Tensors Sampler::shape(const Recipe &recipe) {
  chooseSizes(recipe);
  Tensors tensors(main.getNumArguments());
  for (auto [input, tensor] : llvm::zip(main.getArguments(), tensors)) {
    for (const nn::Extent &extent : nn::getShape(input))
      tensor.shape.push_back(resolve(extent));
    tensor.dtype =
        findDataType(nn::getDTypeName(getElementTypeOrSelf(input)))->type;
  }
  return tensors;
}

void Sampler::fill(Tensors &tensors, const Recipe &recipe) {
  for (auto [i, input, tensor] : llvm::enumerate(main.getArguments(), tensors))
    if (i < given.size() && given[i])
      tensor = *given[i];
    else
      fill(tensor, input, recipe);
}
