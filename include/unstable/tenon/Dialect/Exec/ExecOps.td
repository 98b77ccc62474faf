// The exec dialect and its ops.

#ifndef TENON_EXEC_OPS_TD
#define TENON_EXEC_OPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "tenon/Dialect/Plan/PlanOps.td"

def Exec_Dialect : Dialect {
  let name = "exec";
  let cppNamespace = "::tenon::exec";
  let summary = "The code of each device, and what a file says of it";
  let description = [{
    Outlining gives each device an `exec.executable`, with an `exec.entry` for each
    distinct kernel. The device's back end turns the entries into code, in a module
    inside the executable, and serialization turns that into bytes. The
    `exec.manifest` outlives the graphs, and has all else that a `.tenon` file holds.
  }];
  let dependentDialects = ["::tenon::plan::PlanDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  // On the module, from selection on.
  let discardableAttrs = (ins "::mlir::Attribute":$target);
}

class Exec_Attr<string name, string attrMnemonic, string text, list<Trait> traits = []>
    : AttrDef<Exec_Dialect, name, traits> {
  let mnemonic = attrMnemonic;
  let summary = text;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Exec_TargetAttr : Exec_Attr<"Target", "target", "what the code is for"> {
  let description = [{
    `name` is the target as a file lists it, `cpu` its instruction set, and `device`
    the back end of its accelerator, if it has one.
  }];
  let parameters = (ins StringRefParameter<>:$name, StringRefParameter<>:$cpu,
                        OptionalParameter<"::mlir::StringAttr">:$device, "bool":$tuned);
}

def Exec_PortAttr : Exec_Attr<"Port", "port", "a named input or output"> {
  let description = [{
    `part` is for one tensor of a sequence, an optional or strings. `state` and
    `initial` are the port's `nn.state` and `nn.initial`.
  }];
  let parameters = (ins "::mlir::StringAttr":$name, "::mlir::RankedTensorType":$type,
                        OptionalParameter<"::mlir::StringAttr">:$part,
                        OptionalParameter<"::mlir::IntegerAttr">:$state,
                        OptionalParameter<"::mlir::DenseElementsAttr">:$initial);
}

def Exec_CustomAttr : Exec_Attr<"Custom", "custom", "the call of a plugin's kernel"> {
  let description = "`constants` has each input's value, or `unit` for one that is no constant.";
  let parameters = (ins "::mlir::StringAttr":$domain, "::mlir::StringAttr":$op_type,
                        "::mlir::ArrayAttr":$inputs, "::mlir::ArrayAttr":$outputs,
                        "::mlir::ArrayAttr":$constants,
                        OptionalParameter<"::mlir::DictionaryAttr">:$parameters);
}

//===----------------------------------------------------------------------===//
// Packings
//===----------------------------------------------------------------------===//

def Exec_Packing : AttrInterface<"Packing"> {
  let cppNamespace = "::tenon::exec";
  let description = "An order of weights in which a kernel reads them.";
  let methods = [
    InterfaceMethod<"The size of the weights that it takes, or -1 if its numbers make no sense.",
      "int64_t", "getSourceBytes">,
    InterfaceMethod<"With `isLastRead`, the bytes of `weights` may be discarded on the way.",
      "::mlir::ElementsAttr", "pack", (ins "::mlir::ElementsAttr":$weights, "bool":$isLastRead)>,
  ];
}

class Exec_PackingAttr<string name, string attrMnemonic, string text>
    : Exec_Attr<name, attrMnemonic, text, [DeclareAttrInterfaceMethods<Exec_Packing>]>;
defvar Exec_Count = DefaultValuedParameter<"int64_t", "1">;
defvar Exec_Flag = DefaultValuedParameter<"bool", "false">;

def Exec_PanelsAttr : Exec_PackingAttr<"Panels", "panels", "float32 weights in panels"> {
  let description = [{
    The result is `[groups][panels][taps][depth][width]`, where the panels cover
    `columns` and the last is filled up with zeros. The source is `[depth][columns]`,
    or with `filter`, `[groups][columns][depth][taps]`. With `storage`, the result has
    that narrower type, which must hold each weight.
  }];
  let parameters = (ins Exec_Count:$groups, Exec_Count:$taps, Exec_Count:$depth,
                        Exec_Count:$columns, "int64_t":$width, Exec_Flag:$filter,
                        OptionalParameter<"::mlir::Type">:$storage);
}

def Exec_WinogradAttr : Exec_PackingAttr<"Winograd", "winograd", "a transformed 3x3 filter"> {
  let description = "As `#exec.panels`, with a tap for each point of a patch of F(`side`, 3).";
  let parameters = (ins "int64_t":$side, "int64_t":$depth, "int64_t":$columns, "int64_t":$width);
}

def Exec_ProfileAttr : Exec_PackingAttr<"Profile", "profile", "a 3x3 filter's profile"> {
  let description = "The ceiling and then the floor of its `plan::FilterProfile`, each `width` long.";
  let parameters = (ins "int64_t":$depth, "int64_t":$columns, "int64_t":$width);
}

def Exec_PairingAttr : Exec_PackingAttr<"Pairing", "pairing", "a matrix's profile"> {
  let description = "The `square`, the `rows` and the `pairs` of its `plan::MatrixProfile`.";
  let parameters = (ins "int64_t":$depth, "int64_t":$columns, Exec_Flag:$filter);
}

def Exec_InterleavedAttr : Exec_PackingAttr<"Interleaved", "interleaved",
    "quantized weights, with one column in each lane of a vector"> {
  let description = "The fields are those of `exec::Interleaving`.";
  let parameters = (ins Exec_Count:$groups, Exec_Count:$columns, Exec_Count:$taps, Exec_Count:$depth,
                        Exec_Flag:$filter, "int64_t":$lanes, Exec_Count:$vectors, Exec_Count:$run,
                        Exec_Count:$element_bytes, DefaultValuedParameter<"unsigned", "0">:$flip,
                        Exec_Flag:$sums, OptionalParameter<"::mlir::StringAttr">:$rounding);
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

def Exec_InputAttr : Exec_Attr<"Input", "input", "the address of a kernel's input"> {
  let description = "With a `packing`, it is that of a packed copy, which `tenon-pack-weights` makes.";
  let parameters = (ins "unsigned":$index, OptionalParameter<"Packing">:$packing);
  let assemblyFormat = "`<` $index (`,` $packing^)? `>`";
}

def Exec_OutputAttr : Exec_Attr<"Output", "output", "the address of a kernel's result"> {
  let parameters = (ins "unsigned":$index);
  let assemblyFormat = "`<` $index `>`";
}

def Exec_StatusAttr : Exec_Attr<"Status", "status", "the address of a kernel's status"> {
  let description = "An int32 on an accelerator, which a failed check raises from 0 to its number.";
  let assemblyFormat = ?;
}

def Exec_SharedAttr : Exec_Attr<"Shared", "shared", "the address of memory that a CPU kernel's tasks share"> {
  let description = "`bytes` has its size, and how many of its first bytes are zeros at the launch.";
  let parameters = (ins "::tenon::nn::ExtentsAttr":$bytes);
  let assemblyFormat = "`<` qualified($bytes) `>`";
}

class Exec_Extents<int count> : ConfinedAttr<NN_ExtentsAttr, [AttrConstraint<
    CPred<"::llvm::cast<::tenon::nn::ExtentsAttr>($_self).getValues().size() == " # count>,
    "of length " # count>]>;
defvar Exec_Parameters = TypedArrayAttrBase<
    AnyAttrOf<[Exec_InputAttr, Exec_OutputAttr, Exec_StatusAttr, Exec_SharedAttr, Exec_Extents<1>]>,
    "parameters">;
defvar Exec_Ports = TypedArrayAttrBase<Exec_PortAttr, "ports">;
defvar Exec_Natural = ConfinedAttr<I64Attr, [IntNonNegative]>;

//===----------------------------------------------------------------------===//
// Code
//===----------------------------------------------------------------------===//

class Exec_Op<string mnemonic, string text, list<Trait> traits = []>
    : Op<Exec_Dialect, mnemonic, traits> {
  let summary = text;
}

def Exec_ExecutableOp : Exec_Op<"executable", "The code of one device",
    [IsolatedFromAbove, Symbol, SymbolTable, SingleBlock, NoTerminator, HasParent<"ModuleOp">]> {
  let description = [{
    Its name is its back end's. It holds entries, and at most one module with their
    code, which for the CPU also gets the host code. `brief` code takes less time to
    run than to optimize.

    Serialization puts `binary` in the module's place. A CPU's `architecture` and
    `features` say which machines run that.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$brief, OptionalAttr<StrAttr>:$binary,
                       OptionalAttr<StrAttr>:$architecture, OptionalAttr<StrArrayAttr>:$features);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    /// The module with its code, or null.
    Operation *getCode();
  }];
  let hasRegionVerifier = 1;
}

def Exec_EntryOp : Exec_Op<"entry", "One distinct kernel",
    [IsolatedFromAbove, Symbol, HasParent<"ExecutableOp">]> {
  let description = [{
    At first it has a kernel's body, with its `prologue` and `schedule`, and a flag
    in `constants` for each input. `work` counts its operations and its bytes.

    Emitting it adds a function of the same name to the executable's code, drops the
    body, and says how to launch it: with `parameters`, over `tasks` tasks or blocks
    of `threads` threads, and with `scratch` bytes for each thread. `checks` has the
    message for each status from 1 on. If an earlier entry's code is the same, as
    when only dynamic extents differ, `function` names that one instead.

    A partition starts as such a function, on tensors, and ends as a `binary`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$signature,
                       StrAttr:$emitter, Exec_Extents<2>:$work,
                       DefaultValuedOptionalAttr<Exec_Natural, "0">:$prologue,
                       OptionalAttr<Plan_ScheduleAttr>:$schedule,
                       OptionalAttr<DenseBoolArrayAttr>:$constants,
                       OptionalAttr<Exec_Parameters>:$parameters,
                       OptionalAttr<Exec_Extents<1>>:$tasks,
                       DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$threads,
                       DefaultValuedOptionalAttr<Exec_Natural, "0">:$scratch,
                       OptionalAttr<StrArrayAttr>:$checks, OptionalAttr<ElementsAttr>:$binary,
                       OptionalAttr<StrAttr>:$function);
  let regions = (region MaxSizedRegion<1>:$body);
  let assemblyFormat = "$sym_name `by` $emitter `:` $signature attr-dict-with-keyword ($body^)?";
  let builders = [
    OpBuilder<(ins "StringRef":$name, "FunctionType":$signature, "StringRef":$emitter,
                   "ArrayRef<nn::Extent>":$work)>
  ];
  let extraClassDeclaration = [{
    /// For one that has its body.
    plan::KernelOps getKernelOps();
    /// Drops the body, and says how to launch the code.
    void setLaunch(const Launch &launch);
  }];
  let hasRegionVerifier = 1;
}

def Exec_ReturnOp : Exec_Op<"return", "Gives an entry's results",
    [Pure, Terminator, HasParent<"EntryOp">]> {
  let arguments = (ins Variadic<NN_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Exec_CallOp : Exec_Op<"call", "Stands for the ops of a kernel that has been outlined",
    [HasParent<"plan::KernelOp">, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let description = "It takes all the kernel's inputs. `node` names the source node in errors.";
  let arguments = (ins SymbolRefAttr:$entry, StrAttr:$node, Variadic<NN_Tensor>:$inputs);
  let results = (outs Variadic<NN_Tensor>:$outputs);
  let assemblyFormat = [{
    $entry `(` $inputs `)` `for` $node attr-dict `:` functional-type($inputs, $outputs)
  }];
}

//===----------------------------------------------------------------------===//
// The manifest
//===----------------------------------------------------------------------===//

def Exec_ManifestOp : Exec_Op<"manifest", "What a file says of the model",
    [SingleBlock, NoTerminator, HasParent<"ModuleOp">]> {
  let description = [{
    It holds an `exec.record` for each kernel, in the order of their numbers, and an
    `exec.memory` for each device. `graph` is the JSON for pictures. If every slot
    that the host code allocates has a static size, `slots` has two numbers for each:
    its bytes, and whether it grows.
  }];
  let arguments = (ins Exec_Ports:$inputs, Exec_Ports:$outputs, StrAttr:$graph,
                       OptionalAttr<DenseI64ArrayAttr>:$slots);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs `->` $outputs attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Exec_RecordOp : Exec_Op<"record", "One kernel of the plan",
    [HasParent<"ManifestOp">, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let description = [{
    It has an `entry`, is a `custom` op, or is a `transfer` of that many bytes.
    `nodes` are the source nodes that it computes, and `node` names it in errors.
    `main_node` and `op_type` are those of its anchor's source node, and `ops` lists
    the ops in its body.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$device, Exec_Natural:$stream, StrArrayAttr:$nodes,
                       StrAttr:$node, OptionalAttr<StrAttr>:$reason, OptionalAttr<SymbolRefAttr>:$entry,
                       OptionalAttr<Exec_CustomAttr>:$custom, OptionalAttr<Exec_Extents<1>>:$transfer,
                       OptionalAttr<StrAttr>:$main_node, OptionalAttr<StrAttr>:$op_type,
                       OptionalAttr<StrAttr>:$ops);
  let assemblyFormat = "$name `on` $device `stream` $stream attr-dict";
  let hasVerifier = 1;
}

def Exec_MemoryOp : Exec_Op<"memory", "The arena and the weights of one device",
    [HasParent<"ManifestOp">]> {
  let description = "Each of `weights` is at its entry of `offsets` in the device's weight segment.";
  let arguments = (ins StrAttr:$device, Exec_Extents<1>:$arena, DenseI64ArrayAttr:$offsets,
                       TypedArrayAttrBase<ElementsAttr, "tensors">:$weights);
  let assemblyFormat = "$device `arena` qualified($arena) attr-dict";
  let hasVerifier = 1;
}

#endif // TENON_EXEC_OPS_TD
