// Prints those of its arguments that are features of this processor, the most
// valuable first.

#include "tenon/Runtime/Core/Processor.h"

#include <cstdio>

using namespace tenon::core;

int main(int argc, char **argv) {
  std::printf("has:");
  for (uint64_t rank = uint64_t{1} << 63; rank; rank >>= 1)
    for (int i = 1; i < argc; ++i)
      if (rankFeature(argv[i]) == rank && hostHasFeature(argv[i]))
        std::printf(" %s", argv[i]);
  std::printf("\n");
}
