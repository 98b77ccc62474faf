// Finds and verifies the states of a function.

#include "tenon/Dialect/NN/State.h"

using namespace tenon;

static bool isState(Attribute port) {
  return cast<DictionaryAttr>(port).contains(nn::stateAttrName);
}

static int64_t countMarked(ArrayAttr ports) {
  return ports ? llvm::count_if(ports, isState) : 0;
}

int64_t nn::countStates(func::FuncOp function) {
  ArrayAttr ports = function.getResAttrsAttr();
  return ports ? llvm::find_if_not(llvm::reverse(ports), isState) -
                     llvm::reverse(ports).begin()
               : 0;
}

void nn::exposeStates(func::FuncOp function) {
  auto state = StringAttr::get(function.getContext(), stateAttrName);
  for (AppendOp append : function.getOps<AppendOp>())
    append.removeStateAttr();
  for (int64_t i = countStates(function); i > 0; --i) {
    function.removeArgAttr(function.getNumArguments() - i, state);
    function.removeArgAttr(function.getNumArguments() - i, initialAttrName);
    function.removeResultAttr(function.getNumResults() - i, state);
  }
}

/// Whether the argument and the result of one state agree.
static bool isPair(func::FuncOp function, unsigned argument, unsigned result) {
  auto axis =
      function.getArgAttrOfType<IntegerAttr>(argument, nn::stateAttrName);
  auto old = dyn_cast<RankedTensorType>(function.getArgumentTypes()[argument]);
  auto next = dyn_cast<TensorType>(function.getResultTypes()[result]);
  if (!axis || !old || !next || !axis.getType().isSignlessInteger(64) ||
      axis != function.getResultAttr(result, nn::stateAttrName) ||
      axis.getInt() < -1 || axis.getInt() >= old.getRank() ||
      old.getElementType() != next.getElementType() ||
      (next.hasRank() && next.getRank() != old.getRank()))
    return false;
  Attribute given = function.getArgAttr(argument, nn::initialAttrName);
  auto initial = dyn_cast_or_null<DenseElementsAttr>(given);
  return !given ||
         (initial && initial.getElementType() == old.getElementType() &&
          (initial.getNumElements() == 1 || initial.getType() == old));
}

LogicalResult nn::verifyStateAttribute(Operation *op,
                                       NamedAttribute attribute) {
  auto function = dyn_cast<func::FuncOp>(op);
  int64_t count = function ? countStates(function) : 0;
  if (count && count == countMarked(function.getArgAttrsAttr()) &&
      count == countMarked(function.getResAttrsAttr()) &&
      llvm::all_of(llvm::seq<int64_t>(1, count + 1), [&](int64_t i) {
        return isPair(function, function.getNumArguments() - i,
                      function.getNumResults() - i);
      }))
    return success();
  return emitError(op->getLoc())
         << "'" << attribute.getName().strref()
         << "' belongs on the last arguments and as many last results, which "
            "must agree in it, in rank and in element type";
}
