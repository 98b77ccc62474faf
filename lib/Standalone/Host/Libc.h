// What the host takes from the C library, as glibc and musl have it on x86-64
// and AArch64. A shared library names no symbol versions, so each function here
// must have kept its first form.

#ifndef TENON_LIB_STANDALONE_HOST_LIBC_H
#define TENON_LIB_STANDALONE_HOST_LIBC_H

#include <stddef.h>
#include <stdint.h>

namespace tenon::standalone {

using Thread = unsigned long;
struct SignalSet {
  uint64_t words[16];
};

#ifdef __x86_64__
inline constexpr long futexCall = 202, getAffinityCall = 204,
                      getClockCall = 228;
#else
inline constexpr long futexCall = 98, getAffinityCall = 123, getClockCall = 113;
#endif

// NOLINTBEGIN(readability-identifier-naming): the C library's names.
extern "C" {
void *malloc(size_t bytes);
void free(void *memory);
int snprintf(char *text, size_t size, const char *format, ...);
long syscall(long number, ...);
int getpid();
int sigfillset(SignalSet *set);
int sigdelset(SignalSet *set, int signal);
int pthread_sigmask(int how, const SignalSet *set, SignalSet *previous);
int pthread_once(int *once, void (*function)());
int pthread_create(Thread *thread, const void *attributes,
                   void *(*function)(void *), void *argument);
int pthread_join(Thread thread, void **result);
}
// NOLINTEND(readability-identifier-naming)

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_LIBC_H
