// The driver for OpenCL. It opens libOpenCL.so.1 when a model first needs it.

#ifndef TENON_LIB_RUNTIME_OPENCL_DRIVER_H
#define TENON_LIB_RUNTIME_OPENCL_DRIVER_H

#include "tenon/Runtime/Device.h"

namespace tenon::opencl {

const TenonDeviceApi &getDriver();

} // namespace tenon::opencl

#endif // TENON_LIB_RUNTIME_OPENCL_DRIVER_H
