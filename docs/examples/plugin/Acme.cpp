// The custom op acme.Square: a shape rule for the compiler, and a kernel.

#include "tenon/Plugin.h"

using namespace tenon::plugin;

static void inferSquare(Shapes &op) {
  require(op.inputCount() == 1, "there must be one input");
  require(op.input(0).dtype == TENON_FLOAT32, "the input must be float32");
  op.addOutput(op.input(0));
}

static void runSquare(Call &call) {
  const float *x = call.input(0).data<float>();
  float *y = call.output().data<float>();
  call.parallelFor(call.output().size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      y[i] = x[i] * x[i];
  });
}

TENON_PLUGIN(plugin) {
  plugin.addShapeRule("acme", "Square", inferSquare);
  plugin.addKernel("acme", "Square", runSquare);
}
