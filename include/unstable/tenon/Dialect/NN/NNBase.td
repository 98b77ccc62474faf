// The nn dialect, its attribute, its interfaces and the base classes of its ops.

#ifndef TENON_NN_BASE_TD
#define TENON_NN_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def NN_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::tenon::nn";
  let summary = "A small, framework-neutral graph of tensor operations";
  let description = [{
    Every frontend decomposes its format into these ops. Tensors are dense and
    row-major, axes count from 0, and broadcasting is NumPy's.

    A model is the function `@main`, whose arguments and results carry their
    source names in `nn.name`. A verifier checks what an op's attributes must
    satisfy alone; its shape rule checks and infers types.

    An argument or result that is a part of a sequence, an optional or strings
    names that part in `nn.part`. The module's `nn.next_name` is the number of
    the next symbol or function that a `GraphBuilder` makes.

    The last arguments and results of `@main` may be a session's state: each such
    result is the matching argument of the next run. Both have `nn.state`, which is
    -1, or the source's axis that has been moved to the front because the state
    grows along it. The argument's `nn.initial` is repeated to fill its first value.

    On a matmul or a convolution, `nn.precision` may be "int16" or "bfloat16". It
    lets a kernel round both operands to that type.
  }];
  let dependentDialects = ["::tenon::TenonDialect"];
  let discardableAttrs = (ins
    "::mlir::StringAttr":$name,
    "::mlir::StringAttr":$part,
    "::mlir::IntegerAttr":$state,
    "::mlir::DenseElementsAttr":$initial,
    "::mlir::StringAttr":$precision,
    "::mlir::IntegerAttr":$next_name
  );
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    /// The shape rule of `nn.custom`, which the registry supplies.
    std::function<LogicalResult(Operation *, ShapeContext &)> inferCustomShapes;

    void registerAttributes();
  }];
}

def NN_ExtentsAttr : AttrDef<NN_Dialect, "Extents"> {
  let mnemonic = "extents";
  let summary = "a list of symbolic extents";
  let description = [{
    Each is a polynomial over integers, symbols and the functions `div`, `min`,
    `max` and `broadcast`. As a tensor's encoding it gives one extent for each
    `?`, as in `tensor<?x?x8xf32, #nn.extents<batch, 2*length + 1>>`.
  }];
  let parameters = (ins ArrayRefParameter<"::tenon::nn::Extent">:$values);
  // Extents own memory, so the storage needs a destructor.
  let genStorageClass = 0;
  let hasCustomAssemblyFormat = 1;
}

def NN_ShapeRule : OpInterface<"ShapeRule"> {
  let cppNamespace = "::tenon::nn";
  let description = "An op that can check its operands and infer its results.";
  let methods = [
    InterfaceMethod<[{
      Reports the result types to `context`. The op has been verified and its
      operands' shapes are known.
    }], "::llvm::LogicalResult", "inferShapes", (ins "::tenon::nn::ShapeContext &":$context)>,
    InterfaceMethod<"The element type of the results, known even when their shapes are not.",
      "::mlir::Type", "inferElementType", (ins), "", [{
        return ::mlir::getElementTypeOrSelf($_op->getOperand(0));
      }]>,
  ];
}

def NN_PlainLowering : OpInterface<"PlainLowering"> {
  let cppNamespace = "::tenon::nn";
  let description = "An op that can be written as scalar loops, with no tuning.";
  let methods = [
    InterfaceMethod<[{
      Emits loops that store each result element. Only an op that stores each
      exactly once may be given an epilogue.
    }],
      "void", "lower", (ins "::tenon::nn::LoopBuilder &":$builder)>,
  ];
}

def NN_Elementwise : OpInterface<"Elementwise"> {
  let cppNamespace = "::tenon::nn";
  let description = "An op whose result element depends on one element of each operand.";
  let methods = [
    InterfaceMethod<[{
      Computes a result from signless scalars, or from vectors of them where the
      code generator knows that the op can take them.
    }], "::mlir::Value", "compute",
      (ins "::tenon::nn::ScalarBuilder &":$builder, "::mlir::ValueRange":$values)>,
  ];
}

def NN_TakesEpilogue : OpInterface<"TakesEpilogue"> {
  let cppNamespace = "::tenon::nn";
  let description = "An op whose kernel also computes the elementwise ops that follow it.";
  let methods = [
    InterfaceMethod<[{
      The fusion that takes such an op in, as `--skip` names it. A residual is an
      op that reads another computed tensor.
    }], "::llvm::StringRef", "getEpilogueFusion", (ins "bool":$isResidual), "", [{
        return ::tenon::nn::elementwiseFusion;
      }]>,
  ];
}
defvar NN_NamesEpilogue = DeclareOpInterfaceMethods<NN_TakesEpilogue, ["getEpilogueFusion"]>;

def NN_ReadsViews : OpInterface<"ReadsViews"> {
  let cppNamespace = "::tenon::nn";
  let description = "An op whose CPU kernel can read an operand through strides, with no copy.";
  let methods = [
    InterfaceMethod<[{
      Whether that costs little. `hasWholeRows` says that the operand's last axis is
      contiguous.
    }], "bool", "readsViewWell", (ins "unsigned":$operand, "bool":$hasWholeRows)>,
  ];
}

