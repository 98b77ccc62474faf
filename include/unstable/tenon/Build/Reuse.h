// What `tenon build` knows of a compilation's inputs, for one that has no
// Tenonfile. Library TenonBuild.

#ifndef TENON_BUILD_REUSE_H
#define TENON_BUILD_REUSE_H

#include "tenon/Support/Files.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>

namespace tenon::build {

/// Gives what `compile` gave for the same `arguments`, if all that it then read
/// is unchanged. Otherwise calls it, and keeps the result in `folder` if all
/// that it read is known. A cache that is damaged or cannot be written only
/// costs a compilation.
std::optional<MappedBytes>
reuseOrCompile(const std::string &folder, uint64_t maxBytes,
               llvm::ArrayRef<std::string> arguments,
               llvm::function_ref<std::optional<MappedBytes>()> compile);

/// Calls `compile`, which gives an exit status, and then writes a rule for
/// `make` to `path`: the first of `outputs` depends on each file that was read.
/// The process must have a single thread.
int compileWithDepfile(const std::string &path,
                       const std::vector<std::string> &outputs,
                       llvm::function_ref<int()> compile);

} // namespace tenon::build

#endif // TENON_BUILD_REUSE_H
