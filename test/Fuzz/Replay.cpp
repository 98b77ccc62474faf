// Gives files to a fuzz target, with no fuzzer and no sanitizer.
//
//   tenon-replay-NAME FILE...

#include "Fuzz.h"
#include "tenon/Support/Files.h"

#include <cstdio>
#include <span>

using namespace tenon;

int main(int argc, char **argv) {
  for (const char *path : std::span(argv, argc).subspan(1)) {
    // The name comes first, so that a crash shows it.
    std::printf("%s: ", path);
    std::fflush(stdout);
    Result<MappedBytes> file = MappedBytes::open(path);
    fuzz::require(static_cast<bool>(file), "a file that can be read");
    std::puts(fuzz::tryInput(file->view()) ? "accepted" : "refused");
  }
}
