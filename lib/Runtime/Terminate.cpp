// Takes the place of libstdc++'s handler in the shared runtime, whose own copy
// of that library would otherwise bring in a demangler of 50 KB.

#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
namespace __gnu_cxx {
void __verbose_terminate_handler() {
  std::fputs("Tenon's runtime: an exception was not caught\n", stderr);
  std::abort();
}
} // namespace __gnu_cxx
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
