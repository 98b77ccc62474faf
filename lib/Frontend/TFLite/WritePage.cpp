// A step of the build that prints the reference page of the supported ops.

#include "Ops.h"

using namespace tenon::tflite_frontend;

int main() {
  std::vector<OpEntry> ops = getAllOps();
  llvm::sort(ops, [](const OpEntry &a, const OpEntry &b) {
    return std::pair(a.domain, a.opType) < std::pair(b.domain, b.opType);
  });
  llvm::outs() << "# TFLite ops\n\nThe build generates this page. A "
                  "`STABLEHLO_COMPOSITE` is read as its decomposition.\n\n"
                  "| Op | Kind | Limits |\n|---|---|---|\n";
  for (const OpEntry &op : ops)
    llvm::outs() << "| `" << op.opType << "` | "
                 << (op.domain.empty() ? "built-in" : op.domain) << " | "
                 << op.limits << " |\n";
}
