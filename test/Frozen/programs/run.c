// A program for the first release of the runtime. It runs a model of static
// shapes from the floats of its standard input to those of its standard output.

#include <stdio.h>
#include <tenon/Runtime.h>

int main(int argc, char **argv) {
  static float x[4096];
  TenonLoadOptions loading = {sizeof loading};
  TenonSessionOptions running = {sizeof running, 2};
  TenonModel *model = 0;
  TenonSession *session = 0;
  if (argc != 2 || !fread(x, sizeof *x, 4096, stdin))
    return 2;
  if (tenon_model_load_file(argv[1], &loading, &model) ||
      tenon_session_create(model, &running, &session))
    return fputs(tenon_last_error(), stderr), 1;
  const TenonTensorInfo *info = tenon_model_input(model, 0);
  TenonTensor input = {info->dtype, info->rank, info->shape, x};
  if (tenon_session_run(session, &input, 1))
    return fputs(tenon_last_error(), stderr), 1;
  const TenonTensor *y = tenon_session_output(session, 0);
  size_t count = 1;
  for (int32_t axis = 0; axis < y->rank; ++axis)
    count *= (size_t)y->shape[axis];
  fwrite(y->data, sizeof(float), count, stdout);
  tenon_session_free(session);
  tenon_model_free(model);
  return 0;
}
