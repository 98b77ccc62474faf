// The Caffe frontend's entry point.

#ifndef TENON_FRONTEND_CAFFE_READER_H
#define TENON_FRONTEND_CAFFE_READER_H

#include "tenon/Registry/Registry.h"

namespace tenon::caffe_frontend {

/// Adds the model parser and a node parser for each layer.
void registerFrontend(Registry &registry);

} // namespace tenon::caffe_frontend

#endif // TENON_FRONTEND_CAFFE_READER_H
