// The GPU back ends.

#ifndef TENON_TARGET_GPU_BACKENDS_H
#define TENON_TARGET_GPU_BACKENDS_H

namespace tenon {
class Registry;
} // namespace tenon

namespace tenon::accel {

/// Makes the passes of Passes.td known to textual pipelines.
void registerPasses();
/// Adds the back ends and their emitters.
void registerBackends(Registry &registry);

} // namespace tenon::accel

#endif // TENON_TARGET_GPU_BACKENDS_H
