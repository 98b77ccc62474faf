// Runs any of Tenon's passes on a file of MLIR.

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "tenon/Pipeline/Registration.h"

#include <string>
#include <vector>

namespace tenon {
// In test/lib.
void registerTestPasses();
} // namespace tenon

int main(int argc, char **argv) {
  mlir::DialectRegistry dialects;
  tenon::registerTenon(dialects);
  tenon::registerTestPasses();

  // MlirOptMain makes the context, and this flag is the only say we have in it.
  std::string oneThread = "--mlir-disable-threading";
  std::vector<char *> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, oneThread.data());
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      static_cast<int>(arguments.size()), arguments.data(),
      "Runs Tenon's passes on a file of MLIR.\n\n"
      "EXAMPLES:\n"
      "  tenon-translate model.onnx | tenon-opt --tenon-infer-shapes\n"
      "  tenon-opt model.mlir --tenon-pipeline='O0 target=x86-64-v3'\n"
      "  tenon-opt model.mlir "
      "--pass-pipeline=\"$(tenon compile model.onnx --print-pipeline)\"\n",
      dialects));
}
