// Lends the commands compile and run to those that follow a Tenonfile.

#include "CompileCommands.h"
#include "tenon/Build/Commands.h"

using namespace tenon;
using namespace tenon::driver;

static build::Tools getTools() {
  // The flags check their values by storing them, where nothing reads them.
  static CommandOptions scratch;
  build::Tools tools{getCompileFlags(scratch), compileWith, runMain};
  tools.modelFlags.push_back(getEmitFlag(scratch));
  return tools;
}

int driver::buildMain(Arguments arguments) {
  return build::buildMain(arguments, getTools());
}

int driver::testMain(Arguments arguments) {
  return build::testMain(arguments, getTools());
}

int driver::cleanMain(Arguments arguments) {
  return build::cleanMain(arguments);
}
