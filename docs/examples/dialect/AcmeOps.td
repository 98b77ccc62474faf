// The dialect and its op.

include "tenon/Dialect/NN/NNBase.td"

def Acme_Dialect : Dialect {
  let name = "acme";
  let cppNamespace = "::acme_dialect";
}

// The shape rule lets the op pass the gates.
def Acme_SquaredDifferenceOp
    : Op<Acme_Dialect, "squared_difference", [Pure, DeclareOpInterfaceMethods<NN_ShapeRule>]> {
  let summary = "(lhs - rhs)^2, for float tensors of one shape";
  let arguments = (ins NN_Tensor:$lhs, NN_Tensor:$rhs);
  let results = (outs NN_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
