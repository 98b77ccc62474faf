// Reads MLIR as text or bytecode.

#ifndef TENON_LIB_FRONTEND_MLIR_READER_H
#define TENON_LIB_FRONTEND_MLIR_READER_H

#include "tenon/Registry/Registry.h"

namespace tenon::mlir_frontend {

constexpr StringLiteral formatName = "mlir";

void registerFrontend(Registry &registry);

} // namespace tenon::mlir_frontend

#endif // TENON_LIB_FRONTEND_MLIR_READER_H
