// A model's code, written by hand against HostApi.h:
//
//   y[r, c] = SCALE * x[rows - 1 - r, c] + table[index[r]]      count = rows
//
// x is rows x 2, and the weights hold the table's four floats at offset 64.

#include "tenon/Runtime/HostApi.h"

#include <stddef.h>

static const TenonHostApi *host;
static void *(*copy)(void *, const void *, size_t);

static int32_t lookUp(const int64_t *args, int64_t begin, int64_t end,
                      void *scratch) {
  (void)scratch;
  const int64_t *index = (const int64_t *)args[0];
  const float *table = (const float *)args[1];
  float *found = (float *)args[2];
  for (int64_t r = begin; r < end; ++r) {
    if (index[r] < 0 || index[r] >= 4)
      return 1;
    found[r] = table[index[r]];
  }
  return 0;
}

static int32_t combine(const int64_t *args, int64_t begin, int64_t end,
                       void *scratch) {
  (void)scratch;
  const float *x = (const float *)args[0];
  const float *found = (const float *)args[1];
  float *y = (float *)args[2];
  for (int64_t r = begin; r < end; ++r)
    for (int64_t c = 0; c < 2; ++c)
      y[2 * r + c] = SCALE * x[2 * (args[3] - 1 - r) + c] + found[r];
  return 0;
}

int32_t tenon_init(const TenonHostApi *api) {
  host = api;
  copy = (void *(*)(void *, const void *, size_t))api->findSymbol("memcpy");
  return api->version < 1 || !copy;
}

int32_t tenon_main(TenonCall *call, const void *weights,
                   const void *const *inputs, const int64_t *extents) {
  int64_t rows = extents[0];
  void *found = host->arena(call, 4 * rows);
  void *table = host->allocate(call, 0, 16, 0);
  void *y = host->output(call, 0, extents);
  int64_t *count = host->output(call, 1, NULL);
  if (!found || !table || !y || !count)
    return 1;
  if (((intptr_t)weights | (intptr_t)found | (intptr_t)table | (intptr_t)y) %
      64)
    return 2;
  copy(table, (const char *)weights + 64, 16);

  int64_t first[] = {(int64_t)inputs[1], (int64_t)table, (int64_t)found};
  if (host->launch(call, 0, lookUp, first, rows)) {
    host->fail(call, "node 'g{{0}': one of {0} indices is not below {1}", rows,
               4);
    return 1;
  }
  int64_t second[] = {(int64_t)inputs[0], (int64_t)found, (int64_t)y, rows};
  *count = rows;
  return host->launch(call, 1, combine, second, rows);
}
