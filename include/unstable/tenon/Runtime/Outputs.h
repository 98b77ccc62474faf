// Lets a caller have an output without copying it. Library TenonRuntime.

#ifndef TENON_RUNTIME_OUTPUTS_H
#define TENON_RUNTIME_OUTPUTS_H

#include "tenon/Runtime.h"
#include "tenon/Support/Files.h"

namespace tenon::runtime {

/// The size of the memory that holds an output of the latest run, which an
/// earlier run may have made larger than the output.
size_t getOutputCapacity(TenonSession &session, size_t index);

/// Exchanges the memory of an output of the latest run for `memory`, which may
/// be empty, and which later runs use if it is large enough.
void swapOutput(TenonSession &session, size_t index, MappedBytes &memory);

/// The next run writes an output into the memory of `buffer`, if it has that
/// type and shape. That memory must overlap no input and no other output.
void bindOutput(TenonSession &session, size_t index, const TenonTensor &buffer);

} // namespace tenon::runtime

#endif // TENON_RUNTIME_OUTPUTS_H
