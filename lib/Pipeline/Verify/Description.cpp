// Names the tensors in a report.

#include "Replay.h"

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::verifying;

std::string verifying::describeOutput(ModuleOp module, size_t index) {
  func::FuncOp main = getMain(module);
  auto name =
      index < main.getNumResults()
          ? main.getResultAttrOfType<StringAttr>(index, nn::nameAttrName)
          : nullptr;
  return name ? "the output '" + name.str() + "'" : joinText("output ", index);
}

std::string verifying::describeFault(const Fault &fault, ModuleOp earlier) {
  SmallVector<Origin> origins = getOrigins(fault.earlier.getLoc());
  std::string node;
  if (!origins.empty())
    node =
        describeNode(getNodeLoc(earlier.getContext(), origins.back())) + ": ";
  else if (Operation *op = fault.earlier.getDefiningOp())
    node = describeNode(op) + ": ";
  std::string name = getTensorName(fault.earlier).str();
  return joinText(node,
                  !name.empty()  ? "the tensor '" + name + "'"
                  : fault.output ? describeOutput(earlier, *fault.output)
                                 : "a result",
                  " ", *fault.difference.description);
}
