// A parsed file of MLIR.

#ifndef TENON_LIB_FRONTEND_MLIR_SOURCE_H
#define TENON_LIB_FRONTEND_MLIR_SOURCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "tenon/Registry/Import.h"
#include "tenon/Support/LLVM.h"

namespace tenon::mlir_frontend {

struct Source {
  /// The name that the text gives `value`, without its `%`. Empty if it has
  /// none.
  std::string getName(Value value) const { return names.lookup(value); }
  /// "%3" for an op that defines `%3`, or else its place in the file.
  std::string getNodeName(Operation *op) const;
  std::string getInputName(BlockArgument input) const;
  std::string getOutputName(unsigned number) const;

  OwningOpRef<ModuleOp> module;
  DenseMap<Value, std::string> names;
  /// The function that is the model.
  func::FuncOp entry;
};

bool looksLikeMLIR(StringRef content);

/// Sets the verified module and the names.
FailureOr<Source> parse(MLIRContext &context, StringRef content,
                        StringRef path);

/// Imports upstream's dialects, with each op of the entry function as a node.
OwningOpRef<ModuleOp> importNodes(Source &source, const ImportRequest &request);

} // namespace tenon::mlir_frontend

#endif // TENON_LIB_FRONTEND_MLIR_SOURCE_H
