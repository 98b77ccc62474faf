// The compiler's command line.

#include "tenon/CommandLine/Flags.h"
#include "tenon/Driver/Driver.h"

int main(int argc, char **argv) {
  return tenon::cli::runMain("tenon", argc, argv, tenon::runDriver);
}
