// Takes bytes through a frontend and shape inference, in this process.

#include "Import.h"

#include "mlir/Pass/PassManager.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Transforms/Passes.h"
#include "llvm/Support/Process.h"

#if __has_feature(address_sanitizer)
#include <sanitizer/allocator_interface.h>
#endif

using namespace tenon;

/// A context costs more to make than most imports, but never frees a type or a
/// constant. So one serves until it has grown by this much.
constexpr size_t contextBytes = 32 << 20;

static size_t getHeapBytes() {
#if __has_feature(address_sanitizer)
  return __sanitizer_get_current_allocated_bytes();
#else
  return llvm::sys::Process::GetMallocUsage();
#endif
}

static MLIRContext &getContext() {
  static auto *context = new std::unique_ptr<MLIRContext>;
  static size_t limit = 0;
  if (!*context || getHeapBytes() > limit) {
    DialectRegistry dialects;
    Registry::addInitializer(dialects, registerBuiltinFrontends);
    *context = std::make_unique<MLIRContext>(dialects,
                                             MLIRContext::Threading::DISABLED);
    (*context)->printOpOnDiagnostic(false);
    limit = getHeapBytes() + contextBytes;
  }
  return **context;
}

bool fuzz::importBytes(const std::string &format, std::string_view model,
                       const std::string &weightsPath) {
  MLIRContext &context = getContext();
  std::string error;
  ScopedDiagnosticHandler capture(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      error = diagnostic.str();
  });
  static const std::string path = [] {
    writeScratchFile("data", std::string(256, 1));
    return writeScratchFile("model", "");
  }();
  OwningOpRef<ModuleOp> module =
      importModel(context, {path, model, format, weightsPath});
  require(!module != error.empty(), "a model or else an error: " + error);
  if (!module)
    return false;

  PassManager passes(&context);
  passes.addPass(createInferShapesPass());
  bool isInferred = succeeded(passes.run(*module));
  require(isInferred, "shapes for what was imported: " + error);
  return true;
}

std::vector<std::string> fuzz::getOpNames(std::string_view format) {
  std::vector<std::string> names;
  for (const auto &row : Registry::get(&getContext()).nodeParsers.getRows())
    if (row.entry.format == format)
      names.push_back(row.entry.opType);
  return names;
}
