// MLIR's language server, with the dialects that Tenon reads and writes.

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "tenon/Pipeline/Registration.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry dialects;
  tenon::registerTenon(dialects);
  return failed(mlir::MlirLspServerMain(argc, argv, dialects));
}
