// Safe file writes and mapped reads.

#include "Fixtures.h"

#include <csignal>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::test;
namespace fs = std::filesystem;

namespace {

TEST(OutputFile, ReplacesOnlyOnCommit) {
  Scratch scratch;
  std::string path = scratch.write("f", "old");
  fs::permissions(path, fs::perms::owner_all);
  valueOf(OutputFile::create(path)).write("abandoned");
  EXPECT_EQ(scratch.count(), 1);

  OutputFile file = valueOf(OutputFile::create(path));
  file.write("new");
  valueOf(file.close());
  EXPECT_EQ(contentsOf(path), "old");
  valueOf(file.commit());
  EXPECT_EQ(contentsOf(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
  EXPECT_EQ(scratch.count(), 1);
}

TEST(OutputFile, AFailedWriteKeepsTheOldFile) {
  Scratch scratch;
  std::string path = scratch.write("f", "old");
  CompiledModel model = lookupModel();
  // A limit on file size fails a write midway, as a full disk does.
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  rlimit small{100, usual.rlim_max};
  auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  Result<> written = writeModelFile(model, path);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(errorOf(written), "cannot write the file: File too large");
  EXPECT_EQ(contentsOf(path), "old");
  EXPECT_EQ(scratch.count(), 1);
}

TEST(OutputFile, WritesThroughLinks) {
  Scratch scratch;
  fs::create_symlink("f", scratch.path("link"));
  for (const char *text : {"created", "replaced"}) {
    scratch.write("link", text);
    EXPECT_TRUE(fs::is_symlink(scratch.path("link")));
    EXPECT_EQ(contentsOf(scratch.path("f")), text);
  }
  fs::create_symlink("loop", scratch.path("loop"));
  EXPECT_HAS(errorOf(writeFile(scratch.path("loop"), "")), "symbolic links");
}

TEST(OutputFile, WritesToAPipeInPlace) {
  Scratch scratch;
  std::string path = scratch.path("pipe");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  int reader = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  scratch.write("pipe", "text");
  char received[8] = {};
  EXPECT_EQ(read(reader, received, sizeof received), 4);
  close(reader);
  EXPECT_STREQ(received, "text");
  EXPECT_TRUE(fs::is_fifo(path));
}

// This is /dev/stdout when the shell has sent it to a file.
TEST(OutputFile, ContinuesAnOpenDescriptor) {
  Scratch scratch;
  int descriptor = open(scratch.write("f", "").c_str(), O_WRONLY);
  writeToDescriptor(descriptor, "a");
  fs::create_symlink(joinText("/proc/self/fd/", descriptor),
                     scratch.path("stdout"));
  scratch.write("stdout", "b");
  writeToDescriptor(descriptor, "c");
  close(descriptor);
  EXPECT_EQ(contentsOf(scratch.path("f")), "abc");
}

TEST(Files, NameTheCauseOfAFailure) {
  Scratch scratch;
  EXPECT_HAS(errorOf(writeFile(scratch.path(""), "")), "Is a directory");
  EXPECT_HAS(errorOf(writeFile(scratch.path("no/f"), "")), "No such file");
  EXPECT_HAS(errorOf(MappedBytes::open(scratch.path(""))), "Is a directory");
}

TEST(MappedBytes, ReadsEmptyFilesAndPipes) {
  Scratch scratch;
  EXPECT_EQ(contentsOf(scratch.write("f", "")), "");
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  writeToDescriptor(ends[1], "text");
  close(ends[1]);
  EXPECT_EQ(contentsOf(joinText("/proc/self/fd/", ends[0])), "text");
  close(ends[0]);
}

} // namespace
