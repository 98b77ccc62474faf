// What code generation knows about each instruction set.

#ifndef TENON_TARGET_CPU_TARGET_H
#define TENON_TARGET_CPU_TARGET_H

#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"
#include "llvm/ADT/StringRef.h"

namespace tenon::cpu {

struct Target {
  /// The name for `--target`. On x86 it is LLVM's name for the CPU, and then
  /// perhaps "-vnni".
  StringRef name;
  /// The extensions that a machine needs, separated by spaces.
  StringRef features;
  /// The floats in one vector register, and the number of such registers.
  int64_t lanes, registers;
  /// The level 2 cache of one core, on the smaller of the common machines. It
  /// is not measured, so that the same options always give the same bytes.
  int64_t cacheBytes;
  /// As in LLVM's triples.
  StringRef architecture = "x86_64";

  bool has(StringRef feature) const;
};

/// Finds a target by name; "host" is the best one that this machine runs.
Result<const Target *> findTarget(StringRef name);

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_TARGET_H
