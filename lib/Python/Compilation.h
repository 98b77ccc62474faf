// Runs the compiler so that Ctrl-C and forks work meanwhile.

#ifndef TENON_LIB_PYTHON_COMPILATION_H
#define TENON_LIB_PYTHON_COMPILATION_H

#include "Native.h"
#include "tenon/Commands/Embedding.h"

namespace tenon::python {

/// Waits for its turn and compiles, without the GIL, or raises what a signal
/// handler raises. `content` is the object that holds the request's content.
driver::EmbeddedResult runCompilation(driver::EmbeddedRequest request,
                                      nb::handle content);

} // namespace tenon::python

#endif // TENON_LIB_PYTHON_COMPILATION_H
