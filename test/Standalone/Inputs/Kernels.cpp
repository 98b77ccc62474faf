// Kernels that use all that a library hands them: each kind of attribute,
// state, threads and failure.

#include "tenon/Plugin.h"

#include <cstdio>

using namespace tenon::plugin;

namespace {

/// Gives scale * x + table[i] + the number of earlier calls.
struct Affine {
  explicit Affine(const Attributes &op)
      : scale(op.attr<float>("scale")),
        table(op.attr<Tensor>("table").toVector<float>()) {
    require(scale != 0, "the scale is zero");
    std::printf("created: %s %d", op.attr<std::string>("label").c_str(),
                op.attr<int>("count"));
    for (const auto &tag : op.attr<std::vector<std::string>>("tags"))
      std::printf(" %s", tag.c_str());
    for (int axis : op.attr<std::vector<int>>("axes"))
      std::printf(" %d", axis);
    for (double share : op.attr<std::vector<double>>("shares"))
      std::printf(" %g", share);
    std::printf("\n");
  }
  ~Affine() { std::printf("destroyed after %g calls\n", calls); }

  void operator()(Call &call) {
    const float *x = call.input(0).data<float>();
    float *y = call.output().data<float>();
    call.parallelFor(call.output().size(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        require(x[i] < 1000, "an element is too large");
        y[i] = scale * x[i] + table[i] + calls;
      }
    });
    ++calls;
  }

  float scale, calls = 0;
  std::vector<float> table;
};

} // namespace

TENON_PLUGIN(plugin) {
  plugin.addShapeRule("test", "Affine",
                      [](Shapes &op) { op.addOutput(op.input(0)); });
  plugin.addKernel<Affine>("test", "Affine");
}
