// A model's code for an accelerator, written by hand against HostApi.h. With
// p(v) for a partition's result and w for the weights, it computes
//
//   y = p4(p3(p2(x)) + w)
//
// Kernel 2 is on a stream of its own, and each launch takes a source, a target
// and the number of elements. Kernel 3 also takes w.

#include "tenon/Runtime/HostApi.h"

enum { Upload, Unused, First, Second, Third, Download };
enum { Arena = TENON_FIRST_FREE_BUFFER };

static const TenonHostApi *host;

int32_t tenon_init(const TenonHostApi *api) {
  host = api;
  return 0;
}

static int32_t enqueue(TenonCall *call, int64_t kernel, int64_t count) {
  int64_t to = 4 * count * (kernel - Unused), args[14];
  for (int i = 0; i < 6; ++i)
    args[i] = 1;
  args[6] = Arena, args[7] = to - 4 * count;
  args[8] = Arena, args[9] = to;
  args[10] = TENON_NO_BUFFER, args[11] = count;
  args[12] = TENON_WEIGHTS_BUFFER, args[13] = 64;
  return host->enqueue(call, kernel, args, kernel == Second ? 14 : 12);
}

int32_t tenon_main(TenonCall *call, const void *weights,
                   const void *const *inputs, const int64_t *extents) {
  int64_t count = extents[0], bytes = 4 * count;
  void *y = host->output(call, 0, extents);
  return !(y && host->reserve(call, Arena, 4 * bytes) &&
           host->upload(call, Upload, Arena, 0, inputs[0], bytes) &&
           host->record(call, Upload) && host->wait(call, 1, Upload) &&
           enqueue(call, First, count) && host->record(call, First) &&
           host->wait(call, 0, First) && enqueue(call, Second, count) &&
           enqueue(call, Third, count) &&
           host->download(call, Download, Arena, 3 * bytes, y, bytes));
}
