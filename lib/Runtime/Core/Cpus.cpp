// Counts the CPUs of this process: its affinity mask, and the limit that
// control groups put on its CPU time.

#include "tenon/Runtime/Core/Processor.h"

#include "tenon/Runtime/Core/Libc.h"

using namespace tenon::core;

namespace {

/// Linux's PATH_MAX. The lines about control groups are shorter.
constexpr size_t textBytes = 4096;

bool equals(const char *text, const char *other) {
  return __builtin_strcmp(text, other) == 0;
}

/// Ends `text` at its next `separator`, moves it past that, and returns the
/// part before.
char *takeField(char *&text, char separator) {
  char *field = text;
  while (*text && *text != separator)
    ++text;
  if (*text)
    *text++ = '\0';
  return field;
}

bool namesCpu(char *list) {
  while (*list)
    if (equals(takeField(list, ','), "cpu"))
      return true;
  return false;
}

/// 0 for "max" and "-1", which stand for no limit.
size_t readNumber(const char *text) {
  size_t number = 0;
  for (; *text >= '0' && *text <= '9'; ++text)
    number = 10 * number + (*text - '0');
  return number;
}

/// A file that cannot be read has no lines, and a long line is cut short.
class Lines {
public:
  Lines(const char *folder, const char *name) {
    constexpr int readOnlyAndCloseOnExec = 0x80000;
    if (size_t size = snprintf(line, sizeof line, "%s%s", folder, name);
        size < sizeof line)
      descriptor = open(line, readOnlyAndCloseOnExec);
  }
  Lines(const Lines &) = delete;
  ~Lines() {
    if (descriptor >= 0)
      close(descriptor);
  }

  /// Null after the last. Valid until the next call.
  char *next() {
    size_t size = 0;
    bool hasMore = false;
    while ((hasMore = fill()) && block[at++] != '\n')
      if (size + 1 < sizeof line)
        line[size++] = block[at - 1];
    line[size] = '\0';
    return hasMore || size ? line : nullptr;
  }

private:
  bool fill() {
    if (at >= filled && descriptor >= 0) {
      filled = read(descriptor, block, sizeof block);
      at = 0;
    }
    return at < filled;
  }

  int descriptor = -1;
  long at = 0, filled = 0;
  char block[1024], line[textBytes];
};

/// The number in field `index` of a file's first line, or 0.
size_t readField(const char *folder, const char *name, int index) {
  Lines file(folder, name);
  char *line = file.next();
  for (; line && index > 0; --index)
    takeField(line, ' ');
  return line ? readNumber(line) : 0;
}

size_t readQuota(const char *folder, bool unified) {
  size_t quota =
      readField(folder, unified ? "/cpu.max" : "/cpu.cfs_quota_us", 0);
  if (!quota)
    return SIZE_MAX;
  size_t period = unified ? readField(folder, "/cpu.max", 1)
                          : readField(folder, "/cpu.cfs_period_us", 0);
  return period ? (quota - 1) / period + 1 : SIZE_MAX;
}

/// A mounted hierarchy of control groups that has the CPU controller.
struct Mount {
  /// The group that it shows, and where.
  const char *top, *folder;
  bool unified;

  /// ID PARENT DEVICE TOP FOLDER OPTIONS [TAG...] - TYPE SOURCE OPTIONS
  bool parse(char *line) {
    for (int skipped = 0; skipped < 3; ++skipped)
      takeField(line, ' ');
    top = takeField(line, ' ');
    folder = takeField(line, ' ');
    while (*line && !equals(takeField(line, ' '), "-")) {
    }
    const char *type = takeField(line, ' ');
    takeField(line, ' ');
    unified = equals(type, "cgroup2");
    return unified || (equals(type, "cgroup") && namesCpu(line));
  }

  /// Writes the folder of this process's group. Fails if the mount does not
  /// show it: a container's may show only its own part of the hierarchy.
  bool findGroup(const char *root, char (&path)[textBytes]) const {
    Lines groups(root, "/proc/self/cgroup");
    const char *group = "";
    while (char *line = groups.next()) {
      takeField(line, ':');
      if (char *controllers = takeField(line, ':');
          unified ? !*controllers : namesCpu(controllers)) {
        group = line;
        break;
      }
    }
    size_t hidden = equals(top, "/") ? 0 : __builtin_strlen(top);
    if (__builtin_strncmp(group, top, hidden) != 0 ||
        (group[hidden] && group[hidden] != '/'))
      return false;
    size_t size =
        snprintf(path, sizeof path, "%s%s%s", root, folder, group + hidden);
    return size < sizeof path;
  }
};

} // namespace

size_t tenon::core::cpuQuota(const char *root) {
  size_t least = SIZE_MAX;
  Lines mounts(root, "/proc/self/mountinfo");
  while (char *line = mounts.next()) {
    Mount mount{};
    char path[textBytes];
    if (!mount.parse(line) || !mount.findGroup(root, path))
      continue;
    // Each group on the way up limits all that are inside it.
    const char *top =
        path + __builtin_strlen(root) + __builtin_strlen(mount.folder);
    for (char *end = path + __builtin_strlen(path); end >= top; --end)
      if (*end == '/' || !*end) {
        *end = '\0';
        if (size_t quota = readQuota(path, mount.unified); quota < least)
          least = quota;
      }
  }
  return least;
}

size_t tenon::core::availableCpus() {
  CpuSet allowed;
  if (!getAffinity(allowed))
    return 1;
  size_t count = 0, quota = cpuQuota();
  for (uint64_t word : allowed.words)
    for (; word; word &= word - 1)
      ++count;
  return count < quota ? count : quota;
}
