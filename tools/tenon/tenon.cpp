// The compiler's command line.

#include "tenon/Commands/Main.h"
#include "tenon/Runner/Main.h"

int main(int argc, char **argv) {
  return tenon::cli::runMain("tenon", argc, argv, tenon::runDriver);
}
