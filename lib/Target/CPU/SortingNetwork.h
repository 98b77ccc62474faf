// Sorts a list in place with vector instructions.

#ifndef TENON_LIB_TARGET_CPU_SORTINGNETWORK_H
#define TENON_LIB_TARGET_CPU_SORTINGNETWORK_H

#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {

/// The bits that an index takes, which is 0 for 0.
Expr countBits(KernelBuilder &b, Expr x);

/// Puts `count` positive float64 numbers in rising order.
void sortNumbers(KernelBuilder &b, Value list, Expr count);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_SORTINGNETWORK_H
