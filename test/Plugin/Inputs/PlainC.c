// A plugin in C, straight on the interface: test.Twice is x + x.

#include "tenon/Plugin/Interface.h"

static void parseTwice(void *data, TenonScope *scope) {
  TenonValue x = scope->api->getInput(scope, 0), inputs[] = {x, x};
  const TenonValue *sum =
      scope->api->create(scope, NULL, "add", inputs, 2, NULL, 0, 1);
  if (!scope->failed)
    scope->api->setOutput(scope, 0, *sum);
}

int32_t tenon_plugin_version(void) { return VERSION; }

void tenon_plugin_register(TenonRegistrar *registrar) {
  TenonExtension parser = {.kind = TENON_NODE_PARSER,
                           .format = "onnx",
                           .domain = "test",
                           .name = "Twice",
                           .version = 1,
                           .run = parseTwice};
  registrar->add(registrar, &parser);
}
