// The qnn dialect: the arithmetic of quantized models.

#ifndef TENON_QNN_OPS_TD
#define TENON_QNN_OPS_TD

include "tenon/Dialect/NN/NNBase.td"

def QNN_Dialect : Dialect {
  let name = "qnn";
  let cppNamespace = "::tenon::qnn";
  let summary = "Operations on quantized tensors";
  let description = [{
    A quantized value `q` stands for `(q - zero) * scale`. Quantized tensors are
    plain integers, so every op of `nn` that moves elements works on them. Scales
    and zero points are operands, so that a run may compute them.
  }];
  let dependentDialects = ["::tenon::nn::NNDialect"];
}

class QNN_Op<string mnemonic, string text, list<Trait> traits = []>
    : Op<QNN_Dialect, mnemonic, traits # [Pure, DeclareOpInterfaceMethods<NN_PlainLowering>,
         DeclareOpInterfaceMethods<NN_ShapeRule, ["inferElementType"]>]> {
  let summary = text;
  let results = (outs NN_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

class QNN_ConversionOp<string mnemonic, string text>
    : QNN_Op<mnemonic, text, [DeclareOpInterfaceMethods<NN_Elementwise>]> {
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$scale, NN_Tensor:$zero);
}

def QNN_QuantizeOp : QNN_ConversionOp<"quantize", "round(input / scale) + zero"> {
  let description = [{
    From float32 to the type of `zero`, an integer of 2 to 16 bits. Ties go to the
    even quotient, the result saturates, and NaN gives the lowest code.
  }];
}

def QNN_DequantizeOp : QNN_ConversionOp<"dequantize", "(input - zero) * scale, in float32">;

def QNN_BoundsOp : QNN_Op<"bounds", "How far each row reaches below 0, and above"> {
  let description = [{
    The last axis of a float32 tensor becomes two values that are not negative. A
    NaN makes at least one of them NaN.
  }];
  let arguments = (ins NN_Tensor:$input);
}

class QNN_ProductOp<string mnemonic, string text, list<Trait> traits = []>
    : QNN_Op<mnemonic, text, [NN_NamesEpilogue] # traits> {
  dag productArguments = (ins NN_Tensor:$input, NN_Tensor:$weights, NN_Tensor:$input_zero,
                              NN_Tensor:$bias, Optional<NN_Tensor>:$weights_zero);
  string productDescription = [{
    `bias` plus the sum of `(input - input_zero) * (weights - weights_zero)`, in
    int32, which wraps. Each side is int8 or uint8. `input_zero` is a scalar.
    `bias` and `weights_zero` are scalars, or lists with a value for each output.
  }];
}

def QNN_MatMulOp : QNN_ProductOp<"matmul", "Product of 8-bit matrices"> {
  let description = productDescription # "It multiplies `[..., M, K]` by `[K, N]`.";
  let arguments = productArguments;
}

def QNN_ConvOp : QNN_ProductOp<"conv", "Convolution of 8-bit integers", [NN_WantsChannelsLast]> {
  let description = productDescription # [{
    Shapes and attributes are those of `nn.conv`. The padding holds `input_zero`.
  }];
  let arguments = !con(productArguments,
      (ins DefaultValuedAttr<I64Attr, "1">:$groups, DenseI64ArrayAttr:$strides,
           DenseI64ArrayAttr:$dilations, NN_ExtentsAttr:$pads, UnitAttr:$channels_last));
  let extraClassDeclaration = "nn::Window getWindow();";
  let hasVerifier = 1;
}

def QNN_FieldWidth : AttrConstraint<
    CPred<"::llvm::is_contained<int64_t>({2, 4, 8}, ::llvm::cast<::mlir::IntegerAttr>($_self).getInt())">,
    "whose value is 2, 4 or 8">;

def QNN_BlockMatMulOp : QNN_Op<"block_matmul", "Product of floats and quantized weights",
    [NN_NamesEpilogue]> {
  let description = [{
    Multiplies float32 `[..., M, K]` by weights of `K` rows and `N` columns.
    `codes` is uint8 `[N, bytes]`, and holds each column as unsigned fields of
    `bits`, the lowest first. Each run of `block_size` fields has its own entry in
    `scales`, which is float32 `[N, blocks]`, and in `zeros`, which is uint8 or
    float32 and has that shape too or is a scalar.

    With `rounds_input`, each block of a row of the input is first rounded to the
    nearest multiples of 1/127 of its largest magnitude. That needs whole blocks of
    16 to 256 fields, of 4 or 8 bits.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$codes, NN_Tensor:$scales, NN_Tensor:$zeros,
                       ConfinedAttr<I64Attr, [QNN_FieldWidth]>:$bits,
                       ConfinedAttr<I64Attr, [IntPositive]>:$block_size, UnitAttr:$rounds_input);
  let extraClassDeclaration = [{
    static bool canRoundInput(int64_t bits, int64_t blockSize) {
      return bits >= 4 && llvm::is_contained({16, 32, 64, 128, 256}, blockSize);
    }
    /// The scale of a block whose largest magnitude is `largest`, and the factor for
    /// `roundInput`.
    static std::pair<nn::Expr, nn::Expr> scaleInput(nn::Expr largest);
    /// The int8 value of `x`, as a float. It takes scalars or vectors.
    static nn::Expr roundInput(nn::Expr x, nn::Expr factor);
  }];
}

#endif // TENON_QNN_OPS_TD
