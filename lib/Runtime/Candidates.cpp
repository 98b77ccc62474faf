// Ranks a file's executables, and reads the caller's list of devices.

#include "Candidates.h"

#include "tenon/Runtime/Core/Processor.h"

#include <algorithm>
#include <charconv>

using namespace tenon;
using namespace tenon::runtime;

/// Higher is better: by the device, then by whether the code is for this
/// architecture, and then by its features.
static std::tuple<int, bool, uint64_t>
rank(const schema::Executable &executable, const DriverTable &drivers) {
  const schema::Device *device = executable.device();
  uint64_t features = 0;
  for (const flatbuffers::String *feature : *executable.features())
    features |= core::rankFeature(feature->c_str());
  return {device ? drivers.getRank(device->kind()->string_view()) : 0,
          executable.architecture()->string_view() == core::hostArchitecture(),
          features};
}

/// An accelerator's target whose kernels are all on the CPU is of both kinds.
static bool isFor(const schema::Executable &executable, std::string_view kind) {
  if (const schema::Device *device = executable.device())
    return device->kind()->string_view() == kind;
  std::string_view target = executable.target()->string_view();
  return kind == "cpu" || target.substr(0, target.find('+')) == kind;
}

/// The kinds of device that have a driver here, or code in the file.
static std::vector<std::string_view> listKinds(const schema::Model &model,
                                               const DriverTable &drivers) {
  std::vector<std::string_view> kinds;
  for (const Driver &driver : drivers.getAll())
    kinds.push_back(driver.name);
  for (const schema::Executable *executable : *model.executables())
    if (const schema::Device *device = executable->device();
        device && !std::ranges::count(kinds, device->kind()->string_view()))
      kinds.push_back(device->kind()->string_view());
  return kinds;
}

/// Splits "npu:1" into "npu" and 1.
static Outcome parseDevice(std::span<const std::string_view> kinds,
                           std::string_view &name,
                           std::optional<int64_t> &index) {
  if (name == "cpu" || name == "auto" || std::ranges::count(kinds, name))
    return {};
  if (size_t colon = name.rfind(':');
      colon != name.npos && std::ranges::count(kinds, name.substr(0, colon))) {
    const char *end = name.data() + name.size();
    uint16_t number = 0;
    auto [stop, error] = std::from_chars(name.data() + colon + 1, end, number);
    if (error == std::errc() && stop == end) {
      name = name.substr(0, colon);
      index = number;
      return {};
    }
  }
  std::string choices;
  for (std::string_view kind : kinds)
    choices += joinText(kind, ", ", kind, ":N, ");
  return {TENON_INVALID_ARGUMENT,
          "'",
          name,
          "' is not a device; expected cpu, ",
          choices,
          "auto, or a device whose plugin is loaded"};
}

Outcome runtime::listCandidates(const schema::Model &model,
                                const DriverTable &drivers, const char *devices,
                                std::vector<Candidate> &candidates) {
  std::vector<const schema::Executable *> ranked;
  std::string targets;
  auto getRank = [&](const schema::Executable *executable) {
    return rank(*executable, drivers);
  };
  for (const schema::Executable *executable : *model.executables()) {
    ranked.insert(std::ranges::upper_bound(ranked, getRank(executable),
                                           std::greater(), getRank),
                  executable);
    targets += joinText(targets.empty() ? "" : ", ",
                        executable->target()->string_view());
  }

  std::vector<std::string_view> kinds = listKinds(model, drivers);
  std::string_view list = devices && *devices ? devices : "auto";
  for (size_t begin = 0; begin <= list.size();) {
    std::string_view name = list.substr(begin, list.find(',', begin) - begin);
    begin += name.size() + 1;
    std::optional<int64_t> index;
    TENON_TRY(parseDevice(kinds, name, index));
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
