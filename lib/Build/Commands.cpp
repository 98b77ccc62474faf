// The commands build, test and clean.

#include "Builder.h"
#include "System.h"
#include "tenon/Support/Names.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/GraphWriter.h"
#include "llvm/Support/Threading.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <sys/file.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::build;
namespace fs = std::filesystem;

constexpr const char *defaultCacheFolder = ".tenon-cache";

static void print(const std::string &text) { std::fputs(text.c_str(), stdout); }

static cli::Flag getFileFlag(std::string &path) {
  return {"-f", "FILE",
          "Use this file, and its folder, in place of ./Tenonfile.",
          cli::setString(path, cli::Kind::InputPath)};
}

/// For a path that must keep its meaning in the Tenonfile's folder.
static cli::FlagAction setAbsolute(std::string &variable, cli::Kind kind) {
  auto store = [&variable](std::string_view value) -> Result<> {
    std::error_code error;
    variable = fs::absolute(value, error);
    return error ? Failure(error.message()) : Result<>();
  };
  return {{kind}, store};
}

/// A path, or a name to look for on the PATH.
static cli::FlagAction setProgram(std::string &variable) {
  auto store = [&variable](std::string_view value) {
    return StringRef(value).contains('/')
               ? setAbsolute(variable, cli::Kind::InputPath)(value)
               : cli::setString(variable)(value);
  };
  return {{cli::Kind::Text}, store};
}

static cli::FlagAction setSize(int64_t &variable) {
  auto store = [&variable](std::string_view value) -> Result<> {
    StringRef text = value;
    double number = 0;
    if (!text.consume_back_insensitive("iB"))
      text.consume_back_insensitive("B");
    size_t unit = StringRef("KMGT").find(
                      text.empty() ? ' ' : llvm::toUpper(text.back())) +
                  1;
    bool isNumber = !text.drop_back(unit != 0).getAsDouble(number);
    number = std::ldexp(number, 10 * static_cast<int>(unit));
    if (!isNumber || !(number >= 0 && number < 0x1p62))
      return Failure("expected a size such as 500M or 20G, but got '", value,
                     "'");
    variable = static_cast<int64_t>(number);
    return {};
  };
  return {{cli::Kind::Text}, store};
}

/// Changes to the Tenonfile's folder, and leaves only its name in `path`.
static Result<> enterProject(std::string &path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error))
    return Failure(path == "Tenonfile"
                       ? "this folder has no Tenonfile; name one with -f"
                       : "there is no such file");
  if (fs::path folder = fs::path(path).parent_path(); !folder.empty())
    fs::current_path(folder, error);
  path = fs::path(path).filename();
  return error ? Failure(error.message()) : Result<>();
}

/// Waits until no other build uses the Tenonfile's folder. The lock lasts as
/// long as this process, however it ends.
static void lockProject() {
  int folder = open(".", O_RDONLY | O_CLOEXEC);
  if (flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    std::fputs("Waiting for another build in this folder to end\n", stderr);
    flock(folder, LOCK_EX);
  }
}

/// Creates a folder that Git ignores, and clears it of a killed build's files.
static Result<> prepareFolder(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    return Failure("cannot create the folder: ", error.message());
  for (const fs::path &place : {folder, folder / ".records"})
    for (fs::directory_iterator entry(place, error), end;
         !error && entry != end; entry.increment(error))
      if (isTemporary(entry->path().filename().string()))
        std::remove(entry->path().c_str());
  fs::remove_all(folder / ".work", error);
  return fs::exists(folder / ".gitignore", error)
             ? Result<>()
             : writeFile(folder / ".gitignore", "*\n");
}

static void printGraph(ArrayRef<const Target *> targets) {
  auto quote = [](const std::string &text) {
    return "\"" + llvm::DOT::EscapeString(text) + "\"";
  };
  print("digraph tenon {\n  rankdir=LR;\n  node [shape=note];\n");
  for (const Target *target : targets) {
    std::string node = quote(":" + target->name);
    print(joinText("  ", node, " [shape=box, label=\"",
                   getRuleName(target->kind), " ", target->name, "\"];\n"));
    for (const Reference &file : target->files)
      print(joinText("  ", quote(file.name), " -> ", node, ";\n"));
    for (const Target *dependency : target->dependencies)
      print(joinText("  ", quote(":" + dependency->name), " -> ", node, ";\n"));
  }
  print("}\n");
}

static std::string escapeXml(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(toText(text), stream);
  // XML has no way to write these.
  std::erase_if(escaped, [](uint8_t c) { return c < ' ' && c != '\n'; });
  return escaped;
}

