// A stage's result is MLIR bytecode without its weights. Those that the import
// gave are found there again by name; the others are objects of their own,
// which all stages and all models share.

#include "Stages.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "tenon/Dialect/NN/Constants.h"

using namespace tenon;
using namespace tenon::build;

namespace {
/// The passes up to the end of a stage, or those after the last stage.
struct Part {
  std::string passes, stage;
  Digest key;
};

class StageStore {
public:
  StageStore(Cache &cache, ModuleOp imported)
      : cache(cache), context(imported.getContext()) {
    AttrTypeWalker walker;
    walker.addWalk([&](DenseResourceElementsAttr weights) {
      DenseResourceElementsHandle handle = weights.getRawHandle();
      importedWeights.try_emplace(handle.getKey(), handle);
    });
    imported.walk([&](Operation *op) { walker.walk(op->getAttrDictionary()); });
  }

  void save(const Digest &key, ModuleOp module);
  /// Null unless the cache has all of it.
  OwningOpRef<ModuleOp> restore(const Digest &key);

private:
  /// Starts a reference to weights. No built-in attribute has this code.
  static constexpr uint64_t weightsCode = 0x7E'1201;

  StringRef saveWeights(DenseResourceElementsAttr weights);
  Attribute restoreWeights(RankedTensorType type, StringRef name);

  Cache &cache;
  MLIRContext *context;
  llvm::StringMap<DenseResourceElementsHandle> importedWeights;
  /// The digests of the weights that passes have made, by name.
  llvm::StringMap<Digest> saved;
};
} // namespace

StringRef StageStore::saveWeights(DenseResourceElementsAttr weights) {
  StringRef name = weights.getRawHandle().getKey();
  if (importedWeights.contains(name))
    return name;
  Digest &digest = saved[name];
  if (ArrayRef<char> bytes = weights.getData(); digest.empty())
    digest = cache.putObject({bytes.data(), bytes.size()});
  return digest;
}

Attribute StageStore::restoreWeights(RankedTensorType type, StringRef name) {
  if (auto found = importedWeights.find(name); found != importedWeights.end())
    return DenseResourceElementsAttr::get(type, found->second);
  std::optional<MappedBytes> file = cache.getObject(name.str());
  if (!file)
    return {};
  auto owner = std::make_shared<MappedBytes>(std::move(*file));
  return nn::makeElements(type, AsmResourceBlob(
                                    {owner->data(), owner->size()},
                                    /*dataAlignment=*/64,
                                    [owner](void *, size_t, size_t) {},
                                    /*dataIsMutable=*/false));
}

void StageStore::save(const Digest &key, ModuleOp module) {
  BytecodeWriterConfig config;
  config.attachAttributeCallback([&](Attribute attribute,
                                     std::optional<StringRef> &,
                                     DialectBytecodeWriter &writer) {
    auto weights = dyn_cast<DenseResourceElementsAttr>(attribute);
    if (!weights)
      return failure();
    writer.writeVarInt(weightsCode);
    writer.writeType(weights.getType());
    writer.writeOwnedString(saveWeights(weights));
    return success();
  });
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  if (succeeded(writeBytecodeToFile(module, stream, config)))
    cache.putFile(key, bytes);
}

OwningOpRef<ModuleOp> StageStore::restore(const Digest &key) {
  std::optional<MappedBytes> bytes = cache.getFile(key);
  if (!bytes)
    return {};
  ParserConfig config(context);
  config.getBytecodeReaderConfig().attachAttributeCallback(
      [&](DialectBytecodeReader &reader, StringRef dialect,
          Attribute &attribute) {
        uint64_t code = 0;
        if (dialect != "builtin" || failed(reader.readVarInt(code)) ||
            code != weightsCode)
          return success();
        RankedTensorType type;
        StringRef name;
        if (succeeded(reader.readType(type)) &&
            succeeded(reader.readString(name)))
          attribute = restoreWeights(type, name);
        return success(attribute != nullptr);
      });
  // A miss is no error of the model's.
  ScopedDiagnosticHandler quiet(context, [](Diagnostic &) {});
  return parseSourceString<ModuleOp>(bytes->view(), config);
}

static std::vector<Part> splitAtStages(ArrayRef<std::string> passes,
                                       Digest key) {
  std::vector<Part> parts(1);
  for (StringRef pass : passes) {
    Part &part = parts.back();
    part.passes += (part.passes.empty() ? "" : ",") + pass.str();
    part.stage = findStageName(pass);
    if (part.stage.empty())
      continue;
    part.key = key = hashBytes(key + part.passes);
    parts.emplace_back();
  }
  return parts;
}

LogicalResult build::runStages(Cache &cache, const Digest &origin,
                               OwningOpRef<ModuleOp> &module,
                               StringRef pipeline, PassRunner run,
                               function_ref<bool()> canKeep,
                               ViewRecorder &views, std::string &resumedAfter) {
  Result<std::vector<std::string>> passes =
      splitPasses(pipeline, Registry::get(module->getContext()));
  if (!passes)
    return run(*module, pipeline);
  std::vector<Part> parts = splitAtStages(*passes, origin);
  StageStore store(cache, *module);
  std::vector<MappedBytes> keptViews;
  for (const Part &part : ArrayRef(parts).drop_back()) {
    std::optional<MappedBytes> view = cache.getFile(hashBytes(part.key));
    if (!view)
      break;
    keptViews.push_back(std::move(*view));
  }
  size_t next = keptViews.size();
  for (; next > 0; --next)
    if (OwningOpRef<ModuleOp> kept = store.restore(parts[next - 1].key)) {
      module = std::move(kept);
      resumedAfter = parts[next - 1].stage;
      break;
    }
  for (size_t i = 0; i < next; ++i)
    views.addView(parts[i].stage, std::string(keptViews[i].view()));
  for (const Part &part : ArrayRef(parts).drop_front(next)) {
    if (failed(run(*module, "builtin.module(" + part.passes + ")")))
      return failure();
    if (!part.key.empty() && canKeep()) {
      store.save(part.key, *module);
      cache.putFile(hashBytes(part.key), views.getView(part.stage));
    }
  }
  return success();
}
