// Joins a fuzz target to libFuzzer and the sanitizers.

#include "Fuzz.h"
#include "tenon/Support/Files.h"

#include <csignal>
#include <sanitizer/asan_interface.h>
#include <sanitizer/ubsan_interface.h>
#include <sys/time.h>
#include <unistd.h>

using namespace tenon;

/// libFuzzer's own limit is on the clock, which a busy machine would trip.
static constexpr time_t maxProcessorSeconds = 20;

static void reportSlowInput(int) {
  writeToDescriptor(STDERR_FILENO, "error: the input takes too long\n");
  std::abort();
}

/// AddressSanitizer would allow reads from a mapped file's end to that of its
/// page. The shadow is written directly, as some targets turn poisoning off.
static void guardEnd(const std::string &, std::string_view bytes) {
  constexpr uint8_t poisoned = 0xF7;
  size_t scale = 0, offset = 0;
  __asan_get_shadow_mapping(&scale, &offset);
  uintptr_t granule = uintptr_t{1} << scale;
  for (auto at = reinterpret_cast<uintptr_t>(bytes.data() + bytes.size());
       at % ::getpagesize() != 0; at += granule - at % granule)
    *reinterpret_cast<volatile uint8_t *>((at >> scale) + offset) =
        at % granule ? at % granule : poisoned;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

const char *__asan_default_options() {
  return "handle_abort=1:" TENON_ASAN_OPTIONS;
}

const char *__ubsan_default_options() { return "print_stacktrace=1"; }

int LLVMFuzzerInitialize(int *, char ***) {
  std::signal(SIGVTALRM, reportSlowInput);
  MappedBytes::onOpen = guardEnd;
  return 0;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  itimerval limit{.it_value = {.tv_sec = maxProcessorSeconds}}, none{};
  ::setitimer(ITIMER_VIRTUAL, &limit, nullptr);
  fuzz::tryInput({data, size});
  ::setitimer(ITIMER_VIRTUAL, &none, nullptr);
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
