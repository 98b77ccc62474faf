// Uses a model as servers do: process SCENARIO MODEL [OTHER]. It serves the
// runtime, or with LIBRARY defined, the standalone library libnet.
//
// Each model takes one list of floats, and gives one.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LIBRARY
#include "libnet.h"
#define API(NAME) net_##NAME
typedef net_session Session;
#else
#include <tenon/Runtime.h>
#define API(NAME) tenon_##NAME
typedef TenonSession Session;
#endif

#define NEED(X)                                                                \
  do {                                                                         \
    if (!(X)) {                                                                \
      fprintf(stderr, "%d: %s: %s\n", __LINE__, #X, API(last_error)());        \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

enum { LENGTH = 1 << 18 };
static float x[LENGTH];
static const int64_t shape[] = {LENGTH};
static const TenonTensor input = {TENON_FLOAT32, 1, shape, x};

static Session *start(const char *path) {
  Session *session = NULL;
#ifdef LIBRARY
  (void)path;
  NEED(!net_session_create(&(net_options){sizeof(net_options), 2}, &session));
#else
  TenonModel *model = NULL;
  NEED(!tenon_model_load_file(path, NULL, &model));
  TenonSessionOptions options = {sizeof options, 2};
  NEED(!tenon_session_create(model, &options, &session));
  tenon_model_free(model);
#endif
  return session;
}

/// The last output, when every input is `value`.
static float run(Session *session, float value) {
  for (size_t i = 0; i < LENGTH; ++i)
    x[i] = value;
  NEED(!API(session_run)(session, &input, 1));
  const TenonTensor *y = API(session_output)(session, 0);
  return ((const float *)y->data)[y->shape[0] - 1];
}

static int countEntries(const char *path) {
  DIR *folder = opendir(path);
  int count = 0;
  while (readdir(folder))
    ++count;
  closedir(folder);
  return count;
}

static atomic_int polls, isStopped;

static int poll(void *flag) {
  ++polls;
  return *(atomic_int *)flag;
}

static void *stopLater(void *flag) {
  while (polls < 1000)
    sched_yield();
  *(atomic_int *)flag = 1;
  return NULL;
}

/// The model loops for ever on zeros, and not at all on other numbers.
static void cancelLoop(Session *session) {
  pthread_t thread;
  NEED(!pthread_create(&thread, NULL, stopLater, &isStopped));
  NEED(API(session_run_cancellable)(session, &input, 1, poll, &isStopped) ==
       TENON_CANCELLED);
  pthread_join(thread, NULL);
  NEED(!API(session_output)(session, 0));
  printf("%s, %g\n", API(last_error)(), run(session, 3));
}

static int countDown(void *left) { return --*(int *)left < 0; }

/// Cancels at each poll in turn, and prints their number and the result.
static void cancelEverywhere(Session *session) {
  float whole = run(session, 1);
  int count = 0;
  for (TenonStatus status = TENON_CANCELLED; status != TENON_OK; ++count) {
    int left = count;
    status = API(session_run_cancellable)(session, &input, 1, countDown, &left);
    NEED(status == (left < 0 ? TENON_CANCELLED : TENON_OK) && left >= -1);
  }
  const TenonTensor *y = API(session_output)(session, 0);
  for (int64_t i = 0; i < y->shape[0]; ++i)
    NEED(((const float *)y->data)[i] == whole);
  printf("%d %g\n", count - 1, whole);
}

static void forkWithSession(Session *session) {
  run(session, 1);
  for (int runs = 0; runs < 2; ++runs) {
    pid_t child = fork();
    if (child == 0) {
      if (runs)
        printf("%g\n", run(session, 3));
      API(session_free)(session);
      exit(0);
    }
    int status = 0;
    NEED(waitpid(child, &status, 0) == child && status == 0);
  }
}

static void reuseDescriptors(const char *path, const char *other) {
  int before = countEntries("/proc/self/fd");
  Session *first = start(path);
  NEED(countEntries("/proc/self/fd") == before);
  for (int number = 3; number < 64; ++number)
    close(number);
  Session *second = start(other);
  printf("%g %g\n", run(first, 3), run(second, 3));
  for (int number = 3; number < 64; ++number)
    NEED(dup2(STDIN_FILENO, number) == number);
  API(session_free)(first);
  API(session_free)(second);
  for (int number = 3; number < 64; ++number)
    NEED(fcntl(number, F_GETFD) >= 0);
}

/// Makes memfd_create fail in this process, by whether it has MFD_NOEXEC_SEAL.
static void filterMemoryFiles(int errorWith, int errorWithout) {
#define ANSWER(ERROR)                                                          \
  ((ERROR) ? SECCOMP_RET_ERRNO | (ERROR) : SECCOMP_RET_ALLOW)
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
               offsetof(struct seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 0x08, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, ANSWER(errorWith)),
      BPF_STMT(BPF_RET | BPF_K, ANSWER(errorWithout))};
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  NEED(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  NEED(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

int main(int argc, char **argv) {
  NEED(argc > 2);
  const char *scenario = argv[1];
  if (!strcmp(scenario, "loop")) {
    cancelLoop(start(argv[2]));
  } else if (!strcmp(scenario, "everywhere")) {
    cancelEverywhere(start(argv[2]));
  } else if (!strcmp(scenario, "fork")) {
    forkWithSession(start(argv[2]));
  } else if (!strcmp(scenario, "descriptors")) {
    reuseDescriptors(argv[2], argv[3]);
  } else if (!strcmp(scenario, "run")) {
    printf("%g\n", run(start(argv[2]), 3));
  } else {
    // These run a command as under vm.memfd_noexec=2, or under Linux 6.2.
    int isOld = !strcmp(scenario, "old-kernel");
    filterMemoryFiles(isOld ? EINVAL : 0, isOld ? 0 : EACCES);
    return execv(argv[2], argv + 2);
  }
  return 0;
}
