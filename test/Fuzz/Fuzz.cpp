// Helpers for fuzz targets.

#include "Fuzz.h"

#include "tenon/Support/Files.h"

#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <unistd.h>

using namespace tenon;

namespace {
struct ScratchFolder {
  ScratchFolder() { fuzz::require(::mkdtemp(path.data()), "a scratch folder"); }
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::string path =
      std::filesystem::temp_directory_path() / "tenon-fuzz-XXXXXX";
};
} // namespace

void fuzz::require(bool holds, std::string_view promise) {
  if (holds)
    return;
  std::fputs(joinText("error: expected ", promise, "\n").c_str(), stderr);
  std::abort();
}

std::string fuzz::writeScratchFile(std::string_view name,
                                   std::string_view bytes) {
  static const ScratchFolder folder;
  std::string path = joinText(folder.path, "/", name);
  // Unlike writeFile, this never waits for the disk.
  int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  require(file >= 0 && writeToDescriptor(file, bytes) == 0 &&
              ::ftruncate(file, std::ssize(bytes)) == 0 && ::close(file) == 0,
          "to write a scratch file");
  return path;
}