static std::string formatJunit(ArrayRef<Outcome> tests) {
  std::string cases;
  int failures = 0, errors = 0;
  for (const Outcome &test : tests) {
    failures += test.kind == Outcome::Failed;
    errors += test.kind == Outcome::NotRun;
    cases += llvm::formatv(
        "<testcase classname=\"{0}\" name=\"{1}\" time=\"{2:f3}\">",
        test.target->dependencies.front()->name, test.target->name,
        test.seconds);
    if (test.kind == Outcome::Failed)
      cases += joinText("<failure message=\"",
                        escapeXml(StringRef(test.log).split('\n').first), "\">",
                        escapeXml(test.log), "</failure>");
    else if (test.kind == Outcome::NotRun)
      cases += "<error message=\"the build failed\"/>";
    cases += "</testcase>\n";
  }
  return joinText("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n",
                  "<testsuite name=\"tenon\" tests=\"", tests.size(),
                  "\" failures=\"", failures, "\" errors=\"", errors, "\">\n",
                  cases, "</testsuite>\n</testsuites>\n");
}

namespace {
/// `tenon build` and `tenon test`.
class BuildCommand {
public:
  BuildCommand(const Tools &tools, bool testing)
      : tools(tools), testing(testing) {}

  int run(cli::Command command, Arguments arguments);

private:
  std::vector<cli::Flag> getFlags();
  int build(ArrayRef<const Target *> targets);
  int printPipelines(std::span<const std::string> names);
  int summarize(ArrayRef<Outcome> outcomes) const;

  const Tools &tools;
  bool testing, graph = false, pipelines = false, sizeGiven = false;
  BuildOptions options;
  Project project;
  std::string path = "Tenonfile", cacheFolder, junitPath;
};
} // namespace

std::vector<cli::Flag> BuildCommand::getFlags() {
  std::vector<cli::Flag> flags = {
      getFileFlag(path),
      {"-j", "N", "Run at most N actions at once. The default is one a CPU.",
       cli::setInteger(options.jobs, 1, 512)},
      {"--memory", "SIZE",
       "Run no more actions at once than fit in this, such as 8G. The default "
       "is the memory that is free.",
       setSize(options.memory)},
      {"--keep-going", "", "After a failure, build all that still can be.",
       cli::setTrue(options.keepGoing)},
      {"--explain", "", "Say why each action runs.",
       cli::setTrue(options.explain)},
      {"--dry-run", "", "List what would run, and write nothing.",
       cli::setTrue(options.dryRun)},
      {"--graph", "", "Print the actions as DOT, and do nothing else.",
       cli::setTrue(graph)},
      {"--print-pipeline", "",
       "Build only what the models need, and print their passes for "
       "`tenon-opt --pass-pipeline`.",
       cli::setTrue(pipelines)},
      {"--cache-dir", "DIR",
       "The cache, which builds may share. The default is $TENON_CACHE_DIR, or "
       "else .tenon-cache beside the Tenonfile.",
       setAbsolute(cacheFolder, cli::Kind::OutputPath)},
      {"--cache-size", "SIZE", "The cache's limit. The default is 10G.",
       setSize(options.cacheBytes).then([this] { sizeGiven = true; })},
      {"--dask", "ADDRESS",
       "Compile the models, and run the genrules, on this Dask cluster.",
       cli::setString(options.dask)},
      {"--python", "PROGRAM",
       "For --dask, a Python that has the package `distributed`. The default "
       "is python3.",
       setProgram(options.python)}};
  if (testing)
    flags.push_back({"--junit", "FILE", "Write the results as JUnit XML.",
                     setAbsolute(junitPath, cli::Kind::OutputPath)});
  return flags;
}

int BuildCommand::summarize(ArrayRef<Outcome> outcomes) const {
  std::vector<Outcome> tests;
  size_t built = 0, cached = 0, passed = 0;
  for (const Outcome &outcome : outcomes) {
    bool isTest = outcome.target->kind == Target::Test;
    if (isTest)
      tests.push_back(outcome);
    (isTest ? passed : built) += outcome.kind == Outcome::Succeeded;
    cached += outcome.kind == Outcome::Cached;
  }
  int status = built + cached + passed == outcomes.size() ? cli::exitSuccess
                                                          : cli::exitFailure;
  if (!junitPath.empty() && !options.dryRun)
    if (Result<> written = writeFile(junitPath, formatJunit(tests)); !written)
      status = cli::reportError(junitPath, written.message());
  print(joinText(built, options.dryRun ? " to build, " : " built, ", cached,
                 " cached\n"));
  if (testing && !options.dryRun)
    print(joinText(passed, " passed, ", tests.size() - passed, " failed\n"));
  return status;
}

int BuildCommand::build(ArrayRef<const Target *> targets) {
  Cache cache(cacheFolder.empty() ? defaultCacheFolder : cacheFolder);
  std::string work = joinText(outputFolder, "/.work");
  // A compiler that outlived a killed build may still write to that one's.
  std::string ownWork = joinText(work, "/", getpid());
  if (options.dryRun)
    return summarize(runBuild(targets, options, tools, project.getInterpreter(),
                              cache, ownWork));

  lockProject();
  if (Result<> prepared = prepareFolder(outputFolder); !prepared)
    return cli::reportError(outputFolder, prepared.message());
  if (cacheFolder.empty())
    (void)prepareFolder(defaultCacheFolder);
  // If the parent has children ignored, their exit status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  std::vector<Outcome> outcomes = runBuild(
      targets, options, tools, project.getInterpreter(), cache, ownWork);
  std::error_code ignored;
  fs::remove_all(work, ignored);
  // Listing a large cache would slow down a build that has nothing to do.
  if (sizeGiven || cache.hasGrown() ||
      llvm::any_of(outcomes, [](const Outcome &outcome) {
        return outcome.kind != Outcome::Cached;
      }))
    cache.trim(options.cacheBytes);
  return summarize(outcomes);
}

