// Recognizes the pairs of ops that have a kernel fusion of their own.

#include "PairFusions.h"

#include "tenon/Dialect/NN/Matching.h"
#include "tenon/Registry/FusionReport.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

static bool isScale(Operation *op) {
  return matchWithConstant<nn::MulOp>(op).first != nullptr;
}

static bool isActivationOf(Operation *producer, Operation *user) {
  Value input = matchActivation(user);
  return input && input.getDefiningOp() == producer;
}

template <typename Op>
static bool isActivated(Operation *producer, Operation *user) {
  return isa<Op>(producer) && isActivationOf(producer, user);
}

static bool isSigmoidMul(Operation *producer, Operation *user) {
  return isa<nn::SigmoidOp>(producer) && isa<nn::MulOp>(user) &&
         llvm::is_contained(user->getOperands(), producer->getOperand(0));
}

static bool isMulAdd(Operation *producer, Operation *user) {
  return isScale(producer) && matchWithConstant<nn::AddOp>(user).first;
}

static bool isScaleActivation(Operation *producer, Operation *user) {
  Value shifted = matchWithConstant<nn::AddOp>(producer).first;
  return isScale(shifted ? shifted.getDefiningOp() : producer) &&
         isActivationOf(producer, user);
}

static bool isAffineActivation(Operation *producer, Operation *user) {
  return AffineMark(producer->getContext()).isAttrPresent(producer) &&
         isActivationOf(producer, user);
}

static bool isGlu(Operation *producer, Operation *user) {
  auto gate = dyn_cast<nn::SliceOp>(producer);
  if (!gate || !isa<nn::SigmoidOp>(user))
    return false;
  auto product = getSoleUser<nn::MulOp>(user->getResult(0));
  return product && llvm::any_of(product->getOperands(), [&](Value factor) {
           auto other = factor.getDefiningOp<nn::SliceOp>();
           return other && other.getInput() == gate.getInput() &&
                  other.getSizes() == gate.getSizes();
         });
}

/// An LSTM cell multiplies one concatenation, of its input and its state, by
/// the weights of four gates. The forget gate may then add a number.
static bool isLstmGate(Operation *producer, Operation *user) {
  auto product = dyn_cast<nn::MatMulOp>(producer);
  if (!product || !product.getLhs().getDefiningOp<nn::ConcatOp>() ||
      !product.getLhs().hasNUses(4) ||
      !llvm::all_of(product.getLhs().getUsers(), llvm::IsaPred<nn::MatMulOp>))
    return false;
  if (matchWithConstant<nn::AddOp>(user).first)
    user = getSoleUser(user->getResult(0));
  return isa_and_present<nn::SigmoidOp, nn::TanhOp>(user);
}

namespace {
struct PairFusion {
  StringLiteral name;
  bool (*matches)(Operation *producer, Operation *user);
  /// Empty for a general fusion, which is here only for its near misses.
  StringLiteral summary = "";
};
} // namespace

static constexpr PairFusion pairFusions[] = {
    {"SigmoidMulFusion", isSigmoidMul,
     "Computes `x * sigmoid(x)` in one kernel"},
    {"MulAddFusion", isMulAdd,
     "Computes `x * a + b`, for constants `a` and `b`, in one kernel"},
    {"ScaleActivationFusion", isScaleActivation,
     "Computes an activation of `x * a + b` in the kernel of that sum"},
    {"AffineActivationFusion", isAffineActivation,
     "Computes an activation in the kernel that AffineFusion gives"},
    {plan::gluFusion, isGlu,
     "Computes `a * sigmoid(b)`, for two slices of one tensor, in the kernel "
     "that reads `b`"},
    {"TfliteLstmCellFusion", isLstmGate,
     "Computes an LSTM cell's four gates and its new state in the kernels of "
     "the gates' products with `concat(x, h)`"},
    {"ConvActivationFusion", isActivated<nn::ConvOp>},
    {"MatMulActivationFusion", isActivated<nn::MatMulOp>},
};

void plan::registerPairFusions(Registry &registry) {
  for (const PairFusion &fusion : pairFusions)
    if (!fusion.summary.empty())
      registry.fusions.add(
          {fusion.name.str(), fusion.summary.str(), /*populate=*/nullptr});
}

bool plan::mustStayApart(Operation *producer, Operation *user,
                         ArrayRef<std::string> skip) {
  return llvm::any_of(pairFusions, [&](const PairFusion &fusion) {
    return llvm::is_contained(skip, fusion.name) &&
           fusion.matches(producer, user);
  });
}

bool plan::isGluGate(Operation *op) {
  Operation *user =
      isa<nn::SliceOp>(op) ? getSoleUser(op->getResult(0)) : nullptr;
  return user && isGlu(op, user);
}

static std::string explainSeparation(Operation *producer) {
  std::string node = describeNode(producer);
  return producer->hasOneUse() ? "the kernel of " + node + " cannot take it in"
                               : "the result of " + node + " has other users";
}

void plan::recordPairFusions(
    Block &graph, ArrayRef<std::string> skip,
    function_ref<bool(Operation *, Operation *)> shareKernel) {
  for (Operation &user : graph) {
    for (Value operand : user.getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!producer || mustStayApart(producer, &user, skip))
        continue;
      for (const PairFusion &fusion : pairFusions) {
        if (!fusion.matches(producer, &user))
          continue;
        if (!shareKernel(producer, &user))
          reportNearMiss(&user, fusion.name, explainSeparation(producer));
        else if (!fusion.summary.empty())
          recordFusion(&user, fusion.name);
      }
    }
  }
}
