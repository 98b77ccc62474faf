// The reference page of the supported ONNX ops.

#ifndef TENON_FRONTEND_ONNX_PAGE_H
#define TENON_FRONTEND_ONNX_PAGE_H

namespace tenon::onnx_frontend {

/// Prints it to standard output, as Markdown.
void printPage();

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_PAGE_H
