// The sum of the math ops that no nn op is lowered to.
func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
  %empty = tensor.empty() : tensor<6xf32>
  %sum = linalg.map ins(%x : tensor<6xf32>) outs(%empty : tensor<6xf32>) (%a: f32) {
    %0 = math.exp2 %a : f32
    %1 = math.log2 %a : f32
    %2 = math.log10 %a : f32
    %3 = math.cbrt %a : f32
    %4 = math.rsqrt %a : f32
    %5 = math.trunc %a : f32
    %6 = math.round %a : f32
    %7 = math.roundeven %a : f32
    %8 = math.fma %a, %a, %a : f32
    %9 = math.atan2 %a, %a : f32
    %s1 = arith.addf %0, %1 : f32
    %s2 = arith.addf %s1, %2 : f32
    %s3 = arith.addf %s2, %3 : f32
    %s4 = arith.addf %s3, %4 : f32
    %s5 = arith.addf %s4, %5 : f32
    %s6 = arith.addf %s5, %6 : f32
    %s7 = arith.addf %s6, %7 : f32
    %s8 = arith.addf %s7, %8 : f32
    %s9 = arith.addf %s8, %9 : f32
    linalg.yield %s9 : f32
  }
  return %sum : tensor<6xf32>
}
