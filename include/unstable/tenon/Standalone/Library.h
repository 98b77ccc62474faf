// Writes a model as a library that needs no runtime, with a C header.

#ifndef TENON_STANDALONE_LIBRARY_H
#define TENON_STANDALONE_LIBRARY_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/Result.h"

namespace tenon {

struct LibraryNames {
  /// The path of the header.
  std::string header;
  /// What every symbol starts with, before a "_".
  std::string prefix;
};

/// What follows from a library's path, or why it cannot have that path.
Result<LibraryNames> nameLibrary(const std::string &path);

/// Fails if there is a file at a header's path, and Tenon did not write it.
Result<> checkOldHeader(const std::string &path);

/// The model's code must be an object file. A failure leaves an existing
/// library and header as they were.
Result<> writeLibrary(const CompiledModel &model, bool shared,
                      const std::string &path);

} // namespace tenon

#endif // TENON_STANDALONE_LIBRARY_H
