// Compiles a plugin, with its TableGen and PDLL, and finds out what that reads.

#include "Actions.h"

#include "System.h"
#include "Watcher.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/StringSaver.h"

#include <filesystem>

using namespace tenon;
using namespace tenon::build;
namespace fs = llvm::sys::fs;
using Path = std::filesystem::path;
using Words = std::vector<std::string>;

Result<Words> build::findCxxCompiler() {
  std::string text = getVariable("CXX", "c++");
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  SmallVector<const char *> parts;
  // A path may hold spaces.
  if (!fs::is_regular_file(text))
    llvm::cl::TokenizeGNUCommandLine(text, saver, parts);
  Words words = parts.empty() ? Words{text} : Words(parts.begin(), parts.end());
  llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(words[0]);
  if (!path || !fs::can_execute(*path))
    return Failure("a plugin needs a C++ compiler, but there is no program '",
                   words[0], "'; set CXX to one");
  words[0] = *path;
  return words;
}

std::string build::findMlirToolchain() {
  return getVariable("TENON_TOOLCHAIN", TENON_DEFAULT_TOOLCHAIN);
}

/// Tenon's headers are beside bin/ when installed. In a checkout, only the
/// generated ones are.
static Words findIncludeFolders(bool forMlir) {
  Path prefix = Path(getProgramPath()).parent_path().parent_path();
  Words folders{prefix / "include"};
  if (!fs::exists((prefix / "include/tenon/Plugin.h").string())) {
    folders.insert(folders.begin(), prefix.parent_path() / "include");
    folders.push_back(prefix.parent_path() / "include/unstable");
  }
  if (forMlir)
    folders.push_back(findMlirToolchain() + "/include");
  else
    folders.resize(1);
  return folders;
}

static int execute(const Words &command) {
  std::string error;
  int status = llvm::sys::ExecuteAndWait(
      command[0], llvm::to_vector_of<StringRef>(command), std::nullopt, {},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &error);
  return status < 0 ? cli::reportError(command[0], error)
         : status   ? cli::exitFailure
                    : cli::exitSuccess;
}

/// The name of the dialect that a TableGen file itself defines, or "".
static std::string findDialectName(const std::string &path) {
  static const llvm::Regex record(":[[:space:]]*Dialect[[:space:]]*\\{"),
      field("let[[:space:]]+name[[:space:]]*=[[:space:]]*\"([^\"]*)\"");
  Result<MappedBytes> file = MappedBytes::open(path);
  SmallVector<StringRef, 2> parts;
  if (!file || !record.match(file->view(), &parts) ||
      !field.match(file->view().substr(parts[0].end() - file->data()), &parts))
    return "";
  return parts[1].str();
}

/// Writes what `tenon_add_mlir_plugin` makes of a .td or .pdll file.
static int generate(const Path &source, const Words &includes,
                    const std::string &folder) {
  auto run = [&](StringRef tool, const Words &flags, StringRef ending) {
    Words command{joinText(findMlirToolchain(), "/bin/", tool), source,
                  "-I" + (source.parent_path() / ".").string(), "-o",
                  joinText(folder, "/", source.stem().string(), ending)};
    llvm::append_range(command, flags);
    llvm::append_range(command, includes);
    return execute(command) == cli::exitSuccess;
  };
  if (source.extension() == ".pdll")
    return !run("mlir-pdll", {"-x=cpp"}, ".h.inc");
  if (!run("mlir-tblgen", {"-gen-op-decls"}, ".h.inc") ||
      !run("mlir-tblgen", {"-gen-op-defs"}, ".cpp.inc"))
    return cli::exitFailure;
  std::string name = findDialectName(source), choice = "-dialect=" + name;
  return !name.empty() && (!run("mlir-tblgen", {"-gen-dialect-decls", choice},
                                "Dialect.h.inc") ||
                           !run("mlir-tblgen", {"-gen-dialect-defs", choice},
                                "Dialect.cpp.inc"));
}

int build::compilePlugin(const Target &plugin, const std::string &folder) {
  Result<Words> command = findCxxCompiler();
  if (!command)
    return cli::reportError(plugin.name, command.message());
  if (plugin.usesMlir && findMlirToolchain().empty())
    return cli::reportError(
        plugin.name, "an MLIR plugin needs MLIR's headers and generators, "
                     "which Tenon's wheel lacks; set TENON_TOOLCHAIN to a "
                     "folder that has them");
  llvm::append_range(*command, plugin.arguments);
  Words includes;
  for (const std::string &argument : plugin.arguments)
    if (argument.starts_with("-I"))
      includes.push_back(argument);
  for (const std::string &headers : findIncludeFolders(plugin.usesMlir)) {
    includes.push_back("-I" + headers);
    command->push_back((plugin.usesMlir ? "-isystem" : "-I") + headers);
  }
  if (plugin.usesMlir)
    llvm::append_values(*command, "-isystem" + folder,
                        "-ffile-prefix-map=" + folder + "=.");
  if (!plugin.dependencies.empty())
    command->push_back(joinText("-I", outputFolder));
  std::string output = folder + resultFile;
  llvm::append_values(*command, "-shared", "-o", output);

  Watcher watcher(Watcher::Toolchain, {folder});
  for (const std::string &source : plugin.sourcePaths) {
    std::string ending = Path(source).extension();
    if (ending == ".td" || ending == ".pdll") {
      if (int status = generate(source, includes, folder))
        return status;
    } else if (ending != ".h" && ending != ".hpp" && ending != ".inc") {
      command->push_back(source);
    }
  }
  llvm::append_range(*command, plugin.linkArguments);
  if (int status = execute(*command))
    return status;
  return Report{watcher.finish(), {hashFile(output)}}.write(folder);
}
