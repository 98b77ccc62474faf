// The table of targets.

#include "tenon/Target/CPU/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

using namespace tenon;
using namespace tenon::cpu;

#define V3_FEATURES                                                            \
  "sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2 lzcnt movbe"
#define V4_FEATURES V3_FEATURES " avx512f avx512vl avx512bw avx512dq avx512cd"

/// Best first: `host` is the first whose features a machine has, whether or not
/// it has those of the rows below.
// clang-format off
static constexpr Target targets[] = {
    // Name, architecture, processor, features, tuning, lanes, registers, L2, and
    // for one family of cores, its marks and whether it has idle adders.
    // Without fast-dpwssd, LLVM splits each vpdpwssd into two instructions.
    {"x86-64-zen5", "x86_64", "x86-64-v4", V4_FEATURES " avx512vnni", "fast-dpwssd", 16, 32, 1 << 20, "sse4a avx512vp2intersect", true},
    {"x86-64-v4-vnni", "x86_64", "x86-64-v4", V4_FEATURES " avx512vnni", "fast-dpwssd", 16, 32, 1 << 20},
    // Only a model in bfloat16 gains from this, so `host` does not ask it of every file.
    {"x86-64-v4-bf16", "x86_64", "x86-64-v4", V4_FEATURES " avx512vnni avx512bf16", "fast-dpwssd", 16, 32, 1 << 20},
    {"x86-64-v4", "x86_64", "x86-64-v4", V4_FEATURES, "", 16, 32, 1 << 20},
    {"x86-64-v3-vnni", "x86_64", "x86-64-v3", V3_FEATURES " avxvnni", "fast-dpwssd", 8, 16, 1 << 20},
    {"x86-64-zen3", "x86_64", "x86-64-v3", V3_FEATURES, "", 8, 16, 512 << 10, "sse4a vaes", true},
    {"x86-64-v3", "x86_64", "x86-64-v3", V3_FEATURES, "", 8, 16, 512 << 10},
    {"x86-64", "x86_64", "x86-64", "", "", 4, 16, 256 << 10},
    {"aarch64-i8mm", "aarch64", "generic", "neon dotprod i8mm bf16", "", 4, 32, 512 << 10},
    {"aarch64-dotprod", "aarch64", "generic", "neon dotprod", "", 4, 32, 512 << 10},
    {"aarch64", "aarch64", "generic", "neon", "", 4, 32, 512 << 10},
};
// clang-format on

static bool allOf(StringRef features, function_ref<bool(StringRef)> test) {
  return features.empty() || llvm::all_of(llvm::split(features, ' '), test);
}

bool Target::has(StringRef wanted) const {
  return allOf(wanted, [&](StringRef feature) {
    return llvm::is_contained(llvm::split(features, ' '), feature);
  });
}

static bool runsHere(const Target &target) {
  static const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  auto isPresent = [](StringRef feature) { return host.lookup(feature); };
  return StringRef(llvm::sys::getProcessTriple())
             .starts_with(target.architecture) &&
         allOf(target.features, isPresent) && allOf(target.marks, isPresent);
}

StringRef cpu::findHostWith(StringRef feature) {
  for (const Target &target : targets)
    if (target.has(feature) && runsHere(target))
      return target.name;
  return "host";
}

std::string cpu::listTargets() {
  return llvm::join(
      llvm::map_range(targets, [](const Target &row) { return row.name; }),
      ", ");
}

Result<const Target *> cpu::findTarget(StringRef name) {
  for (const Target &target : targets)
    if (name == "host" ? runsHere(target) : name == target.name)
      return &target;
  if (name == "host")
    return Failure("code cannot be generated for this machine, which is "
                   "neither x86-64 nor AArch64; the other targets are ",
                   listTargets());
  return Failure("the target '", name,
                 "' is not supported; the targets are host, ", listTargets());
}
