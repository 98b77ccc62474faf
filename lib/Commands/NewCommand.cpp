// The new command, which writes a project from a template.

#include "Commands.h"
#include "tenon/Pipeline/Compile.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Support/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <filesystem>

using namespace tenon;
using namespace tenon::driver;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

namespace {
struct TemplateFile {
  std::string_view kind, path, text;
};
} // namespace

/// Each template is a working project, whose name is "acme".
static constexpr TemplateFile templateFiles[] = {
#include "Templates.inc"
};

/// The folder that has bin/tenon, and the CMake package under lib.
static std::string getPrefix() {
  return path::parent_path(
             path::parent_path(fs::getMainExecutable(nullptr, nullptr)))
      .str();
}

/// Replaces in one sweep, since a new name may hold the old one.
static std::string fillIn(StringRef text, const std::string &name) {
  const std::pair<StringRef, std::string> changes[] = {
      {"acme", name},
      {"Acme", llvm::convertToCamelFromSnakeCase(name, true)},
      {"find_package(Tenon REQUIRED)",
       "find_package(Tenon REQUIRED HINTS [[" + getPrefix() + "]])"}};
  std::string result;
  while (!text.empty()) {
    const auto *change = llvm::find_if(changes, [&](const auto &pair) {
      return text.starts_with(pair.first);
    });
    bool isFound = change != std::end(changes);
    result += isFound ? StringRef(change->second) : text.take_front();
    text = text.drop_front(isFound ? change->first.size() : 1);
  }
  return result;
}

static Result<> checkName(StringRef kind, StringRef name) {
  auto isWordCharacter = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (name.empty() || !llvm::isAlpha(name.front()) ||
      !llvm::all_of(name, isWordCharacter))
    return Failure("the name must be a letter, then letters, digits, '_' or "
                   "'-', but it is '",
                   name.str(), "'");
  if (kind == "plugin")
    return {};
  std::unique_ptr<MLIRContext> context = createContext();
  if (kind == "backend") {
    const Registry &registry = Registry::get(context.get());
    if (registry.backends.find(name))
      return Failure("Tenon has a back end named '", name, "' already");
    return checkBackendName(name, registry);
  }
  // Every MLIR plugin brings in the dialects of PDLL.
  std::vector<StringRef> taken{"affine", "builtin", "complex",
                               "memref", "pdl",     "pdl_interp"};
  llvm::append_range(taken, context->getAvailableDialects());
  if (llvm::is_contained(taken, name))
    return Failure("Tenon has a dialect named '", name.str(), "' already");
  return {};
}

static Result<> writeProject(StringRef kind, const std::string &folder,
                             const std::string &name) {
  for (const TemplateFile &file : templateFiles) {
    if (StringRef(file.kind) != kind)
      continue;
    std::string target = folder + "/" + fillIn(file.path, name);
    if (std::error_code error =
            fs::create_directories(path::parent_path(target)))
      return Failure("cannot create the folder: ", error.message());
    if (Result<> written = writeFile(target, fillIn(file.text, name)); !written)
      return written;
  }
  return {};
}

int driver::newMain(Arguments arguments) {
  cli::Command command{
      "tenon new",
      {"plugin|dialect|backend", "NAME"},
      "Writes a CMake project with a test into the folder NAME. A plugin uses "
      "tenon/Plugin.h alone. A dialect uses MLIR, and has an op, a pattern and "
      "a lowering. A backend is the compiler and the driver of a simulated "
      "accelerator, for --target NAME.",
      {},
      {"tenon new plugin my_ops", "tenon new dialect projects/npu",
       "tenon new backend npu"}};
  cli::ParsedArguments parsed = cli::parseArguments(command, arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  const std::string &kind = parsed.operands[0];
  if (kind != "plugin" && kind != "dialect" && kind != "backend")
    return cli::reportUsageError(
        command.name,
        "expected plugin, dialect or backend, but got '" + kind + "'");
  std::string folder = StringRef(parsed.operands[1]).rtrim('/').str();
  std::string name = path::filename(folder).lower();
  llvm::replace(name, '-', '_');
  if (Result<> checked = checkName(kind, name); !checked)
    return cli::reportUsageError(command.name, checked.message());

  if (std::error_code error;
      fs::exists(folder) &&
      !(fs::is_directory(folder) && std::filesystem::is_empty(folder, error)))
    return cli::reportError(folder,
                            "this exists already, and is not an empty folder");
  if (Result<> written = writeProject(kind, folder, name); !written)
    return cli::reportError(folder, written.message());
  print(joinText("Wrote ", folder, ". To build and test it:\n\n  cd ", folder,
                 "\n  cmake -B build && cmake --build build && ctest "
                 "--test-dir build\n\nThen load it with --plugin build/lib",
                 name, ".so\n"));
  return cli::exitSuccess;
}
