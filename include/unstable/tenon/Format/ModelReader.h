// Reads .tenon files without loading their code. Library TenonFormatIO.

#ifndef TENON_FORMAT_MODELREADER_H
#define TENON_FORMAT_MODELREADER_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/Result.h"

#include <string_view>

namespace tenon {

/// Whether the bytes start as a .tenon file does.
inline bool looksLikeTenonFile(std::string_view bytes) {
  return bytes.size() >= 8 && bytes.substr(4, 4) == "TNON";
}

/// Checks the whole file and returns what it holds. Each executable's weights
/// are one piece, which points into `bytes`.
Result<CompiledModel> readCompiledModel(std::string_view bytes);

} // namespace tenon

#endif // TENON_FORMAT_MODELREADER_H
