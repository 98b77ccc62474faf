// Imports a model with node parsers such as a plugin would register, and prints
// the module, or the diagnostics and the unsupported ops.

#include "tenon/Frontend/Frontend.h"
#include "tenon/Registry/Node.h"

using namespace tenon;

static LogicalResult parseScale(Node &node) {
  nn::GraphBuilder &graph = node.getGraph();
  double factor = node.getFloat("alpha", 2) * node.getFloat("beta");
  Value scalar = graph.scalar(factor, graph.getBuilder().getF32Type());
  return node.setOutput(graph.create("mul", {node.getInput(0), scalar}));
}

static LogicalResult parseLists(Node &node) {
  llvm::outs() << node.getName() << " of " << node.getDomain() << " version "
               << node.getVersion() << ": ";
  llvm::interleaveComma(node.getInts("ints"), llvm::outs());
  llvm::interleaveComma(node.getFloats("floats"), llvm::outs() << "; ");
  llvm::interleaveComma(node.getStrings("strings"), llvm::outs() << "; ");
  llvm::outs() << "\n";
  return node.setOutput(node.getInput(0));
}

static LogicalResult parseTable(Node &node) {
  return node.setOutput(node.getGraph().constant(node.getTensor("table")));
}

int main(int argc, char **argv) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  ScopedDiagnosticHandler handler(
      &context, [](Diagnostic &found) { llvm::outs() << found << "\n"; });
  Registry &registry = Registry::get(&context);
  registerBuiltinFrontends(registry);
  registry.nodeParsers.add({"onnx", "test", "Scale", 1, parseScale}, "test");
  registry.nodeParsers.add({"onnx", "test", "Lists", 1, parseLists}, "test");
  registry.nodeParsers.add({"onnx", "test", "Table", 1, parseTable}, "test");

  for (const char *path : ArrayRef(argv, argc).drop_front()) {
    ModelCheck check = checkModel(context, {path});
    for (const UnsupportedOp &op : check.unsupportedOps)
      llvm::outs() << op.count << " " << op.qualifiedName() << ", first "
                   << op.firstNode << ": " << op.reason << "\n";
    if (check.module)
      llvm::outs() << *check.module << "\n";
    else
      llvm::outs() << "refused\n";
  }
  return 0;
}
