// The loops dialect, which holds what linalg computes in terms that nn knows.

#ifndef TENON_LOOPS_OPS_TD
#define TENON_LOOPS_OPS_TD

include "tenon/Dialect/NN/NNBase.td"

def Loops_Dialect : Dialect {
  let name = "loops";
  let cppNamespace = "::tenon::loops";
  let summary = "Scalar code in a nest of loops over symbolic extents";
  let description = [{
    A linalg op takes its results' sizes from destination tensors, and those from
    `index` values. A graph has neither, so `tenon-lower-linalg` restates with
    symbolic extents what it cannot raise to `nn`. That is then planned and compiled
    as an `nn` op is.
  }];
  let dependentDialects = ["::tenon::nn::NNDialect"];
}

def Loops_NestOp : Op<Loops_Dialect, "nest", [Pure, IsolatedFromAbove, SingleBlock,
    DeclareOpInterfaceMethods<NN_ShapeRule>, DeclareOpInterfaceMethods<NN_PlainLowering>]> {
  let summary = "Runs its body at each point of a box";
  let description = [{
    `sizes` are the extents of the loops. The first inputs, one for each result,
    hold the results' initial values. An input with a map in `input_maps` gives the
    body one element, and the body reads any later input with `tensor.extract`.

    Each of `result_maps` names the same loops, and has 0 for an axis of extent 1.
    The other loops run in order, and carry what the body yields.

    The body's arguments are the inputs, the loops' indices and `extents`.
  }];
  let arguments = (ins Variadic<NN_Tensor>:$inputs, NN_ExtentsAttr:$sizes, NN_ExtentsAttr:$extents,
                       AffineMapArrayAttr:$input_maps, AffineMapArrayAttr:$result_maps);
  let results = (outs Variadic<NN_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, $outputs) $region";
  let hasRegionVerifier = 1;
}

def Loops_ApplyOp : Op<Loops_Dialect, "apply", [Pure, DeclareOpInterfaceMethods<NN_ShapeRule>,
    DeclareOpInterfaceMethods<NN_PlainLowering>, DeclareOpInterfaceMethods<NN_Elementwise>]> {
  let summary = "Applies a function of the math dialect that nn has no op for";
  let description = [{
    `function` is the name of the scalar op, such as "math.atan2". The inputs
    broadcast, and the op joins kernels as any elementwise op does.
  }];
  let arguments = (ins Variadic<NN_Tensor>:$inputs, StrAttr:$function);
  let results = (outs NN_Tensor:$result);
  let assemblyFormat = "$function `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The number of inputs, or 0 for a function that is not supported.
    static unsigned getArity(::llvm::StringRef function);
  }];
}

def Loops_YieldOp : Op<Loops_Dialect, "yield", [Pure, Terminator, HasParent<"NestOp">]> {
  let summary = "Gives the new element of each result";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif // TENON_LOOPS_OPS_TD
