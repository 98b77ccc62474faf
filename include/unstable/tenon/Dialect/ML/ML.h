// The ml dialect.

#ifndef TENON_DIALECT_ML_ML_H
#define TENON_DIALECT_ML_ML_H

#include "tenon/Dialect/NN/NN.h"

#include "tenon/Dialect/ML/MLDialect.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/ML/MLOps.h.inc"

#endif // TENON_DIALECT_ML_ML_H
