// Runs libnet on three inputs, with three threads and no more memory than its
// header asks for.

#include "libnet.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  size_t bytes = NET_MEMORY_BYTES(3);
  char *memory = memset(malloc(1 + bytes), 0xFF, 1 + bytes);
  net_options options = {sizeof options, 3, memory + 1, bytes};
  net_session *session = NULL;
  TenonStatus status = net_session_create(&options, &session);
  if (status)
    printf("no session, %d: %s\n", status, net_last_error());
  const float runs[3][3] = {{1, -2, 3}, {1, 100, 3}, {1, -2, 3}};
  const int64_t shape = 3;
  for (int run = 0; session && run < 3; ++run) {
    TenonTensor x = {TENON_FLOAT32, 1, &shape, runs[run]};
    status = net_session_run(session, &x, 1);
    if (status) {
      printf("no result, %d: %s\n", status, net_last_error());
      continue;
    }
    const float *y = net_session_output(session, 0)->data;
    printf("%g %g %g\n", y[0], y[1], y[2]);
  }
  net_session_free(session);
  free(memory);
  return 0;
}
