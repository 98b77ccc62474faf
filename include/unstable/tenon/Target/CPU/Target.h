// What code generation knows about each instruction set.

#ifndef TENON_TARGET_CPU_TARGET_H
#define TENON_TARGET_CPU_TARGET_H

#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"
#include "llvm/ADT/StringRef.h"

namespace tenon::cpu {

struct Target {
  /// The name for `--target`.
  StringRef name;
  /// As in LLVM's triples, and as its `-mcpu` takes it.
  StringRef architecture, processor;
  /// The extensions that code may use and a machine needs, by LLVM's names and
  /// separated by spaces. They include those of `processor` that code uses.
  StringRef features;
  /// More of LLVM's features, which steer its choices and need no hardware.
  StringRef tuning;
  /// The floats in one vector register, and the number of such registers.
  int64_t lanes, registers;
  /// The L2 cache of one core, on the smaller of the common machines. It is not
  /// measured, so that the same options always give the same bytes.
  int64_t cacheBytes;
  /// Features that code does not use, by which `host` knows the processors that
  /// the target is tuned for.
  StringRef marks;
  /// Whether vector additions leave the FMA units free.
  bool hasIdleAdders = false;

  /// Whether it has all of `wanted`, which are separated by spaces.
  bool has(StringRef wanted) const;
};

/// The names of all targets, best first, with commas between them.
std::string listTargets();

/// The best target that this machine runs and that has `feature`, or else
/// "host".
StringRef findHostWith(StringRef feature);

/// Finds a target by name; "host" is the best one that this machine runs.
Result<const Target *> findTarget(StringRef name);

} // namespace tenon::cpu

#endif // TENON_TARGET_CPU_TARGET_H
