// Writes and reads the graph of a .tenon file. It is MLIR's generic text, which
// names each op and types each attribute. The weights follow in the order of
// their first use.

#include "tenon/Frontend/Portable.h"

#include "Reimport.h"
#include "mlir/Parser/Parser.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Format/ModelFile.h"
#include "tenon/Format/ModelReader.h"
#include "tenon/Format/ModelSignature.h"

using namespace tenon;

/// Rises when an op changes its meaning or its form.
constexpr int64_t opSetVersion = 1;
constexpr StringLiteral versionPrefix = "// nn op set ";

static SmallVector<DenseResourceElementsAttr> findWeights(ModuleOp module) {
  SmallVector<DenseResourceElementsAttr> found;
  DenseSet<const void *> seen;
  AttrTypeWalker walker;
  walker.addWalk([&](DenseResourceElementsAttr weights) {
    if (seen.insert(weights.getRawHandle().getResource()).second)
      found.push_back(weights);
  });
  module.walk([&](Operation *op) { walker.walk(op->getAttrDictionary()); });
  return found;
}

Executable tenon::writePortableGraph(ModuleOp module) {
  Executable stored{.target = portableTarget.str(),
                    .architecture = portableTarget.str()};
  for (DenseResourceElementsAttr weights : findWeights(module)) {
    ArrayRef<char> bytes = weights.getData();
    stored.weights.push_back(
        {stored.weightBytes, {bytes.data(), bytes.size()}});
    stored.weightBytes += alignSegment(bytes.size());
  }
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << versionPrefix << opSetVersion << '\n';
  // The weights are stored apart. A local scope would also lose the aliases
  // that define long extents.
  module->print(stream, OpPrintingFlags()
                            .printGenericOpForm()
                            .enableDebugInfo()
                            .elideLargeResourceString(0));
  stored.code.assign(text.begin(), text.end());
  return stored;
}

static const schema::Executable *findGraph(const ModelFile &file) {
  for (const schema::Executable *executable : *file.root().executables())
    if (executable->architecture()->str() == portableTarget)
      return executable;
  return nullptr;
}

FileUses tenon::findUses(std::string_view bytes) {
  if (!looksLikeTenonFile(bytes))
    return {.hasCode = false, .hasGraph = true};
  Result<ModelFile> file = ModelFile::verify(bytes, /*checkWeights=*/false);
  bool hasGraph = file && findGraph(*file);
  return {!hasGraph || file->root().executables()->size() > 1, hasGraph};
}

static Result<> attachWeights(ModuleOp module, std::string_view rest) {
  for (DenseResourceElementsAttr weights : findWeights(module)) {
    std::optional<int64_t> size =
        nn::isTensor(weights.getType())
            ? nn::getByteSize(weights.getType()).getStatic()
            : std::nullopt;
    if (!size || std::cmp_greater(alignSegment(*size), rest.size()))
      return Failure("the file is damaged: its graph lacks some weights");
    weights.getRawHandle().getResource()->setBlob(
        HeapAsmResourceBlob::allocateAndCopyWithAlign(
            ArrayRef(rest.data(), rest.size()).take_front(*size),
            segmentAlignment));
    rest.remove_prefix(alignSegment(*size));
  }
  return {};
}

static Result<OwningOpRef<ModuleOp>> readGraph(MLIRContext &context,
                                               const ImportRequest &request) {
  Result<ModelFile> file =
      ModelFile::verify(request.content.value_or(""), /*checkWeights=*/true);
  if (!file)
    return file.failure();
  if (request.metadata)
    *request.metadata = readSignature(*file).metadata;
  const schema::Executable *stored = findGraph(*file);
  if (!stored)
    return Failure("this model is already compiled");

  // The parser needs a terminator.
  std::string text(file->contents(*stored->code()));
  int64_t version = 0;
  if (StringRef line = text; !line.consume_front(versionPrefix) ||
                             line.consumeInteger(10, version) ||
                             version != opSetVersion)
    return Failure("its graph has version ", version,
                   " of the op set, but Tenon " TENON_VERSION " reads version ",
                   opSetVersion);

  std::string problem;
  ScopedDiagnosticHandler capture(
      &context, [&](Diagnostic &found) { problem = found.str(); });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      text, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!module)
    return Failure("its graph cannot be read: ", problem);
  if (Result<> attached =
          attachWeights(*module, file->contents(*stored->weights()));
      !attached)
    return attached.failure();
  auto main = module->lookupSymbol<func::FuncOp>(nn::mainFunctionName);
  if (failed(verify(*module)) || !main || main.empty())
    return Failure("its graph is not valid: ", problem);
  return module;
}

void tenon::registerPortableFrontend(Registry &registry) {
  auto parse = [](MLIRContext &context,
                  const ImportRequest &request) -> OwningOpRef<ModuleOp> {
    Result<OwningOpRef<ModuleOp>> module = readGraph(context, request);
    if (module)
      return reimport(std::move(*module), request);
    emitError(UnknownLoc::get(&context), module.message());
    return {};
  };
  registry.modelParsers.add(
      {"tenon", [](StringRef content) { return looksLikeTenonFile(content); },
       parse});
}
