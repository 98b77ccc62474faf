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

TEST(OutputFile, AKilledWriterLeavesNothing) {
  Scratch scratch;
  std::string path = scratch.write("f", "old");
  int unnamed = open(scratch.path("").c_str(), O_TMPFILE | O_WRONLY, 0600);
  if (unnamed < 0)
    GTEST_SKIP() << "this file system has no unnamed files";
  close(unnamed);
  auto die = [&] {
    OutputFile file = valueOf(OutputFile::create(path));
    file.write("half");
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(contentsOf(path), "old");
  EXPECT_EQ(scratch.count(), 1);
}

TEST(OutputFile, OfTwoWritersTheLastWinsWhole) {
  Scratch scratch;
  std::string path = scratch.path("f");
  OutputFile first = valueOf(OutputFile::create(path)),
             second = valueOf(OutputFile::create(path));
  first.write("a long ");
  second.write("short");
  first.write("text");
  valueOf(second.close());
  valueOf(first.commit());
  EXPECT_EQ(contentsOf(path), "a long text");
  valueOf(second.commit());
  EXPECT_EQ(contentsOf(path), "short");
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
  std::string cut = joinText(scratch.write("f", "old"), '\0', "g");
  EXPECT_HAS(errorOf(MappedBytes::open(cut)), "Invalid argument");
  EXPECT_HAS(errorOf(writeFile(cut, "new")), "Invalid argument");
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
