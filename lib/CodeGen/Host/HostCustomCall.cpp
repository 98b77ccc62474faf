// The host code that has the runtime call a plugin's kernel.

#include "HostEmitter.h"
#include "tenon/Registry/Attributes.h"
#include "tenon/Runtime/HostApi.h"

using namespace tenon;
using namespace tenon::codegen;

void HostEmitter::emitCustomCall(plan::KernelOp op) {
  auto custom = cast<nn::CustomOp>(op.getAnchor());
  if (!plan::KernelOps(op).epilogue.empty())
    reject("a custom op must be alone in its kernel");
  if (DictionaryAttr parameters = custom.getParametersAttr())
    for (NamedAttribute parameter : parameters)
      if (!toPlainAttribute(parameter))
        reject("the attribute '" + parameter.getName().strref() +
               "' is of a kind that a kernel cannot take");

  SmallVector<Value> arguments;
  auto add = [&](Value tensor) {
    arguments.push_back(getAddress(tensor));
    for (const Extent &extent : nn::getShape(tensor))
      arguments.push_back(evaluate(extent));
  };
  for (Value input : custom.getInputs()) {
    auto argument = dyn_cast<BlockArgument>(input);
    add(argument ? op.getInputs()[argument.getArgNumber()] : input);
  }
  llvm::for_each(op.getBuffers(), add);
  Expr succeeded = b.wrap(
      b.callRuntime(offsetof(TenonHostApi, custom), b.getI32Type(),
                    {function.getArgument(0), b.integer(kernelNumbers[op]),
                     writeList(arguments)}));
  b.failUnless(succeeded.equals(1));
}
