// A model's code that makes the request that its input, {kind, size}, spells.

#include "tenon/Runtime/HostApi.h"

static const TenonHostApi *host;

int32_t tenon_init(const TenonHostApi *api) {
  host = api;
  return api->version < NEEDED_VERSION;
}

int32_t tenon_main(TenonCall *call, const void *weights,
                   const void *const *inputs, const int64_t *extents) {
  const int64_t *request = inputs[0];
  switch (request[0]) {
  case 0:
    return !host->arena(call, request[1]);
  case 1:
    return !host->allocate(call, 0, request[1], 0);
  case 2:
    return !host->output(call, 0, &request[1]);
  default:
    return (int32_t)request[1];
  }
}
