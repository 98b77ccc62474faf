// Turns a .tenon file back into the CompiledModel that it was written from.

#include "tenon/Format/ModelReader.h"

#include "tenon/Format/CustomCall.h"
#include "tenon/Format/ModelFile.h"
#include "tenon/Format/ModelSignature.h"

using namespace tenon;

namespace {

template <typename T>
using List = flatbuffers::Vector<flatbuffers::Offset<T>>;

std::vector<std::string> readStrings(const List<flatbuffers::String> &list) {
  std::vector<std::string> strings;
  for (const flatbuffers::String *string : list)
    strings.push_back(string->str());
  return strings;
}

std::map<std::string, int64_t> readCounts(const List<schema::Count> &list) {
  std::map<std::string, int64_t> counts;
  for (const schema::Count *count : list)
    counts[count->name()->str()] = count->count();
  return counts;
}

Executable readExecutable(const ModelFile &file,
                          const schema::Executable &stored) {
  std::string_view code = file.contents(*stored.code());
  std::string_view weights = file.contents(*stored.weights());
  Executable executable{.target = stored.target()->str(),
                        .architecture = stored.architecture()->str(),
                        .features = readStrings(*stored.features()),
                        .code = {code.begin(), code.end()},
                        .weights = {WeightPiece{0, weights}},
                        .weightBytes = weights.size(),
                        .arenaBytes = stored.arena_bytes(),
                        .arenaFormula = stored.arena_formula()->str(),
                        .scratchBytes = stored.scratch_bytes()};
  if (!stored.has_run_time_buffers())
    executable.slots.emplace();
  for (const schema::Kernel *kernel : *stored.kernels()) {
    executable.kernels.push_back({kernel->name()->str(),
                                  kernel->device()->str(), kernel->stream(),
                                  readStrings(*kernel->nodes())});
    KernelSummary &summary = executable.kernels.back();
    if (kernel->custom())
      summary.custom = readCustomCall(*kernel->custom());
    summary.reason = flatbuffers::GetString(kernel->reason());
    summary.entry = flatbuffers::GetString(kernel->entry());
    summary.transfer = flatbuffers::GetString(kernel->transfer());
    summary.emitter = flatbuffers::GetString(kernel->emitter());
    summary.mainNode = flatbuffers::GetString(kernel->main_node());
    summary.opType = flatbuffers::GetString(kernel->op_type());
    summary.ops = flatbuffers::GetString(kernel->ops());
    summary.codeOffset = kernel->code_offset();
    summary.codeSize = kernel->code_size();
    if (kernel->checks())
      summary.checks = readStrings(*kernel->checks());
  }
  if (const schema::Device *device = stored.device()) {
    weights = file.contents(*device->weights());
    executable.device = {device->kind()->str(),
                         std::string(file.contents(*device->code())),
                         {WeightPiece{0, weights}},
                         weights.size(),
                         device->arena_formula()->str()};
  }
  return executable;
}

} // namespace

Result<CompiledModel> tenon::readCompiledModel(std::string_view bytes) {
  Result<ModelFile> file = ModelFile::verify(bytes, /*checkWeights=*/true);
  if (!file)
    return file.failure();
  const schema::Model &root = file->root();
  CompiledModel model = readSignature(*file);
  model.ops = readCounts(*root.ops());
  model.fusions = readCounts(*root.fusions());
  model.options = root.options()->str();
  model.graph = flatbuffers::GetString(root.graph());
  for (const schema::Executable *executable : *root.executables())
    model.executables.push_back(readExecutable(*file, *executable));
  return model;
}
