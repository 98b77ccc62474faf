// Draws a model's graph.

#ifndef TENON_LIB_COMMANDS_PICTURE_H
#define TENON_LIB_COMMANDS_PICTURE_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"

namespace tenon::driver {

/// The graph in Graphviz's language, under a title.
Result<std::string> drawAsDot(const CompiledModel &model, StringRef title);

/// Writes an SVG file at `path`, for the model that was read from `source`.
Result<> writePicture(const CompiledModel &model, StringRef source,
                      const std::string &path);

} // namespace tenon::driver

#endif // TENON_LIB_COMMANDS_PICTURE_H
