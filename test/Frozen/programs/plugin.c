// A plugin for version 1 of the interface. It reads frozen.Double as a product,
// has the custom op frozen.Scale, and turns each abs into a neg.

#define _DEFAULT_SOURCE
#include <string.h>
#include <sys/mman.h>
#include <tenon/Plugin/Interface.h>
#include <unistd.h>

static void parseDouble(void *data, TenonScope *scope) {
  const TenonCompilerApi *api = scope->api;
  TenonValue x = api->getInput(scope, 0);
  int32_t dtype = (int32_t)api->getNumber(scope, TENON_VALUE_TYPE, x);
  TenonValue inputs[] = {x, api->createScalar(scope, 2, dtype)};
  const TenonValue *y = api->create(scope, 0, "mul", inputs, 2, 0, 0, 1);
  if (y)
    api->setOutput(scope, 0, *y);
}

static void inferScale(void *data, TenonScope *scope) {
  size_t rank = 0;
  const TenonExtent *shape =
      scope->api->getShape(scope, scope->api->getInput(scope, 0), &rank);
  scope->api->addResult(scope, TENON_FLOAT32, shape, rank);
}

static void scaleRange(void *data, int64_t begin, int64_t end) {
  const TenonKernelCall *call = data;
  float factor = (float)*(const double *)call->attributes[0].data;
  for (int64_t i = begin; i < end; ++i)
    ((float *)call->outputs[0].data)[i] =
        factor * ((const float *)call->inputs[0].data)[i];
}

static void runScale(void *data, void *instance, TenonKernelCall *call) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < call->inputs[0].rank; ++axis)
    count *= call->inputs[0].shape[axis];
  if (call->attributeCount == 1 &&
      call->attributes[0].kind == TENON_ATTRIBUTE_FLOAT)
    call->parallelFor(call, count, scaleRange, call);
  else
    call->fail(call, "it needs a factor");
}

static void negate(void *data, TenonScope *scope) {
  const TenonCompilerApi *api = scope->api;
  size_t count = 0, one = 0;
  const TenonOp *ops = api->getList(scope, TENON_OPS, 0, &count);
  for (size_t i = 0; i < count; ++i) {
    TenonString kind = api->getText(scope, TENON_OP_KIND, ops[i]);
    if (kind.size != 3 || memcmp(kind.data, "abs", 3) != 0)
      continue;
    const TenonValue *x = api->getList(scope, TENON_INPUTS, ops[i], &one);
    const TenonValue *y = api->getList(scope, TENON_OUTPUTS, ops[i], &one);
    api->insertBefore(scope, ops[i]);
    const TenonValue *negated = api->create(scope, 0, "neg", x, 1, 0, 0, 1);
    if (negated)
      api->replace(scope, *y, *negated);
  }
}

int32_t tenon_plugin_version(void) { return TENON_PLUGIN_VERSION; }

void tenon_plugin_register(TenonRegistrar *registrar) {
  const TenonExtension all[] = {
      {TENON_NODE_PARSER, "onnx", "frozen", "Double", 0, 1, .run = parseDouble},
      {TENON_SHAPE_RULE, 0, "frozen", "Scale", .run = inferScale},
      {TENON_KERNEL, 0, "frozen", "Scale", .runInstance = runScale},
      {TENON_GRAPH_PASS, .name = "negate", .run = negate},
      {TENON_SCHEDULED_PASS, .name = "negate", .stage = "after-infer-shape"}};
  // Each is passed from the end of a page, so that a Tenon whose struct has
  // grown cannot read past this one's unnoticed.
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages =
      mmap(0, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages, page, PROT_READ | PROT_WRITE)) {
    registrar->fail(registrar, "there is not enough memory");
    return;
  }
  TenonExtension *last = (TenonExtension *)(pages + page) - 1;
  for (size_t i = 0; i < sizeof all / sizeof *all; ++i) {
    *last = all[i];
    registrar->add(registrar, last);
  }
  munmap(pages, 2 * page);
}