def NN_WantsChannelsLast : OpInterface<"WantsChannelsLast"> {
  let cppNamespace = "::tenon::nn";
  let description = [{
    An op whose first operand and result are images, and whose kernels are fastest
    with the channels last. It has the unit attribute `channels_last`.
  }];
  let methods = [
    InterfaceMethod<"", "bool", "getChannelsLast">,
    InterfaceMethod<"", "void", "setChannelsLast", (ins "bool":$value)>,
  ];
}

def NN_Tensor : Type<CPred<"::tenon::nn::isTensor($_self)">,
                     "tensor of floats, integers or bools", "::mlir::TensorType">;

def NN_Sum : I32EnumCase<"Sum", 0, "sum">;
def NN_Mean : I32EnumCase<"Mean", 1, "mean">;
def NN_Product : I32EnumCase<"Product", 2, "product">;
def NN_Max : I32EnumCase<"Max", 3, "max">;
def NN_Min : I32EnumCase<"Min", 4, "min">;
def NN_Replace : I32EnumCase<"Replace", 5, "replace">;

def NN_Combiner : I32Enum<"Combiner", "How several values become one",
    [NN_Sum, NN_Mean, NN_Product, NN_Max, NN_Min, NN_Replace]> {
  let cppNamespace = "::tenon::nn";
}

def NN_Edge : I32EnumCase<"Edge", 0, "edge">;
def NN_Reflect : I32EnumCase<"Reflect", 1, "reflect">;
def NN_Symmetric : I32EnumCase<"Symmetric", 2, "symmetric">;
def NN_Wrap : I32EnumCase<"Wrap", 3, "wrap">;

def NN_Border : I32Enum<"Border", "How an axis goes on past its ends",
    [NN_Edge, NN_Reflect, NN_Symmetric, NN_Wrap]> {
  let cppNamespace = "::tenon::nn";
}

// One of some cases of an enum. C++ sees the enum, but the attribute is the
// case's string, which is what portable graphs and plugins hold.
class NN_Choice<EnumInfo info, list<EnumCase> cases> : StringBasedAttr<
    CPred<"::llvm::isa<::mlir::StringAttr>($_self) && "
          "::llvm::is_contained<::llvm::StringRef>({\"" #
          !interleave(!foreach(case, cases, case.str), "\", \"") #
          "\"}, ::llvm::cast<::mlir::StringAttr>($_self).getValue())">,
    "one of " # !interleave(!foreach(case, cases, case.str), ", ")> {
  let returnType = info.cppType;
  let convertFromStorage =
      "*" # info.cppNamespace # "::" # info.stringToSymbolFnName # "($_self.getValue())";
  let constBuilderCall =
      "$_builder.getStringAttr(" # info.cppNamespace # "::" # info.symbolToStringFnName # "($0))";
}

class NN_Op<string mnemonic, string text, list<Trait> traits = [], list<string> overrides = []>
    : Op<NN_Dialect, mnemonic, traits # [DeclareOpInterfaceMethods<NN_ShapeRule, overrides>]> {
  let summary = text;
  let results = (outs NN_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// An op with a shape rule and a plain lowering.
class NN_KernelOp<string mnemonic, string text, list<string> overrides = [], list<Trait> with = []>
    : NN_Op<mnemonic, text, [Pure, DeclareOpInterfaceMethods<NN_PlainLowering>] # with, overrides>;

// `accepts` names an ElementClass. The op defines only `compute`.
class NN_ElementwiseOp<string mnemonic, string text, string accepts, list<string> overrides = []>
    : NN_Op<mnemonic, text, [Pure, DeclareOpInterfaceMethods<NN_PlainLowering>,
                             DeclareOpInterfaceMethods<NN_Elementwise>], overrides> {
  let hasFolder = 1;
  code moreDefinitions = "";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferShapes(ShapeContext &context) {
      return inferElementwise(*this, context, ElementClass::}] # accepts # [{);
    }
    void $cppClass::lower(LoopBuilder &builder) { lowerElementwise(*this, builder); }
    ::mlir::OpFoldResult $cppClass::fold(FoldAdaptor) { return foldElementwise(*this); }
  }] # moreDefinitions;
}

class NN_UnaryOp<string mnemonic, string text, string accepts>
    : NN_ElementwiseOp<mnemonic, text, accepts> {
  let arguments = (ins NN_Tensor:$input);
}

class NN_BinaryOp<string mnemonic, string text, string accepts, list<string> overrides = []>
    : NN_ElementwiseOp<mnemonic, text, accepts, overrides> {
  let arguments = (ins NN_Tensor:$lhs, NN_Tensor:$rhs);
}

class NN_CompareOp<string mnemonic, string text, string accepts>
    : NN_BinaryOp<mnemonic, text, accepts, ["inferElementType"]> {
  let moreDefinitions = [{
    ::mlir::Type $cppClass::inferElementType() {
      return ::mlir::IntegerType::get(getContext(), 1);
    }
  }];
}

#endif // TENON_NN_BASE_TD
