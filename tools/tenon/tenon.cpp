// The compiler's command line.

#include "tenon/Commands/Main.h"
#include "tenon/Support/Flags.h"

int main(int argc, char **argv) {
  return tenon::cli::runMain("tenon", argc, argv, tenon::runDriver);
}
