// A simulated NPU: the target "acme", and the driver that runs its code.

#include "AcmeCompiler.h"
#include "AcmeDriver.h"

TENON_PLUGIN(plugin) {
  plugin.addBackend<AcmeCompiler>("acme");
  plugin.addDriver<AcmeDriver>("acme");
}
