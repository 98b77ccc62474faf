// Python functions as the extensions of a plugin.

#ifndef TENON_LIB_PYTHON_SCOPE_H
#define TENON_LIB_PYTHON_SCOPE_H

#include "Native.h"
#include "tenon/Plugin/Interface.h"

#include <memory>

namespace tenon::python {

/// A TenonExtension's `run`, whose data is a Python function. That takes the
/// scope, and gives None or the message of its failure. It takes the GIL.
void runCallback(void *function, TenonScope *scope) noexcept;

/// Takes (attribute, is a bool, help).
std::shared_ptr<TenonPassOption> makePassOption(nb::handle given);

} // namespace tenon::python

#endif // TENON_LIB_PYTHON_SCOPE_H
