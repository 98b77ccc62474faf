// The plan dialect and its ops.

#ifndef TENON_PLAN_OPS_TD
#define TENON_PLAN_OPS_TD

include "tenon/Dialect/NN/NNBase.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::tenon::plan";
  let summary = "What will run: kernels, their streams and their memory";
  let description = [{
    A planned function holds these ops and the `nn` ops that need no kernel:
    `nn.constant`, `nn.reshape`, which shares its input's memory, and those that
    the host runs, such as `nn.bind` and `nn.loop`. The host goes through them in
    order. The body of a branch or loop has an arena and outputs of its own.
  }];
  let dependentDialects = ["::tenon::nn::NNDialect"];
}

class Plan_Op<string mnemonic, string text, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits> {
  let summary = text;
}

def Plan_KernelOp : Plan_Op<"kernel", "One launch of generated code",
    [IsolatedFromAbove, AttrSizedOperandSegments, SingleBlock, RecursiveMemoryEffects,
     DeclareOpInterfaceMethods<NN_ShapeRule, ["inferElementType"]>]> {
  let description = [{
    The body's arguments stand for `inputs`. Apart from constants, it holds one op
    of any kind, the anchor, and then any number of elementwise ops whose results
    all have the anchor's shape. The last op's results are the kernel's.

    `buffers` is empty until memory is planned, and then gives each result's place.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$device, ConfinedAttr<I64Attr, [IntNonNegative]>:$stream,
                       Variadic<NN_Tensor>:$inputs, Variadic<NN_Tensor>:$buffers);
  let results = (outs Variadic<NN_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $name `on` $device `stream` $stream (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`into` `(` $buffers^ `:` type($buffers) `)`)? `->` type($outputs) attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    /// The first op of the body that is not an `nn.constant`.
    Operation *getAnchor();
    /// The elementwise ops after the anchor.
    SmallVector<Operation *> getEpilogue();
  }];
  let hasRegionVerifier = 1;
}

def Plan_YieldOp : Plan_Op<"yield", "Gives a kernel's results",
    [Pure, Terminator, HasParent<"KernelOp">]> {
  let arguments = (ins Variadic<NN_Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Plan_CheckOp : Plan_Op<"check", "Ends the run unless two extents agree",
    [MemoryEffects<[MemWrite]>]> {
  let description = [{
    `predicate` is `equal`, `at_most` or `broadcastable`. In `message`, `{0}` and
    `{1}` stand for the two values; the location gives the node.
  }];
  let arguments = (ins StrAttr:$predicate, NN_ExtentsAttr:$values, StrAttr:$message);
  let assemblyFormat = "$predicate qualified($values) `else` $message attr-dict";
  let hasVerifier = 1;
}

def Plan_WaitOp : Plan_Op<"wait", "Makes a stream wait for a kernel of another stream",
    [MemoryEffects<[MemWrite]>]> {
  let description = "Later kernels of `stream` start only after the kernel that makes `value` ends.";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$stream, NN_Tensor:$value);
  let assemblyFormat = "`stream` $stream `for` $value attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Plan_ArenaOp : Plan_Op<"arena", "Obtains the memory that inner tensors share",
    [MemoryEffects<[MemWrite]>]> {
  let description = "`bytes` holds one extent, which uses only the symbols of the model's inputs.";
  let arguments = (ins NN_ExtentsAttr:$bytes);
  let assemblyFormat = "qualified($bytes) attr-dict";
  let hasVerifier = 1;
}

class Plan_BufferOp<string mnemonic, string text> : Plan_Op<mnemonic, text> {
  let results = (outs Res<NN_Tensor, "", [MemAlloc]>:$result);
}

def Plan_SlotOp : Plan_BufferOp<"slot", "A buffer in the arena"> {
  let description = "`offset` holds one extent, a multiple of 64 bytes.";
  let arguments = (ins NN_ExtentsAttr:$offset);
  let assemblyFormat = "`at` qualified($offset) attr-dict `->` type($result)";
  let hasVerifier = 1;
}

def Plan_AllocOp : Plan_BufferOp<"alloc", "A buffer whose size depends on data"> {
  let description = "It lives outside the arena, until the host comes to this op again.";
  let assemblyFormat = "attr-dict `->` type($result)";
}

def Plan_OutputOp : Plan_BufferOp<"output", "The buffer of one of the model's outputs"> {
  let description = [{
    It has the type of result `index` of `@main`. The kernel that writes it may give
    it another shape of the same size, through `nn.reshape`.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$index);
  let assemblyFormat = "$index attr-dict `->` type($result)";
  let hasVerifier = 1;
}

#endif // TENON_PLAN_OPS_TD
