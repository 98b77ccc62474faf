// The ops of the nn dialect. Each section's C++ is in the file that it names.

#ifndef TENON_NN_OPS_TD
#define TENON_NN_OPS_TD

include "tenon/Dialect/NN/NNBase.td"

//===----------------------------------------------------------------------===//
// SourceOps.cpp
//===----------------------------------------------------------------------===//

def NN_ConstantOp : NN_Op<"constant", "A tensor known at compile time",
    [Pure, ConstantLike, AllTypesMatch<["value", "result"]>], ["inferElementType"]> {
  let description = "A small value is a `dense` attribute, and a weight is a `dense_resource`.";
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def NN_ExtentsOp : NN_Op<"extents", "Symbolic extents as an int64 tensor",
    [Pure, ConstantLike, DeclareOpInterfaceMethods<NN_PlainLowering>], ["inferElementType"]> {
  let description = [{
    Shape arithmetic folds to this op. The result has a static shape, and the
    symbols are read where the result is used.
  }];
  let arguments = (ins NN_ExtentsAttr:$values);
  let assemblyFormat = "qualified($values) attr-dict `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def NN_ShapeOp : NN_KernelOp<"shape", "The extents of a tensor, as a list of int64",
    ["inferElementType"]> {
  let arguments = (ins NN_Tensor:$input);
  let hasFolder = 1;
}

def NN_IotaOp : NN_KernelOp<"iota", "The int64 list 0, 1, ..., length - 1", ["inferElementType"]> {
  let description = "`shape` holds the one extent.";
  let arguments = (ins NN_ExtentsAttr:$shape);
  let hasVerifier = 1;
}

def NN_BindOp : NN_Op<"bind", "Names extents that are known only at run time",
    [MemoryEffects<[MemWrite]>]> {
  let description = [{
    Gives each element of a static int64 tensor a new symbol, which the ops after
    this one may use. A negative element is an error at run time. An op whose
    result's size depends on data is a count, a `bind`, and an op of that size.
  }];
  let arguments = (ins NN_Tensor:$input, StrArrayAttr:$symbols);
  let results = (outs);
  let assemblyFormat = "$input `as` $symbols attr-dict `:` type($input)";
}

def NN_CustomOp : NN_Op<"custom", "An op that the registry defines", [Pure], ["inferElementType"]> {
  let description = "Its shape rule is looked up by `domain` and `op_type`.";
  let arguments = (ins Variadic<NN_Tensor>:$inputs, StrAttr:$domain, StrAttr:$op_type,
                       OptionalAttr<DictionaryAttr>:$parameters);
  let results = (outs Variadic<NN_Tensor>:$outputs);
}

//===----------------------------------------------------------------------===//
// ElementwiseOps.cpp
//===----------------------------------------------------------------------===//

def NN_AbsOp : NN_UnaryOp<"abs", "Absolute value", "Number">;
def NN_NegOp : NN_UnaryOp<"neg", "Negation", "Number">;
def NN_ReluOp : NN_UnaryOp<"relu", "The larger of the input and 0; NaN stays NaN", "Number">;
def NN_FloorOp : NN_UnaryOp<"floor", "Rounds down", "Float">;
def NN_CeilOp : NN_UnaryOp<"ceil", "Rounds up", "Float">;
def NN_SqrtOp : NN_UnaryOp<"sqrt", "Square root", "Float">;
def NN_ExpOp : NN_UnaryOp<"exp", "Natural exponential", "Float">;
def NN_LogOp : NN_UnaryOp<"log", "Natural logarithm", "Float">;
def NN_SinOp : NN_UnaryOp<"sin", "Sine", "Float">;
def NN_CosOp : NN_UnaryOp<"cos", "Cosine", "Float">;
def NN_TanhOp : NN_UnaryOp<"tanh", "Hyperbolic tangent", "Float">;
def NN_ErfOp : NN_UnaryOp<"erf", "Error function", "Float">;
def NN_SigmoidOp : NN_UnaryOp<"sigmoid", "1 / (1 + exp(-x))", "Float">;
def NN_GeluOp : NN_UnaryOp<"gelu", "x * (1 + erf(x / sqrt(2))) / 2", "Float">;
def NN_GeluTanhOp : NN_UnaryOp<"gelu_tanh",
    "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2", "Float">;
def NN_NotOp : NN_UnaryOp<"not", "Logical negation", "Bool">;

def NN_AddOp : NN_BinaryOp<"add", "Sum; integers wrap", "Number">;
def NN_SubOp : NN_BinaryOp<"sub", "Difference; integers wrap", "Number">;
def NN_MulOp : NN_BinaryOp<"mul", "Product; integers wrap", "Number">;
def NN_DivOp : NN_BinaryOp<"div",
    "Quotient; integers round towards 0, and dividing one by 0 is an error", "Number">;
def NN_PowOp : NN_BinaryOp<"pow", "Power", "Float">;
def NN_MaxOp : NN_BinaryOp<"max", "The larger value, or NaN if either is", "Number">;
def NN_MinOp : NN_BinaryOp<"min", "The smaller value, or NaN if either is", "Number">;
def NN_AndOp : NN_BinaryOp<"and", "Logical and", "Bool">;
def NN_OrOp : NN_BinaryOp<"or", "Logical or", "Bool">;
def NN_XorOp : NN_BinaryOp<"xor", "Logical exclusive or", "Bool">;

def NN_EqualOp : NN_CompareOp<"equal", "lhs == rhs", "Any">;
def NN_LessOp : NN_CompareOp<"less", "lhs < rhs", "Number">;
def NN_LessEqualOp : NN_CompareOp<"less_equal", "lhs <= rhs", "Number">;

def NN_SelectOp : NN_ElementwiseOp<"select", "Picks between two values", "Any",
    ["inferElementType"]> {
  let arguments = (ins NN_Tensor:$condition, NN_Tensor:$on_true, NN_Tensor:$on_false);
}

def NN_CastOp : NN_ElementwiseOp<"cast", "Converts the element type", "Any", ["inferElementType"]> {
  let description = [{
    A float becomes an integer by rounding towards 0, and an integer that does
    not fit keeps its low bits. Everything but 0 becomes true.
  }];
  let arguments = (ins NN_Tensor:$input, TypeAttr:$to);
}

//===----------------------------------------------------------------------===//
// MovementOps.cpp
//===----------------------------------------------------------------------===//

def NN_ReshapeOp : NN_KernelOp<"reshape", "The same elements in another shape"> {
  let description = "One extent may be -1, which takes what is left. An extent of 0 means 0.";
  let arguments = (ins NN_Tensor:$input, NN_ExtentsAttr:$shape);
  let hasFolder = 1;
  let hasVerifier = 1;
}

def NN_TransposeOp : NN_KernelOp<"transpose", "Reorders axes"> {
  let description = "Axis `i` of the result is axis `permutation[i]` of the input.";
  let arguments = (ins NN_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let hasFolder = 1;
  let hasVerifier = 1;
}

def NN_BroadcastOp : NN_KernelOp<"broadcast", "Broadcasts a tensor against a shape"> {
  let description = "The result has the shape that adding a tensor of `shape` would give.";
  let arguments = (ins NN_Tensor:$input, NN_ExtentsAttr:$shape);
  let hasFolder = 1;
}

def NN_SliceOp : NN_KernelOp<"slice", "Takes evenly spaced elements"> {
  let description = [{
    Along each axis, element `i` of `sizes` is the input's element
    `starts + i * steps`. A step may be negative. Nothing is clamped: an element
    outside the input is an error.
  }];
  let arguments = (ins NN_Tensor:$input, NN_ExtentsAttr:$starts, NN_ExtentsAttr:$sizes,
                       DenseI64ArrayAttr:$steps);
  let hasFolder = 1;
  let hasVerifier = 1;
}

def NN_PadOp : NN_KernelOp<"pad", "Surrounds a tensor with one value"> {
  let description = [{
    `pads` holds the amounts before each axis and then those after each. A
    negative amount removes elements. `value` has one element.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$value, NN_ExtentsAttr:$pads);
  let hasFolder = 1;
}

def NN_ConcatOp : NN_KernelOp<"concat", "Joins tensors along an axis"> {
  let arguments = (ins NN_Tensor:$first, Variadic<NN_Tensor>:$rest, I64Attr:$axis);
  let hasFolder = 1;
}

def NN_GatherOp : NN_KernelOp<"gather", "Picks slices along an axis by index"> {
  let description = [{
    The axes of `indices` take the place of `axis`. A negative index counts from
    the end, and one out of range is an error at run time.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$indices, I64Attr:$axis);
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// ReductionOps.cpp
//===----------------------------------------------------------------------===//

def NN_ReduceKind : StringBasedAttr<
    CPred<[{::llvm::isa<::mlir::StringAttr>($_self) &&
            ::llvm::is_contained<::llvm::StringRef>({"sum", "mean", "product", "max", "min"},
                                 ::llvm::cast<::mlir::StringAttr>($_self).getValue())}]>,
    "one of sum, mean, product, max and min">;

def NN_ReduceOp : NN_KernelOp<"reduce", "Combines the elements along some axes"> {
  let description = [{
    `axes` rise. They leave the shape, or become 1 with `keep_dims`. Reducing no
    elements gives the kind's identity, and `max` and `min` keep NaN.
  }];
  let arguments = (ins NN_Tensor:$input, NN_ReduceKind:$kind, DenseI64ArrayAttr:$axes,
                       UnitAttr:$keep_dims);
  let hasVerifier = 1;
}

def NN_SoftmaxOp : NN_KernelOp<"softmax", "exp(x) / sum(exp(x)) along one axis"> {
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis);
}

def NN_LayerNormOp : NN_KernelOp<"layer_norm", "Normalizes over the axes from `axis` on"> {
  let description = [{
    `(x - mean) / sqrt(variance + epsilon) * scale + bias`, where `scale` and
    `bias` broadcast to the input's shape.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$scale, NN_Tensor:$bias, I64Attr:$axis,
                       F64Attr:$epsilon);
}

def NN_BatchNormOp : NN_KernelOp<"batch_norm", "Normalizes with stored statistics"> {
  let description = [{
    `(x - mean) / sqrt(variance + epsilon) * scale + bias`, where the four
    parameters are lists with one value for each position on `axis`.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$scale, NN_Tensor:$bias, NN_Tensor:$mean,
                       NN_Tensor:$variance, I64Attr:$axis, F64Attr:$epsilon);
}

def NN_MatMulOp : NN_KernelOp<"matmul", "Matrix product"> {
  let description = [{
    Multiplies `[..., M, K]` by `[..., K, N]`; the leading axes broadcast. `bias`
    is a list of `N` values, added to each row.
  }];
  let arguments = (ins NN_Tensor:$lhs, NN_Tensor:$rhs, Optional<NN_Tensor>:$bias);
}

//===----------------------------------------------------------------------===//
// WindowOps.cpp
//===----------------------------------------------------------------------===//

class NN_WindowOp<string mnemonic, string text> : NN_KernelOp<mnemonic, text> {
  dag windowArguments = (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                             NN_ExtentsAttr:$pads, UnitAttr:$channels_last);
  string windowDescription = [{
    The input and the result are `[batch, channels, spatial...]`, or
    `[batch, spatial..., channels]` with `channels_last`. `pads` holds the amounts
    before each spatial axis and then those after each.
  }];
  let extraClassDeclaration = "Window getWindow();";
  let hasVerifier = 1;
}

def NN_ConvOp : NN_WindowOp<"conv", "Convolution"> {
  let description = windowDescription # [{
    In either layout the weights are `[outputs, channels / groups, spatial...]`,
    and `bias` is a list with one value for each output channel.
  }];
  let arguments = !con((ins NN_Tensor:$input, NN_Tensor:$weights, Optional<NN_Tensor>:$bias,
                            DefaultValuedAttr<I64Attr, "1">:$groups), windowArguments);
}

class NN_PoolOp<string mnemonic, string text> : NN_WindowOp<mnemonic, text> {
  dag poolArguments = !con((ins NN_Tensor:$input, DenseI64ArrayAttr:$window_shape,
                                UnitAttr:$ceil_mode), windowArguments);
  string poolDescription = windowDescription # [{
    `ceil_mode` adds a last, partial window if it starts before the input ends.
  }];
}

def NN_MaxPoolOp : NN_PoolOp<"max_pool", "The largest element of each window"> {
  let description = poolDescription # "Padding never wins, and NaN always does.";
  let arguments = poolArguments;
}

def NN_AveragePoolOp : NN_PoolOp<"average_pool", "The mean of each window"> {
  let description = poolDescription # [{
    With `count_padding` the divisor also counts `pads`, but never what lies
    beyond them.
  }];
  let arguments = !con(poolArguments, (ins UnitAttr:$count_padding));
}

#endif // TENON_NN_OPS_TD
