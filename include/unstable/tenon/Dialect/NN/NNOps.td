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

def NN_CustomOp : NN_Op<"custom", "An op that the registry defines",
    [MemoryEffects<[MemWrite]>], ["inferElementType"]> {
  let description = [{
    Its shape rule is looked up by `domain` and `op_type`. Its kernel is chosen only
    when the model is loaded, and may have state, so the op is never merged, moved
    out of a body or removed.
  }];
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
def NN_RoundOp : NN_UnaryOp<"round", "Rounds to the nearest integer, ties to even", "Float">;
def NN_SqrtOp : NN_UnaryOp<"sqrt", "Square root", "Float">;
def NN_ExpOp : NN_UnaryOp<"exp", "Natural exponential", "Float">;
def NN_LogOp : NN_UnaryOp<"log", "Natural logarithm", "Float">;
def NN_SinOp : NN_UnaryOp<"sin", "Sine", "Float">;
def NN_CosOp : NN_UnaryOp<"cos", "Cosine", "Float">;
def NN_TanOp : NN_UnaryOp<"tan", "Tangent", "Float">;
def NN_AsinOp : NN_UnaryOp<"asin", "Inverse sine", "Float">;
def NN_AcosOp : NN_UnaryOp<"acos", "Inverse cosine", "Float">;
def NN_AtanOp : NN_UnaryOp<"atan", "Inverse tangent", "Float">;
def NN_SinhOp : NN_UnaryOp<"sinh", "Hyperbolic sine", "Float">;
def NN_CoshOp : NN_UnaryOp<"cosh", "Hyperbolic cosine", "Float">;
def NN_AsinhOp : NN_UnaryOp<"asinh", "Inverse hyperbolic sine", "Float">;
def NN_AcoshOp : NN_UnaryOp<"acosh", "Inverse hyperbolic cosine", "Float">;
def NN_AtanhOp : NN_UnaryOp<"atanh", "Inverse hyperbolic tangent", "Float">;
def NN_Log1pOp : NN_UnaryOp<"log1p", "log(1 + x), accurate near 0", "Float">;
def NN_Expm1Op : NN_UnaryOp<"expm1", "exp(x) - 1, accurate near 0", "Float">;
def NN_TanhOp : NN_UnaryOp<"tanh", "Hyperbolic tangent", "Float">;
def NN_ErfOp : NN_UnaryOp<"erf", "Error function", "Float">;
def NN_ErfcOp : NN_UnaryOp<"erfc", "1 - erf(x), accurate for a large x", "Float">;
def NN_SigmoidOp : NN_UnaryOp<"sigmoid", "1 / (1 + exp(-x))", "Float">;
def NN_GeluOp : NN_UnaryOp<"gelu", "x * (1 + erf(x / sqrt(2))) / 2", "Float">;
def NN_GeluTanhOp : NN_UnaryOp<"gelu_tanh",
    "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2", "Float">;
def NN_NotOp : NN_UnaryOp<"not", "Inverts each bit", "Bits">;

def NN_AddOp : NN_BinaryOp<"add", "Sum; integers wrap", "Number">;
def NN_SubOp : NN_BinaryOp<"sub", "Difference; integers wrap", "Number">;
def NN_MulOp : NN_BinaryOp<"mul", "Product; integers wrap", "Number">;
def NN_DivOp : NN_BinaryOp<"div",
    "Quotient; integers round towards 0, and dividing one by 0 is an error", "Number">;
def NN_RemOp : NN_BinaryOp<"rem",
    "Remainder, with the dividend's sign; dividing an integer by 0 is an error", "Number">;
def NN_PowOp : NN_BinaryOp<"pow", "Power; integers wrap, and round towards 0", "Number">;
def NN_MaxOp : NN_BinaryOp<"max", "The larger value, or NaN if either is", "Number">;
def NN_MinOp : NN_BinaryOp<"min", "The smaller value, or NaN if either is", "Number">;
def NN_AndOp : NN_BinaryOp<"and", "Bitwise and", "Bits">;
def NN_OrOp : NN_BinaryOp<"or", "Bitwise or", "Bits">;
def NN_XorOp : NN_BinaryOp<"xor", "Bitwise exclusive or", "Bits">;
def NN_ShiftLeftOp : NN_BinaryOp<"shift_left", "Shifts left; the width or more gives 0", "Integer">;
def NN_ShiftRightOp : NN_BinaryOp<"shift_right", "Shifts right, keeping any sign", "Integer">;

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

def NN_BitcastOp : NN_ElementwiseOp<"bitcast", "Reads the same bits as another type of that width",
    "Any", ["inferElementType"]> {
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

def NN_ExtendOp : NN_KernelOp<"extend", "Surrounds a tensor with its own elements"> {
  let description = [{
    `pads` holds the amounts before each axis and then those after each, none of
    them negative. The modes are those of `numpy.pad`.
  }];
  let arguments = (ins NN_Tensor:$input, NN_ExtentsAttr:$pads,
                       NN_Choice<NN_Border, [NN_Edge, NN_Reflect, NN_Symmetric, NN_Wrap]>:$mode);
  let extraClassDeclaration = [{
    /// The input's position on `axis` that the result's `position` reads.
    Expr locate(LoopBuilder &builder, size_t axis, Expr position);
  }];
  let hasFolder = 1;
}

def NN_ConcatOp : NN_KernelOp<"concat", "Joins tensors along an axis",
    with = [DeclareOpInterfaceMethods<NN_ReadsViews>]> {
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

def NN_GatherElementsOp : NN_KernelOp<"gather_elements", "Picks elements along an axis by index"> {
  let description = [{
    The result has the shape of `indices`. Each of its elements lies in the input
    at its index on `axis`, and at its own position on the other axes. Indices are
    read as by `nn.gather`.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$indices, I64Attr:$axis);
}

//===----------------------------------------------------------------------===//
// ReductionOps.cpp
//===----------------------------------------------------------------------===//

def NN_ReduceOp : NN_KernelOp<"reduce", "Combines the elements along some axes"> {
  let description = [{
    `axes` rise. They leave the shape, or become 1 with `keep_dims`. Reducing no
    elements gives the kind's identity, and `max` and `min` keep NaN.
  }];
  let arguments = (ins NN_Tensor:$input,
                       NN_Choice<NN_Combiner, [NN_Sum, NN_Mean, NN_Product, NN_Max, NN_Min]>:$kind,
                       DenseI64ArrayAttr:$axes, UnitAttr:$keep_dims);
  let hasVerifier = 1;
}

def NN_SoftmaxOp : NN_KernelOp<"softmax", "exp(x) / sum(exp(x)) along one axis"> {
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis);
}

def NN_LogSoftmaxOp : NN_KernelOp<"log_softmax", "x - log(sum(exp(x))) along one axis"> {
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis);
}

def NN_LayerNormOp : NN_KernelOp<"layer_norm", "Normalizes over the axes from `axis` on",
    with = [NN_TakesEpilogue]> {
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

def NN_MatMulOp : NN_KernelOp<"matmul", "Matrix product",
    with = [NN_NamesEpilogue, DeclareOpInterfaceMethods<NN_ReadsViews>]> {
  let description = [{
    Multiplies `[..., M, K]` by `[..., K, N]`; the leading axes broadcast. `bias`
    is a list of `N` values, added to each row.
  }];
  let arguments = (ins NN_Tensor:$lhs, NN_Tensor:$rhs, Optional<NN_Tensor>:$bias);
}

//===----------------------------------------------------------------------===//
// AttentionOp.cpp
//===----------------------------------------------------------------------===//

def NN_AttentionOp : NN_KernelOp<"attention", "softmax(scale * query * key' + mask) * value",
    with = [DeclareOpInterfaceMethods<NN_ReadsViews>]> {
  let description = [{
    The query, the key, the value and the result are each
    `[batch, heads, positions, features]`, or `[batch, positions, heads, features]`
    where their entry of `heads_inner` is true. Neighbouring heads of the query may
    share one of the key and the value. With `nan_to_zero`, a weight that the softmax
    makes NaN, as in a row that is masked whole, counts as 0. A positive `softcap`
    turns each scaled product `x` into `softcap * tanh(x / softcap)`.

    `extras` are those of these that the op has, in this order:

    - The mask broadcasts to `[batch, heads, queries, keys]`. With `mask_replaces`,
      minus infinity in it replaces the score, even if that is NaN.
    - With `has_spans`, the int64 spans broadcast to `[batch, queries, 2]`. A query
      reads only the keys and values from its first number up to, but not including,
      its second. That covers causal masks, windows and valid lengths.
    - With `has_sinks`, a list has one more score for each head, which has no value.
  }];
  let arguments = (ins NN_Tensor:$query, NN_Tensor:$key, NN_Tensor:$value, Variadic<NN_Tensor>:$extras,
                       F64Attr:$scale, ConfinedAttr<DenseBoolArrayAttr, [DenseArrayCount<4>]>:$heads_inner,
                       UnitAttr:$nan_to_zero, OptionalAttr<F64Attr>:$softcap, UnitAttr:$mask_replaces,
                       UnitAttr:$has_spans, UnitAttr:$has_sinks);
  let extraClassDeclaration = [{
    // Each is null if the op lacks it.
    Value getMask();
    Value getSpans();
    Value getSinks();
    /// 0 for none.
    double getCap() { return getSoftcap() ? getSoftcap()->convertToDouble() : 0; }

    /// Reorders four values from `[batch, heads, positions, features]` to the layout of
    /// operand `index` (3 for the result), or back.
    template <typename List>
    List swapLayout(unsigned index, List values) {
      if (getHeadsInner()[index])
        std::swap(values[1], values[2]);
      return values;
    }
    /// The shape of one of the first three operands, with the heads before the positions.
    Shape getHeadsShape(unsigned index) { return swapLayout(index, getShape(getOperand(index))); }
    /// The heads of the query that share one of the key.
    Extent getGroup();

    /// The keys [first, end) that one query reads. Both lie within the keys.
    std::pair<Expr, Expr> loadSpan(LoopBuilder &builder, Expr batch, Expr position);
    /// Each takes scalars or vectors.
    Expr capScore(Expr score);
    Expr maskScore(Expr score, Expr mask);
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// WindowOps.cpp
//===----------------------------------------------------------------------===//

class NN_WindowOp<string mnemonic, string text, list<Trait> traits = []>
    : NN_KernelOp<mnemonic, text, with = [NN_WantsChannelsLast] # traits> {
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

def NN_ConvOp : NN_WindowOp<"conv", "Convolution",
    [NN_NamesEpilogue, DeclareOpInterfaceMethods<NN_ReadsViews>]> {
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

//===----------------------------------------------------------------------===//
// SignalOps.cpp
//===----------------------------------------------------------------------===//

def NN_ResampleOp : NN_KernelOp<"resample", "Weighted sums of slices along an axis"> {
  let description = [{
    `indices` and `weights` are `[length, taps]`. Slice `i` of the result is the sum
    over `t` of `weights[i, t]` times slice `indices[i, t]` of the input. An int64
    index past either end stands for that end. A slice whose weight is 0 does not
    count, even if it is NaN.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$indices, NN_Tensor:$weights, I64Attr:$axis);
  let extraClassDeclaration = [{
    /// The input's slice for one tap of the result's slice `position`.
    Expr locate(LoopBuilder &builder, Expr position, Expr tap);
  }];
}

def NN_FFTOp : NN_KernelOp<"fft", "Fourier transforms whose length is a power of two"> {
  let description = [{
    Transforms each row of `[rows, length, 2]`, whose last axis holds the real and
    imaginary parts, with no scaling. `roots` is `[length / 2, 2]`: the powers of
    exp(-2 pi i / length), or of its conjugate for the inverse. Any other length is
    an error at run time.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$roots);
}

//===----------------------------------------------------------------------===//
// SequentialOps.cpp
//===----------------------------------------------------------------------===//

def NN_CumulateOp : NN_KernelOp<"cumulate", "Running sums or products along an axis"> {
  let description = "Each result includes the element at its own position.";
  let arguments = (ins NN_Tensor:$input, NN_Choice<NN_Combiner, [NN_Sum, NN_Product]>:$kind,
                       I64Attr:$axis);
}

def NN_ArgsortOp : NN_KernelOp<"argsort", "The int64 indices that sort an axis",
    ["inferElementType"]> {
  let description = [{
    Equal elements keep their order, and NaN counts as the largest value. With
    `count`, which is one extent, the result has only that many first indices.
  }];
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis, UnitAttr:$descending,
                       OptionalAttr<NN_ExtentsAttr>:$count);
}

def NN_NonZeroOp : NN_KernelOp<"non_zero", "The int64 positions at which a list of bools is true",
    ["inferElementType"]> {
  let description = "It gives the first `count`, which is one extent, and 0 for any that are missing.";
  let arguments = (ins NN_Tensor:$input, NN_ExtentsAttr:$count);
}

def NN_SuppressOp : NN_KernelOp<"suppress", "Greedy non-maximum suppression"> {
  let description = [{
    `candidates` is bools of `[rows, length]`, each row in order of merit. `boxes` is
    `[4, rows, length]`: the two lowest coordinates and then the two highest. The
    result flags the first `limit` candidates of each row whose intersection over
    union with each earlier flagged one is at most `threshold`, or is 0. Both are
    scalars.
  }];
  let arguments = (ins NN_Tensor:$candidates, NN_Tensor:$boxes, NN_Tensor:$threshold,
                       NN_Tensor:$limit);
}

def NN_ScatterOp : NN_KernelOp<"scatter", "Updates slices of the first axis by index"> {
  let description = [{
    Slice `i` of `updates` is combined with slice `indices[i]` of a copy of the
    input, in order. Indices are read as by `nn.gather`.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$indices, NN_Tensor:$updates,
      NN_Choice<NN_Combiner, [NN_Replace, NN_Sum, NN_Product, NN_Max, NN_Min]>:$combine);
}

//===----------------------------------------------------------------------===//
// ControlFlowOps.cpp
//===----------------------------------------------------------------------===//

// The host code runs these in order. They bind symbols or may fail, so none is
// ever unused.
class NN_HostOp<string mnemonic, string text, list<string> overrides = []>
    : NN_Op<mnemonic, text, [MemoryEffects<[MemWrite]>], overrides>;

def NN_RequireOp : NN_HostOp<"require", "Ends the run with `message` unless a bool is true"> {
  let arguments = (ins NN_Tensor:$condition, StrAttr:$message);
  let results = (outs);
}

def NN_DrawOp : NN_HostOp<"draw", "Gives each symbol a new random value of 62 bits"> {
  let arguments = (ins StrArrayAttr:$symbols);
  let results = (outs);
}

def NN_AppendOp : NN_HostOp<"append", "Puts rows after the first `kept` of a tensor"> {
  let description = [{
    `kept` is one extent, and rows are slices of the first axis. Planning makes this
    op of a concatenation, and sets `state` if the input and the result are that
    state of the session. The kept rows then stay where they are.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$rows, NN_ExtentsAttr:$kept,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$state);
}

def NN_IfOp : NN_HostOp<"if", "Runs one of two functions", ["inferElementType"]> {
  let description = [{
    Both take `captures`, and may use every symbol that the op may. A result's
    extent that is one of `symbols` gets its value from the branch that ran; any
    other must equal that branch's.
  }];
  let arguments = (ins NN_Tensor:$condition, Variadic<NN_Tensor>:$captures,
                       FlatSymbolRefAttr:$then_branch, FlatSymbolRefAttr:$else_branch,
                       StrArrayAttr:$symbols);
  let results = (outs Variadic<NN_Tensor>:$outputs);
}

def NN_LoopOp : NN_HostOp<"loop", "Runs a function again and again", ["inferElementType"]> {
  let description = [{
    The loop ends after `trip_count` iterations, or once the condition is false.
    The first `num_carried` inputs are carried, and the rest are captures. The
    body takes the iteration's number, the carried values and the captures. It
    gives the next condition, the next carried values, and values to stack.

    The results are the last carried values, then each stack along a new first
    axis. An extent that is one of `symbols` gets its value from the loop. That of
    a carried value may change in each iteration; that of a stacked value may not,
    and is 0 if there was no iteration.
  }];
  let arguments = (ins NN_Tensor:$trip_count, NN_Tensor:$condition, Variadic<NN_Tensor>:$inputs,
                       FlatSymbolRefAttr:$body, I64Attr:$num_carried, StrArrayAttr:$symbols);
  let results = (outs Variadic<NN_Tensor>:$outputs);
  let hasVerifier = 1;
}

#endif // TENON_NN_OPS_TD
