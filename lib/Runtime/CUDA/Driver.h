// The driver for CUDA. It opens libcuda.so.1 when a model first needs it.

#ifndef TENON_LIB_RUNTIME_CUDA_DRIVER_H
#define TENON_LIB_RUNTIME_CUDA_DRIVER_H

#include "tenon/Runtime/Device.h"

namespace tenon::cuda {

const TenonDeviceApi &getDriver();

} // namespace tenon::cuda

#endif // TENON_LIB_RUNTIME_CUDA_DRIVER_H
