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
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = "void registerAttributes();";
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let discardableAttrs = (ins
    // The device of an op that has no kernel yet, of a buffer, of an arena, or of a graph's
    // argument or result. Without it, that is the CPU.
    "::mlir::StringAttr":$device,
    // On an op that has no kernel yet: why it is on its device.
    "::mlir::StringAttr":$reason,
    // On the module: the device for each name of a source node.
    "::mlir::DictionaryAttr":$pins,
    // On a convolution: the side of the output tiles of Winograd's algorithm, 2 or 4.
    "::mlir::IntegerAttr":$winograd,
    // On a kernel's anchor: its weights suit the paired GEMM microkernel.
    "::mlir::UnitAttr":$paired,
    // On a kernel's anchor: the narrow type that holds all its float32 weights.
    "::mlir::TypeAttr":$storage,
    // On a kernel's anchor: no pair of its 8-bit weights can saturate a 16-bit sum.
    "::mlir::UnitAttr":$bounded,
    // On a gather: a `qnn.block_matmul` has the same table, so it reads that op's packed copy.
    "::mlir::UnitAttr":$tied,
    // On a kernel's anchor: it gets its plain lowering even in tuned code.
    "::mlir::UnitAttr":$plain,
    // On the function that a partition has become: its `#plan.partition`.
    "::mlir::Attribute":$layouts);
}

class Plan_Attr<string name, string attrMnemonic, string text> : AttrDef<Plan_Dialect, name> {
  let mnemonic = attrMnemonic;
  let summary = text;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Plan_ScheduleAttr : Plan_Attr<"Schedule", "schedule", "how a GEMM is cut up"> {
  let description = [{
    A register tile has `rows` rows of `vectors` vectors, and a block of rows takes
    `eighths` eighths of the L2 cache. `gemm` is the key of tuning files, which a
    GEMM of dynamic size lacks.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$vectors, "int64_t":$eighths,
                        OptionalParameter<"::mlir::StringAttr">:$gemm);
  let extraClassDeclaration = [{
    /// As tuning files spell it, such as "6x4b4".
    std::string str() const;
  }];
  let genVerifyDecl = 1;
}

def Plan_LayoutAttr : Plan_Attr<"Layout", "layout", "how a device keeps a tensor"> {
  let description = [{
    Each axis of `tiled` is filled up with zeros to a multiple of its entry in
    `tiles`, and then counts tiles. `order` permutes the axes, and one more axis for
    each tile follows them. So NHWC is `<order = [0, 2, 3, 1]>`, and NC8HW8 is
    `<order = [0, 1, 2, 3], tiled = [1], tiles = [8]>`.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$order,
                        OptionalArrayRefParameter<"int64_t">:$tiled,
                        OptionalArrayRefParameter<"int64_t">:$tiles);
  let assemblyFormat = [{
    `<` `order` `=` `[` custom<Axes>($order) `]`
    (`,` `tiled` `=` `[` $tiled^ `]` `,` `tiles` `=` `[` $tiles `]`)? `>`
  }];
  let extraClassDeclaration = [{
    static LayoutAttr getRowMajor(MLIRContext *context, size_t rank);
    /// The type of the row-major tensor that holds one of type `logical`.
    RankedTensorType getStoredType(Type logical) const;
    Value pack(nn::GraphBuilder &graph, Value logical) const;
    Value unpack(nn::GraphBuilder &graph, Value stored, Type logical) const;
  }];
  let genVerifyDecl = 1;
}

def Plan_PartitionAttr : Plan_Attr<"Partition", "partition", "the layouts at a partition's edge"> {
  let description = "One for each of the kernel's inputs, and then one for each result.";
  let parameters = (ins OptionalArrayRefParameter<"LayoutAttr">:$layouts);
  let assemblyFormat = "`<` (`>`) : ($layouts^ `>`)?";
}

class Plan_Op<string mnemonic, string text, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits> {
  let summary = text;
}

def Plan_KernelOp : Plan_Op<"kernel", "One launch of generated code",
    [IsolatedFromAbove, AttrSizedOperandSegments, SingleBlock, RecursiveMemoryEffects,
     DeclareOpInterfaceMethods<NN_ShapeRule, ["inferElementType"]>]> {
  let description = [{
    The body's arguments stand for `inputs`. Apart from constants, it holds
    `prologue` ops, one op of any kind, the anchor, and then any number of
    elementwise ops whose results all have the anchor's shape. The last op's results
    are the kernel's. A prologue is views, the first stages of a chain of
    convolutions, or the elementwise ops before a reduction or a concatenation.

    The body of a `partition` is any graph that its back end has claimed. Its inputs
    and results are in that back end's layouts, and its body's values are not.

    A `transfer` copies its input from the other device to its own. `reason` says
    why a kernel is on its device. `buffers` is empty until memory is planned, and
    then gives each result's place. Selection sets `emitter` and `schedule`.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$device, ConfinedAttr<I64Attr, [IntNonNegative]>:$stream,
                       Variadic<NN_Tensor>:$inputs, Variadic<NN_Tensor>:$buffers,
                       DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$prologue,
                       UnitAttr:$transfer, OptionalAttr<Plan_PartitionAttr>:$partition,
                       OptionalAttr<StrAttr>:$reason, OptionalAttr<StrAttr>:$emitter,
                       OptionalAttr<Plan_ScheduleAttr>:$schedule);
  let results = (outs Variadic<NN_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $name `on` $device `stream` $stream (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`into` `(` $buffers^ `:` type($buffers) `)`)? `->` type($outputs) attr-dict-with-keyword $region
  }];
  let builders = [
    OpBuilder<(ins "TypeRange":$results, "StringRef":$name, "StringRef":$device, "ValueRange":$inputs)>
  ];
  let extraClassDeclaration = [{
    /// The op after the prologue, not counting constants.
    Operation *getAnchor();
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
  let description = [{
    It lies outside the arena. Those of one graph and device that have the same
    `pool` take turns in one buffer, which grows as needed.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$pool);
  let assemblyFormat = "`in` $pool attr-dict `->` type($result)";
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