int BuildCommand::printPipelines(std::span<const std::string> names) {
  std::vector<const Target *> models = *project.select(names);
  std::erase_if(models, [&](const Target *target) {
    return target->kind != Target::Model ||
           !(names.empty() || llvm::is_contained(names, target->name) ||
             llvm::is_contained(names, ":" + target->name));
  });
  if (models.empty())
    return cli::reportError(path, "there is no model among the targets");
  std::vector<std::string> needed;
  for (const Target *model : models)
    for (const Target *dependency : model->dependencies)
      needed.push_back(dependency->name);
  if (!needed.empty()) {
    // Standard output is for the pipelines alone.
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    int status = build(*project.select(needed));
    std::fflush(stdout);
    dup2(output, STDOUT_FILENO);
    if (status)
      return status;
  }
  for (const Target *model : models) {
    std::vector<std::string> arguments = model->arguments;
    arguments.emplace_back("--print-pipeline");
    if (int status = tools.compile(arguments, nullptr, nullptr))
      return status;
  }
  return cli::exitSuccess;
}

int BuildCommand::run(cli::Command command, Arguments arguments) {
  options.jobs = llvm::hardware_concurrency().compute_thread_count();
  options.memory = getFreeMemory();
  options.python = "python3";
  if (std::string shared = getVariable("TENON_CACHE_DIR"); !shared.empty())
    (void)setAbsolute(cacheFolder, cli::Kind::OutputPath)(shared);
  command.flags = getFlags();

  // Users of make write -j4.
  std::vector<std::string> words(arguments.begin(), arguments.end());
  for (std::string &word : words)
    if (word.starts_with("-j") && llvm::isDigit(word[2]))
      word.insert(2, "=");
  cli::ParsedArguments parsed = cli::parseArguments(command, words);
  if (parsed.exitStatus)
    return *parsed.exitStatus;

  if (Result<> entered = enterProject(path); !entered)
    return cli::reportError(path, entered.message());
  starlark::Host host = Project::getSystemHost();
  // Graphviz and tenon-opt could not read what the Tenonfile prints.
  if (graph || pipelines)
    host.print = [](const std::string &line) {
      writeToDescriptor(STDERR_FILENO, line + "\n");
    };
  if (Result<> read = project.read(path, tools.modelFlags, host); !read) {
    std::fflush(stdout);
    writeToDescriptor(STDERR_FILENO, read.message() + "\n");
    return cli::exitFailure;
  }
  Result<std::vector<const Target *>> targets = project.select(parsed.operands);
  if (!targets)
    return cli::reportUsageError(command.name, targets.message());
  if (graph) {
    printGraph(*targets);
    return cli::exitSuccess;
  }
  if (pipelines)
    return printPipelines(parsed.operands);
  auto isTest = [](const Target *target) {
    return target->kind == Target::Test;
  };
  if (!testing)
    std::erase_if(*targets, isTest);
  else if (llvm::none_of(*targets, isTest))
    return cli::reportError(path, "there is no model_test to run");
  return build(*targets);
}

int build::buildMain(Arguments arguments, const Tools &tools) {
  // How dask_client.py starts an action. Both ends are the same build.
  if (arguments.size() == 2 && arguments[0] == "--run-job")
    return runSentJob(tools, arguments[1]);
  return BuildCommand(tools, /*testing=*/false)
      .run({"tenon build",
            {"[TARGET...]"},
            "Builds the targets of a Tenonfile, by default all, into "
            "tenon-out/. It redoes only the work whose inputs have changed.",
            {},
            {"tenon build", "tenon build net_b1 --explain",
             "tenon build --cache-dir /var/cache/tenon --keep-going"}},
           arguments);
}

int build::testMain(Arguments arguments, const Tools &tools) {
  return BuildCommand(tools, /*testing=*/true)
      .run({"tenon test",
            {"[TARGET...]"},
            "Builds the targets of a Tenonfile, by default all, and runs the "
            "tests among them.",
            {},
            {"tenon test", "tenon test net_test --junit results.xml"}},
           arguments);
}

int build::cleanMain(Arguments arguments) {
  std::string path = "Tenonfile";
  cli::ParsedArguments parsed = cli::parseArguments(
      {"tenon clean",
       {},
       "Removes tenon-out/, the outputs of a Tenonfile. The cache stays.",
       {getFileFlag(path)},
       {"tenon clean"}},
      arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  if (Result<> entered = enterProject(path); !entered)
    return cli::reportError(path, entered.message());
  lockProject();
  std::error_code error;
  fs::remove_all(outputFolder, error);
  return error ? cli::reportError(outputFolder,
                                  "cannot remove it: " + error.message())
               : cli::exitSuccess;
}
