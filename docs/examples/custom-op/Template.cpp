// custom_domain.Template adds its integer attribute `add` to each element.

#include "tenon/Plugin.h"

using namespace tenon::plugin;

static void inferTemplate(Shapes &op) {
  require(op.inputCount() == 1, "there must be one input");
  // What the kernel would refuse is refused when the model is compiled.
  op.attr<int64_t>("add");
  withNumberType(op.input(0).dtype, [](auto) {});
  op.addOutput(op.input(0));
}

struct TemplateKernel {
  explicit TemplateKernel(const Attributes &op)
      : add(op.attr<int64_t>("add")) {}

  void operator()(Call &call) const {
    withNumberType(call.output().dtype(), [&](auto zero) {
      using T = decltype(zero);
      const T *x = call.input(0).data<T>();
      T *y = call.output().data<T>();
      call.parallelFor(call.output().size(), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          y[i] = x[i] + static_cast<T>(add);
      });
    });
  }

  int64_t add;
};

TENON_PLUGIN(plugin) {
  plugin.addShapeRule("custom_domain", "Template", inferTemplate);
  plugin.addKernel<TemplateKernel>("custom_domain", "Template");
}
