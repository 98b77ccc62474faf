// Reads the limit that control groups put on this process's CPU time.

#include "Host.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fcntl.h>
#include <unistd.h>
#include <vector>

using namespace tenon;

namespace {

/// Empty if it cannot be read.
std::string readText(const std::string &path) {
  std::string text;
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return text;
  char block[4096];
  for (ssize_t count = 0; (count = read(descriptor, block, sizeof block)) > 0;)
    text.append(block, count);
  close(descriptor);
  return text;
}

/// Removes what comes before the next `separator` from `text`, and returns it.
std::string_view takeField(std::string_view &text, char separator) {
  std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

bool namesCpu(std::string_view list) {
  while (!list.empty())
    if (takeField(list, ',') == "cpu")
      return true;
  return false;
}

/// 0 for "max" and "-1", which stand for no limit.
size_t readNumber(std::string_view text) {
  size_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

size_t readQuota(const std::string &folder, bool unified) {
  std::string text =
      readText(folder + (unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
  std::string_view rest = text;
  size_t quota = readNumber(takeField(rest, ' '));
  if (!quota)
    return SIZE_MAX;
  size_t period =
      readNumber(unified ? rest : readText(folder + "/cpu.cfs_period_us"));
  return period ? (quota - 1) / period + 1 : SIZE_MAX;
}

/// The path of this process's group in a hierarchy, or "".
std::string_view findGroup(std::string_view groups, bool unified) {
  while (!groups.empty()) {
    std::string_view line = takeField(groups, '\n');
    takeField(line, ':');
    std::string_view controllers = takeField(line, ':');
    if (unified ? controllers.empty() : namesCpu(controllers))
      return line;
  }
  return "";
}

} // namespace

size_t runtime::cpuQuota(const std::string &root) {
  std::string groups = readText(root + "/proc/self/cgroup");
  std::string mounts = readText(root + "/proc/self/mountinfo");
  size_t least = SIZE_MAX;
  for (std::string_view rest = mounts; !rest.empty();) {
    // ID PARENT DEVICE TOP FOLDER OPTIONS [TAG...] - TYPE SOURCE OPTIONS
    std::vector<std::string_view> fields;
    for (std::string_view line = takeField(rest, '\n'); !line.empty();)
      fields.push_back(takeField(line, ' '));
    if (fields.size() < 10)
      continue;
    std::string_view type = fields.end()[-3];
    bool unified = type == "cgroup2";
    if (!unified && (type != "cgroup" || !namesCpu(fields.back())))
      continue;
    // A container's mount may show only its own part of the hierarchy.
    std::string group = std::string(findGroup(groups, unified)) + '/';
    std::string top = fields[3] == "/" ? "/" : std::string(fields[3]) + '/';
    if (!group.starts_with(top))
      continue;
    // Each group on the way down limits all that are inside it.
    std::string folder = root + std::string(fields[4]);
    least = std::min(least, readQuota(folder, unified));
    for (auto path = std::string_view(group).substr(top.size()); !path.empty();)
      if (std::string_view name = takeField(path, '/'); !name.empty())
        least = std::min(least, readQuota((folder += '/') += name, unified));
  }
  return least;
}
