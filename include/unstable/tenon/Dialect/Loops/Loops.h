// The loops dialect.

#ifndef TENON_DIALECT_LOOPS_LOOPS_H
#define TENON_DIALECT_LOOPS_LOOPS_H

#include "tenon/Dialect/NN/NN.h"

#include "tenon/Dialect/Loops/LoopsDialect.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Loops/LoopsOps.h.inc"

#endif // TENON_DIALECT_LOOPS_LOOPS_H
