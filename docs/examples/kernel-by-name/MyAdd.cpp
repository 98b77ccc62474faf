// com.example.my_add sums any number of float tensors of one shape. Built as
// libtenon_op_my_add.so, it is found with no flag.

#include "tenon/Plugin.h"

using namespace tenon::plugin;

static void inferMyAdd(Shapes &op) {
  TensorType type = op.requireSameInputs();
  require(type.dtype == TENON_FLOAT32, "the inputs must be float32");
  op.addOutput(type);
}

static void runMyAdd(Call &call) {
  float *sum = call.output().data<float>();
  call.parallelFor(call.output().size(), [&](int64_t begin, int64_t end) {
    for (size_t input = 0; input < call.inputCount(); ++input) {
      const float *x = call.input(input).data<float>();
      for (int64_t i = begin; i < end; ++i)
        sum[i] = input == 0 ? x[i] : sum[i] + x[i];
    }
  });
}

TENON_PLUGIN(plugin) {
  plugin.addShapeRule("com.example", "my_add", inferMyAdd);
  plugin.addKernel("com.example", "my_add", runMyAdd);
}
