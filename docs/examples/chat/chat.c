// A chat over token ids: chat MODEL.tenon STOP_TOKEN
//
// Each line of the input is the ids of a turn. The answer's ids follow on a
// line of the output. The session keeps the conversation as its KV cache.

#include <tenon/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

enum { MOST_TOKENS = 8192, LONGEST_ANSWER = 256 };

static int64_t tokens[MOST_TOKENS], ones[MOST_TOKENS];
/// The tokens so far, and how many of them the cache has.
static int64_t count, cached;

static void check(TenonStatus status) {
  if (status == TENON_OK)
    return;
  fprintf(stderr, "error: %s\n", tenon_last_error());
  exit(1);
}

static void append(int64_t token) {
  if (count == MOST_TOKENS) {
    fprintf(stderr, "error: the conversation is too long\n");
    exit(1);
  }
  ones[count] = 1;
  tokens[count++] = token;
}

/// Runs the tokens that are not yet cached, and gives the likeliest next one.
static int64_t predict(TenonSession *session) {
  int64_t fresh[] = {1, count - cached}, all[] = {1, count};
  TenonTensor inputs[] = {{TENON_INT64, 2, fresh, tokens + cached},
                          {TENON_INT64, 2, all, ones}};
  check(tenon_session_run(session, inputs, 2));
  cached = count;
  const TenonTensor *logits = tenon_session_output(session, 0);
  const float *scores = logits->data;
  int64_t best = 0;
  for (int64_t token = 1; token < logits->shape[2]; ++token)
    if (scores[token] > scores[best])
      best = token;
  return best;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: chat MODEL.tenon STOP_TOKEN\n");
    return 2;
  }
  TenonModel *model = NULL;
  TenonSession *session = NULL;
  check(tenon_model_load_file(argv[1], NULL, &model));
  check(tenon_session_create(model, NULL, &session));
  int64_t stop = strtoll(argv[2], NULL, 10);

  static char line[8 * MOST_TOKENS];
  while (fgets(line, sizeof line, stdin)) {
    for (char *next = line, *end = NULL;; next = end) {
      int64_t token = strtoll(next, &end, 10);
      if (end == next)
        break;
      append(token);
    }
    for (int i = 0; i < LONGEST_ANSWER && count > cached; ++i) {
      append(predict(session));
      if (tokens[count - 1] == stop)
        break;
      printf("%lld ", (long long)tokens[count - 1]);
      fflush(stdout);
    }
    printf("\n");
  }
  tenon_session_free(session);
  tenon_model_free(model);
  return 0;
}
