// How long a layer takes in each precision, by a model and not by a clock, so
// that the same samples always give the same choice.

#ifndef TENON_LIB_PIPELINE_PRECISION_MACHINE_H
#define TENON_LIB_PIPELINE_PRECISION_MACHINE_H

#include "Layers.h"
#include "tenon/Target/CPU/Target.h"

namespace tenon::lowering {

struct Machine {
  /// Null stands for an accelerator or a portable graph, which count as having
  /// fast int8 and nothing else.
  explicit Machine(const cpu::Target *target);

  /// Whether the layer is likely to, in float32.
  bool usesWinograd(const Layer &layer) const;
  /// In the time of one float32 multiply-add.
  double estimate(const Layer &layer, Precision precision,
                  std::optional<int64_t> rows) const;

  /// The speed of a GEMM in each `Precision`.
  std::array<double, 4> speeds{1, 1, 1, 3.5};
  /// The multiply-adds in the time that a byte takes from memory.
  double byteTime = 4;
  /// Whether int8 is faster with weights whose pairs cannot saturate 16 bits.
  bool boundsPairs = false;
  bool hasWinograd = false;
};

/// The rows of a layer's GEMM. If they are not `measured`, a dynamic batch
/// counts as 1 and any other dynamic extent as typical.
double countRows(const Layer &layer, std::optional<int64_t> measured);

} // namespace tenon::lowering

#endif // TENON_LIB_PIPELINE_PRECISION_MACHINE_H
