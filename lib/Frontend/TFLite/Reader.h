// The TFLite frontend.

#ifndef TENON_FRONTEND_TFLITE_READER_H
#define TENON_FRONTEND_TFLITE_READER_H

#include "tenon/Registry/Registry.h"

namespace tenon::tflite_frontend {

/// Registers the model parser and the parsers of all ops.
void registerFrontend(Registry &registry);

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_READER_H
