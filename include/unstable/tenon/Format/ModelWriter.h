// Writes .tenon files. Library TenonFormatIO, which needs no LLVM.

#ifndef TENON_FORMAT_MODELWRITER_H
#define TENON_FORMAT_MODELWRITER_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/Files.h"

#include <functional>

namespace tenon {

/// Streams the model to a file. A failure leaves an existing file as it was.
Result<> writeModelFile(const CompiledModel &model, const std::string &path);

/// Returns the file's bytes, aligned so that the runtime uses them in place.
/// `onCopied` hears of each piece's address once the piece is no longer needed.
Result<MappedBytes>
writeModelToMemory(const CompiledModel &model,
                   const std::function<void(const char *)> &onCopied = {});

} // namespace tenon

#endif // TENON_FORMAT_MODELWRITER_H
