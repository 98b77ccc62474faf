// The compiler for a program that is not `tenon`, such as Python. It takes the
// flags of `tenon compile`, and prints nothing. Library TenonCommands.

#ifndef TENON_COMMANDS_EMBEDDING_H
#define TENON_COMMANDS_EMBEDDING_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Plugin/Interface.h"
#include "tenon/Registry/Import.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/Flags.h"

namespace tenon::driver {

struct EmbeddedPlugin {
  std::string name;
  std::vector<TenonExtension> extensions;
};

struct EmbeddedRequest {
  /// As in ImportRequest.
  std::string path;
  std::optional<std::string_view> content;
  std::vector<std::string> flags;
  /// These add to what the flags name.
  std::vector<FrozenInput> frozenInputs;
  std::vector<EmbeddedPlugin> plugins;
  /// If set, the cache that is tried first, and that gets the result. It is
  /// passed over if any data comes from memory, which must not reach the disk.
  std::string cacheFolder;
};

struct EmbeddedResult {
  /// The .tenon file, which is absent after an error.
  std::optional<MappedBytes> file;
  /// If an input has no rank, there is neither a file nor an error, and this is
  /// the signature as the model declares it.
  std::optional<CompiledModel> declared;
  /// Each error and warning, as `tenon` would print it.
  std::vector<std::string> messages;
  /// The plugins that were loaded, which may hold kernels.
  std::vector<std::string> libraries;
};

/// The flags that a request may have, whose actions have only their types.
std::vector<cli::Flag> describeCompileFlags();

/// Any thread may call this, and so may a plugin's callback. But threads must
/// take turns, as LLVM's options belong to the process.
EmbeddedResult compileEmbedded(const EmbeddedRequest &request);

} // namespace tenon::driver

#endif // TENON_COMMANDS_EMBEDDING_H
