// The table of targets.

#include "tenon/Target/CPU/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

using namespace tenon;
using namespace tenon::cpu;

#define V3_FEATURES                                                            \
  "sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2 lzcnt movbe"
#define V4_FEATURES V3_FEATURES " avx512f avx512vl avx512bw avx512dq avx512cd"

/// Best first.
static constexpr Target targets[] = {
    {"x86-64-v4-vnni", V4_FEATURES " avx512vnni", 16, 32, 1 << 20},
    {"x86-64-v4", V4_FEATURES, 16, 32, 1 << 20},
    {"x86-64-v3", V3_FEATURES, 8, 16, 512 << 10},
    {"x86-64", "", 4, 16, 256 << 10},
    {.name = "aarch64",
     .features = "neon",
     .lanes = 4,
     .registers = 32,
     .cacheBytes = 512 << 10,
     .architecture = "aarch64"},
};

bool Target::has(StringRef feature) const {
  return llvm::is_contained(llvm::split(features, ' '), feature);
}

static bool runsHere(const Target &target) {
  static const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  return StringRef(llvm::sys::getProcessTriple())
             .starts_with(target.architecture) &&
         llvm::all_of(llvm::split(target.features, ' '), [](StringRef feature) {
           return feature.empty() || host.lookup(feature);
         });
}

Result<const Target *> cpu::findTarget(StringRef name) {
  std::string names = "host";
  for (const Target &target : targets) {
    if (name == "host" ? runsHere(target) : name == target.name)
      return &target;
    names += ", " + target.name.str();
  }
  if (name == "host")
    return Failure("code cannot be generated for this machine, which is "
                   "neither x86-64 nor AArch64; the other targets are ",
                   StringRef(names).split(' ').second);
  return Failure("the target '", name, "' is not supported; the targets are ",
                 names);
}
