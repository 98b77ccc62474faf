// The files that the compiler carries, so that it works wherever it is copied.

#include "Embedded.h"

#define TENON_EMBED(NAME, FILE)                                                \
  asm(".pushsection .rodata\n.balign 16\n" #NAME "Begin:\n.incbin \"" FILE     \
      "\"\n" #NAME "End:\n.popsection");                                       \
  extern "C" __attribute__((visibility("hidden"))) const char NAME##Begin[],   \
      NAME##End[];                                                             \
  std::string_view tenon::standalone::NAME() {                                 \
    return {NAME##Begin, NAME##End};                                           \
  }

TENON_EMBED(getX86Host, "host-x86_64.o")
TENON_EMBED(getArmHost, "host-aarch64.o")
TENON_EMBED(getHeaderTemplate, "Header.h.in")
TENON_EMBED(getRuntimeHeader, "tenon/Runtime.h")
