// The ONNX frontend's entry point.

#ifndef TENON_FRONTEND_ONNX_READER_H
#define TENON_FRONTEND_ONNX_READER_H

namespace tenon {
class Registry;

namespace onnx_frontend {

/// Adds the model parser and every node parser.
void registerFrontend(Registry &registry);

} // namespace onnx_frontend
} // namespace tenon

#endif // TENON_FRONTEND_ONNX_READER_H
