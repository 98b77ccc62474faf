// Ranks a file's executables, and reads the caller's list of devices.

#include "Candidates.h"

#include <algorithm>
#include <charconv>

using namespace tenon;
using namespace tenon::runtime;

/// Higher is better: CUDA, then any other device, then the CPU. Each level of
/// an instruction set includes the one below it, so the executable that needs
/// the most is the most specialised.
static std::pair<int, size_t> rank(const schema::Executable *executable) {
  const schema::Device *device = executable->device();
  return {!device                                   ? 0
          : device->kind()->string_view() == "cuda" ? 2
                                                    : 1,
          executable->features()->size()};
}

/// An accelerator's target whose kernels are all on the CPU is of both kinds.
static bool isFor(const schema::Executable &executable, std::string_view kind) {
  return kind == "cpu" ? !executable.device()
                       : executable.target()->string_view().starts_with(kind);
}

/// Splits "cuda:1" into "cuda" and 1.
static Outcome parseDevice(std::string_view &name,
                           std::optional<int64_t> &index) {
  std::string_view kind = name.substr(0, name.find(':'));
  bool isValid = kind == "cuda" || kind == "opencl";
  if (kind == name) {
    isValid |= kind == "cpu" || kind == "auto";
  } else {
    const char *end = name.data() + name.size();
    uint16_t number = 0;
    auto [stop, error] =
        std::from_chars(name.data() + kind.size() + 1, end, number);
    isValid &= error == std::errc() && stop == end;
    index = number;
  }
  if (!isValid)
    return {TENON_INVALID_ARGUMENT, "'", name,
            "' is not a device; expected cpu, cuda, cuda:N, opencl, opencl:N "
            "or auto"};
  name = kind;
  return {};
}

Outcome runtime::listCandidates(const schema::Model &model, const char *devices,
                                std::vector<Candidate> &candidates) {
  std::vector<const schema::Executable *> ranked;
  std::string targets;
  for (const schema::Executable *executable : *model.executables()) {
    ranked.insert(std::ranges::upper_bound(ranked, rank(executable),
                                           std::greater(), rank),
                  executable);
    targets += joinText(targets.empty() ? "" : ", ",
                        executable->target()->string_view());
  }

  std::string_view list = devices && *devices ? devices : "auto";
  for (size_t begin = 0; begin <= list.size();) {
    std::string_view name = list.substr(begin, list.find(',', begin) - begin);
    begin += name.size() + 1;
    std::optional<int64_t> index;
    TENON_TRY(parseDevice(name, index));
    for (const schema::Executable *executable : ranked)
      if (name == "auto" ? !std::ranges::count(candidates, executable,
                                               &Candidate::executable)
                         : isFor(*executable, name))
        candidates.push_back({executable, name != "auto", index});
  }
  if (candidates.empty() && !ranked.empty())
    return {TENON_UNSUPPORTED, "the file has no code for the device '", list,
            "'; its targets are ", targets};
  return {};
}
