// Puts a library together from the host, the model's description and its code.

#include "tenon/Standalone/Library.h"

#include "Describe.h"
#include "Embedded.h"
#include "tenon/Target/CPU/Link.h"
#include "llvm/ObjCopy/ConfigManager.h"
#include "llvm/ObjCopy/ObjCopy.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

#include <deque>

using namespace tenon;
using namespace tenon::standalone;
using llvm::StringRef;
namespace fs = llvm::sys::fs;

Result<LibraryNames> tenon::nameLibrary(const std::string &path) {
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path)))
    return Failure(
        "a library must be a regular file, since its header goes beside it");
  std::string name = llvm::sys::path::filename(path).str();
  std::string stem = llvm::Regex(R"(\.(so(\.[0-9]+)+|[^.]*)$)").sub("", name);
  std::string header =
      StringRef(path).drop_back(name.size()).str() + stem + ".h";
  if (header == path)
    return Failure("a library cannot have the name of its header");

  std::string prefix =
      stem.size() > 3 && stem.starts_with("lib") ? stem.substr(3) : stem;
  std::ranges::replace_if(prefix, std::not_fn(llvm::isAlnum), '_');
  if (prefix.empty() || !llvm::isAlpha(prefix[0]) || prefix == "tenon")
    prefix = "model_" + prefix;
  return LibraryNames{header, prefix};
}

static Result<> checkModel(const CompiledModel &model) {
  const Executable &first = model.executables.front();
  for (const Executable &executable : model.executables)
    if (executable.architecture != first.architecture)
      return Failure("a library is for one architecture, but the targets '",
                     first.target, "' and '", executable.target, "' are not");
  return {};
}

static Failure toFailure(llvm::Error error) {
  return Failure(llvm::toString(std::move(error)));
}

/// Renames the symbols for which `rename` gives a name, and makes all others
/// that the object defines local. Those include the code's own `memcpy`.
static Result<std::string>
renameSymbols(StringRef bytes,
              llvm::function_ref<std::string(StringRef)> rename) {
  using namespace llvm::objcopy;
  auto object =
      llvm::object::ObjectFile::createELFObjectFile({bytes, "object"});
  if (!object)
    return toFailure(object.takeError());
  ConfigManager config;
  std::deque<std::string> names;
  for (const llvm::object::SymbolRef &symbol : (*object)->symbols()) {
    StringRef old = llvm::cantFail(symbol.getName());
    if (const std::string &name = names.emplace_back(rename(old));
        !name.empty()) {
      config.Common.SymbolsToRename[old] = name;
      llvm::cantFail(config.Common.SymbolsToKeepGlobal.addMatcher(
          NameOrPattern::create(old, MatchStyle::Literal,
                                [](llvm::Error error) { return error; })));
    }
  }
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (llvm::Error error = executeObjcopyOnBinary(config, **object, stream))
    return toFailure(std::move(error));
  return result;
}

/// The host, and then the code for each target.
static Result<std::vector<std::string>>
getCodeObjects(const CompiledModel &model, const std::string &prefix,
               bool isArm) {
  auto host =
      renameSymbols(isArm ? getArmHost() : getX86Host(), [&](StringRef name) {
        return name.consume_front("tenon_library_") ||
                       name.consume_front("tenon_")
                   ? prefix + "_" + name.str()
                   : "";
      });
  if (!host)
    return host.failure();
  std::vector objects{std::move(*host)};
  for (size_t i = 0; i < model.executables.size(); ++i) {
    const std::vector<char> &bytes = model.executables[i].code;
    auto code =
        renameSymbols({bytes.data(), bytes.size()}, [&](StringRef name) {
          return name.consume_front("tenon_") ? getEntryName(prefix, name, i)
                                              : "";
        });
    if (!code)
      return code.failure();
    objects.push_back(std::move(*code));
  }
  return objects;
}

static Result<> writeShared(std::vector<StringRef> files, StringRef name,
                            bool isArm, OutputFile &output) {
  // Linking with an empty library of the same name records the need for one.
  Result<MappedBytes> empty = DataObject(isArm).write();
  if (!empty)
    return empty.failure();
  std::deque<std::string> stubs;
  for (const char *needed : {"libm.so.6", "libpthread.so.0", "libc.so.6"}) {
    auto stub =
        cpu::linkSharedObject(StringRef(empty->view()), {"-soname", needed});
    if (!stub)
      return stub.failure();
    files.emplace_back(stubs.emplace_back(std::move(*stub)));
  }
  auto linked = cpu::linkSharedObject(
      files, {"-soname", name.str().c_str(), "-z", "now", "--eh-frame-hdr"});
  if (!linked)
    return linked.failure();
  output.write(*linked);
  return {};
}

static Result<> writeStatic(const std::vector<StringRef> &files,
                            OutputFile &output) {
  std::deque<std::string> names;
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(files.size());
  for (StringRef file : files)
    members.emplace_back(llvm::MemoryBufferRef(
        file, names.emplace_back(joinText("part", members.size(), ".o"))));
  auto archive = llvm::writeArchiveToBuffer(
      members, llvm::SymtabWritingMode::NormalSymtab,
      llvm::object::Archive::K_GNU, /*Deterministic=*/true, /*Thin=*/false);
  if (!archive)
    return toFailure(archive.takeError());
  output.write((*archive)->getBuffer());
  return {};
}

static Result<> writeContents(const CompiledModel &model,
                              const std::string &prefix, bool shared,
                              StringRef name, OutputFile &output) {
  bool isArm = model.executables.front().architecture == "aarch64";
  auto code = getCodeObjects(model, prefix, isArm);
  if (!code)
    return code.failure();
  DataObject object(isArm);
  object.define(prefix + "_description", describe(model, prefix, object));
  Result<MappedBytes> data = object.write();
  if (!data)
    return data.failure();
  std::vector<StringRef> files(code->begin(), code->end());
  files.emplace_back(data->view());
  return shared ? writeShared(files, name, isArm, output)
                : writeStatic(files, output);
}

Result<> tenon::writeLibrary(const CompiledModel &model, bool shared,
                             const std::string &path) {
  Result<LibraryNames> names = nameLibrary(path);
  if (!names)
    return names.failure();
  if (Result<> checked = checkModel(model); !checked)
    return checked;
  Result<OutputFile> library = OutputFile::create(path);
  if (!library)
    return library.failure();
  Result<OutputFile> header = OutputFile::create(names->header);
  if (!header)
    return Failure("its header '", names->header, "': ", header.message());

  if (Result<> written =
          writeContents(model, names->prefix, shared,
                        llvm::sys::path::filename(path), *library);
      !written)
    return written;
  header->write(printHeader(model, names->prefix));
  for (auto step : {&OutputFile::close, &OutputFile::commit})
    for (OutputFile *file : {&*library, &*header})
      if (Result<> done = (file->*step)(); !done)
        return done;
  return {};
}
