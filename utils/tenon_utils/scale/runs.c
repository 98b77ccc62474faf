// Runs the model of runs.py many times through the C interface. Prints the
// number of distinct shapes, and the resident and mapped bytes that it gained.

#include <stdio.h>
#include <stdlib.h>
#include <tenon/Runtime.h>
#include <unistd.h>

enum { Side = 100, Warmups = 3000 };

static float pool[2 * Side * Side];
static char seen[Side + 1][Side + 1];

static void require(int holds, const char *problem) {
  if (holds)
    return;
  fprintf(stderr, "error: %s\n", problem);
  exit(1);
}

static void readMemory(long *resident, long *mapped) {
  FILE *file = fopen("/proc/self/statm", "r");
  require(file && fscanf(file, "%ld %ld", mapped, resident) == 2,
          "cannot read the process's size");
  fclose(file);
}

static void run(TenonSession *session, const float *x, int64_t n, int64_t m,
                int64_t row) {
  int64_t shape[] = {n, m}, positives = 0;
  TenonTensor inputs[] = {{TENON_FLOAT32, 2, shape, x},
                          {TENON_INT64, 0, NULL, &row}};
  seen[n][m] = 1;
  require(tenon_session_run(session, inputs, 2) ==
              (row < n ? TENON_OK : TENON_RUN_FAILED),
          "a run has the wrong status");
  if (row >= n)
    return;
  for (int64_t i = 0; i < n * m; ++i)
    positives += x[i] > 0;
  const float *picked = tenon_session_output(session, 0)->data;
  require(picked[0] == x[row * m] * x[row * m] &&
              tenon_session_output(session, 1)->shape[0] == positives &&
              tenon_session_output(session, 2)->shape[0] == row,
          "a run has a wrong result");
}

int main(int argc, char **argv) {
  TenonModel *model = NULL;
  TenonSession *session = NULL;
  TenonSessionOptions options = {.size = sizeof options, .threads = 2};
  require(argc == 3, "it takes a compiled model and a number of runs");
  if (tenon_model_load_file(argv[1], NULL, &model) ||
      tenon_session_create(model, &options, &session))
    require(0, tenon_last_error());

  for (int i = 0; i < 2 * Side * Side; ++i)
    pool[i] = 1;
  run(session, pool, Side, Side, 7);
  for (int i = 0; i < 2 * Side * Side; ++i)
    pool[i] = (float)(rand() % 18 - 9);

  long runs = strtol(argv[2], NULL, 10), shapes = 0;
  long resident[2] = {0}, mapped[2] = {0};
  for (long i = -Warmups; i < runs; ++i) {
    // The first reading itself takes memory.
    if (i == -1 || i == 0)
      readMemory(&resident[0], &mapped[0]);
    run(session, pool + rand() % (Side * Side), 1 + rand() % Side,
        1 + rand() % Side, rand() % 8);
  }
  readMemory(&resident[1], &mapped[1]);
  for (int n = 1; n <= Side; ++n)
    for (int m = 1; m <= Side; ++m)
      shapes += seen[n][m];
  long page = sysconf(_SC_PAGESIZE);
  printf("%ld %ld %ld\n", shapes, (resident[1] - resident[0]) * page,
         (mapped[1] - mapped[0]) * page);
  tenon_session_free(session);
  tenon_model_free(model);
  return 0;
}
