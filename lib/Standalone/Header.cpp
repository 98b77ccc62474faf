// Fills in Header.h.in. No name from a model becomes an identifier.

#include "Describe.h"
#include "Embedded.h"
#include "Host/Description.h"
#include "tenon/Format/ModelSignature.h"
#include "tenon/Standalone/Library.h"
#include "tenon/Support/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

#include <set>

using namespace tenon;
using namespace tenon::standalone;
using llvm::StringRef;

/// Lines of comment in printable ASCII. Each ends with a full stop, so that
/// nothing in a name can join it to the next.
static std::string describePorts(StringRef kind,
                                 llvm::ArrayRef<TensorSignature> tensors) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (auto [i, tensor] : llvm::enumerate(tensors)) {
    stream << "// " << kind << ' ' << i << " is \"";
    stream.write_escaped(tensor.name) << "\": " << tensor.dtype << ' ';
    stream.write_escaped(formatShape(tensor));
    stream << (tensor.part.empty() ? "" : " (" + tensor.part + ")") << ".\n";
  }
  return text;
}

static std::string describeCustomOps(const CompiledModel &model) {
  std::set<std::string> names;
  for (const Executable &executable : model.executables)
    for (const KernelSummary &kernel : executable.kernels)
      if (const auto &call = kernel.custom)
        names.insert(joinText(call->domain, call->domain.empty() ? "" : ".",
                              call->opType));
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (const std::string &name : names) {
    stream << "// Link the plugin with the kernel for \"";
    stream.write_escaped(name) << "\" too.\n";
  }
  return text;
}

static std::string describeMemory(const CompiledModel &model,
                                  const std::string &macroPrefix) {
  size_t runBytes = getRunBytes(model);
  if (!runBytes)
    return "// The memory that a run needs depends on its inputs.\n";
  return joinText("/// The `memoryBytes` that are enough for any run on this "
                  "many threads.\n#define ",
                  macroPrefix, "_MEMORY_BYTES(threads) ((size_t)",
                  sessionBytes + getCustomBytes(model) +
                      getStateRecordBytes(model.states.size()) + runBytes,
                  " + (size_t)(threads) * ",
                  getThreadBytes(getScratchBytes(model)), ")\n");
}

static std::string getSharedTypes() {
  constexpr StringRef first = "#ifndef TENON_TYPES_H",
                      last = "#endif // TENON_TYPES_H\n";
  StringRef text = getRuntimeHeader();
  return text.slice(text.find(first), text.find(last) + last.size()).str();
}

Result<> tenon::checkOldHeader(const std::string &path) {
  if (!llvm::sys::fs::exists(path))
    return {};
  // The first line of Header.h.in, in every release.
  static const llvm::Regex mark(
      R"(^// The model "[A-Za-z0-9_]+" as a library, written by Tenon )");
  if (llvm::sys::fs::is_regular_file(path))
    if (Result<MappedBytes> old = MappedBytes::open(path);
        old && mark.match(StringRef(old->view()).split('\n').first))
      return {};
  return Failure("its header would replace '", path,
                 "', which Tenon did not write; move that file, or give the "
                 "library another name");
}

std::string standalone::printHeader(const CompiledModel &model,
                                    const std::string &prefix) {
  std::string macroPrefix = StringRef(prefix).upper();
  auto targets =
      llvm::map_range(model.executables, std::mem_fn(&Executable::target));
  llvm::ArrayRef inputs = model.inputs;
  size_t required = countRequired(model.inputs);
  const std::map<StringRef, std::string> values = {
      {"name", prefix},
      {"NAME", macroPrefix},
      {"version", TENON_VERSION},
      {"targets", llvm::join(targets, ", ")},
      {"signature",
       describePorts("Input", inputs.take_front(required)) +
           describePorts("Overridable input", inputs.drop_front(required)) +
           describePorts("Output", model.outputs) +
           describePorts("State", model.states)},
      {"plugins", describeCustomOps(model)},
      {"types", getSharedTypes()},
      {"inputs", std::to_string(required)},
      {"overridable", std::to_string(inputs.size() - required)},
      {"outputs", std::to_string(model.outputs.size())},
      {"states", std::to_string(model.states.size())},
      {"memory", describeMemory(model, macroPrefix)}};
  std::string header;
  bool isKey = false;
  for (StringRef piece : llvm::split(getHeaderTemplate(), '@')) {
    header += isKey ? StringRef(values.at(piece)) : piece;
    isKey = !isKey;
  }
  return header;
}
