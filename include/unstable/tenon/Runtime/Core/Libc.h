// What the core and a library's host take from the C library, as glibc and musl
// have it on x86-64 and AArch64. They include no system header, so that the
// compiler can carry them for both; a file that does must not include this one.
//
// A shared library names no symbol versions, so each function here must have
// kept its first form.

#ifndef TENON_RUNTIME_CORE_LIBC_H
#define TENON_RUNTIME_CORE_LIBC_H

#include <stddef.h>
#include <stdint.h>

namespace tenon::core {

struct SignalSet {
  uint64_t words[16];
};
struct ThreadAttributes {
  uint64_t words[8];
};
/// Room for 8192 CPUs, the most that Linux can be built for.
struct CpuSet {
  uint64_t words[128];
};
struct Time {
  int64_t seconds, nanoseconds;
};

#ifdef __x86_64__
inline constexpr long futexCall = 202, setAffinityCall = 203,
                      getAffinityCall = 204;
#else
inline constexpr long futexCall = 98, setAffinityCall = 122,
                      getAffinityCall = 123;
#endif
inline constexpr int realTimeClock = 0, monotonicClock = 1;

// NOLINTBEGIN(readability-identifier-naming): the C library's names.
extern "C" {
void *malloc(size_t bytes);
void free(void *memory);
int snprintf(char *text, size_t size, const char *format, ...);
int open(const char *path, int flags, ...);
long read(int descriptor, void *bytes, size_t count);
int close(int descriptor);
long syscall(long number, ...);
unsigned long getauxval(unsigned long type);
int getpid();
int clock_gettime(int clock, Time *time);
int sched_getcpu();
int sched_yield();
int sigfillset(SignalSet *set);
int sigdelset(SignalSet *set, int signal);
int pthread_sigmask(int how, const SignalSet *set, SignalSet *previous);
int pthread_once(int *once, void (*function)());
int pthread_attr_init(ThreadAttributes *attributes);
int pthread_attr_setstacksize(ThreadAttributes *attributes, size_t bytes);
int pthread_attr_destroy(ThreadAttributes *attributes);
int pthread_create(unsigned long *thread, const ThreadAttributes *attributes,
                   void *(*function)(void *), void *argument);
int pthread_join(unsigned long thread, void **result);
}
// NOLINTEND(readability-identifier-naming)

inline int64_t readNanoseconds(int clock) {
  Time time{};
  clock_gettime(clock, &time);
  return time.seconds * 1'000'000'000 + time.nanoseconds;
}

/// The CPUs that the calling thread may run on.
inline bool getAffinity(CpuSet &set) {
  set = {};
  return syscall(getAffinityCall, 0L, sizeof set, &set) > 0;
}

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_LIBC_H
