// Runs the functions of a model's gates on its views.

#ifndef TENON_LIB_BUILD_GATES_H
#define TENON_LIB_BUILD_GATES_H

#include "Cache.h"
#include "Project.h"

namespace tenon::build {

/// `views` is by stage. Unless the model `isFinished`, the gates of stages that
/// it did not reach are left out. A failure's message is the whole report.
Result<> checkGates(starlark::Interpreter &interpreter, const Target &model,
                    const Facts &views, bool isFinished = true);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_GATES_H
