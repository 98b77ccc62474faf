// The drivers that ship with the runtime. Each opens its vendor's library when
// a model first needs it.

#ifndef TENON_LIB_RUNTIME_DRIVERS_H
#define TENON_LIB_RUNTIME_DRIVERS_H

#include "tenon/Runtime/Device.h"

namespace tenon::runtime {

const TenonDeviceApi &getOpenCLDriver();
const TenonDeviceApi &getCudaDriver();

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_DRIVERS_H
