// The CPU's back end.

#ifndef TENON_TARGET_CPU_BACKEND_H
#define TENON_TARGET_CPU_BACKEND_H

namespace tenon {
class Registry;
} // namespace tenon

namespace tenon::cpu {

/// Makes the passes of Passes.td known to textual pipelines.
void registerPasses();
/// Adds the back end and its emitters.
void registerBackend(Registry &registry);

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_BACKEND_H
