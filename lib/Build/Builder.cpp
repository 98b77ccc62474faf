// Starts each action once its inputs are ready, as far as the processors and
// the memory allow. Dask's scheduler places those that go to a cluster.

#include "Builder.h"

#include "Gates.h"
#include "History.h"
#include "System.h"
#include "llvm/Support/FileSystem.h"

#include <cstring>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::build;
namespace fs = llvm::sys::fs;
using Clock = std::chrono::steady_clock;

namespace {

constexpr const char *daskClient =
#include "tenon/Build/DaskClient.inc"
    ;

// An action needs this much for the compiler itself. Weights are held as read,
// as folded and as packed, with room for a fourth copy in passing.
constexpr int64_t baseMemory = 256 << 20, pluginMemory = 512 << 20;
constexpr int64_t copiesOfInputs = 4;
/// What the base covers of files that only the import finds.
constexpr int64_t spareInputBytes = 16 << 20;

struct Task : Outcome {
  enum State : uint8_t { Waiting, Queued, Running, Over };
  State state = Waiting;
  Recipe recipe;
  std::string reason, folder;
  /// The files that it is known to read, and their size.
  Facts inputs;
  int64_t inputBytes = 0;
  bool imported = false, remote = false;
  Clock::time_point started;
  std::optional<Process> process;

  void learnInputs(const Facts &files) {
    inputs.insert(files.begin(), files.end());
    inputBytes = getTotalSize(inputs);
  }
  int64_t getMemory() const {
    return inputBytes * copiesOfInputs + (remote ? 0
                                          : target->kind == Target::Plugin
                                              ? pluginMemory
                                              : baseMemory);
  }
  /// The cache would not bring back the files that it dumps.
  bool dumps() const { return target->findArgument("--dump-ir").has_value(); }
};

class Build {
public:
  Build(ArrayRef<const Target *> targets, const BuildOptions &options,
        const Tools &tools, starlark::Interpreter &interpreter, Cache &cache,
        const std::string &workFolder)
      : options(options), tools(tools), interpreter(interpreter), cache(cache),
        history(cache, options.dryRun), tasks(targets.size()) {
    for (auto [task, target] : llvm::zip(tasks, targets)) {
      task.target = target;
      task.folder = workFolder + "/" + target->name;
      byName[target->name] = &task;
    }
  }

  std::vector<Outcome> run();

private:
  void examine(Task &task);
  void reuse(Task &task, const History::Candidate &candidate);
  /// If a gate fails, so does the task.
  bool passesGates(Task &task, const Facts &views, bool isFinished = true);
  bool hasRoomFor(const Task &task) const;
  Result<> start(Task &task);
  Result<> startHere(Task &task);
  Result<> send(Task &task);
  void awaitEvents();
  void readFromDask();
  void collect(Task &task, int status);
  void install(Task &task, const Report &report);
  void end(Task &task, Outcome::Kind kind);
  void fail(Task &task, const std::string &message);
  void say(FILE *stream, std::string_view text);
  void showRunning();

  const BuildOptions &options;
  const Tools &tools;
  starlark::Interpreter &interpreter;
  Cache &cache;
  History history;
  std::vector<Task> tasks;
  std::map<std::string, Task *> byName;
  std::vector<Task *> running;
  std::optional<Process> dask;
  size_t overCount = 0;
  bool stopping = false, showing = false;
};

} // namespace

void Build::say(FILE *stream, std::string_view text) {
  if (std::exchange(showing, false))
    writeToDescriptor(STDERR_FILENO, "\r\033[K");
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void Build::showRunning() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 ||
      getVariable("TERM") == "dumb")
    return;
  std::string line = joinText("[", overCount, "/", tasks.size(), "]");
  for (const Task *task : running)
    line += joinText(" ", task->target->name, " (",
                     (Clock::now() - task->started) / std::chrono::seconds(1),
                     " s)");
  // A line that wraps could not be erased.
  say(stderr, line.substr(0, size.ws_col - 1));
  showing = true;
}

void Build::end(Task &task, Outcome::Kind kind) {
  task.state = Task::Over;
  task.kind = kind;
  ++overCount;
  if (kind == Outcome::Cached || kind == Outcome::NotRun)
    return;
  bool isTest = task.target->kind == Target::Test;
  const char *verb = kind == Outcome::Failed ? "failed"
                     : options.dryRun ? (isTest ? "would run" : "would build")
                     : isTest         ? "passed"
                                      : "built";
  say(stdout, joinText("[", overCount, "/", tasks.size(), "] ", verb, " ",
                       task.target->name,
                       options.explain ? ": " + task.reason : "", "\n"));
  say(stderr, task.log);
  stopping |= kind == Outcome::Failed && !isTest && !options.keepGoing;
}

void Build::fail(Task &task, const std::string &message) {
  task.log +=
      task.target->trace.describe(joinText(
          task.target->isLibrary ? "library" : getRuleName(task.target->kind),
          " '", task.target->name, "' failed", message.empty() ? "" : ": ",
          message)) +
      "\n";
  end(task, Outcome::Failed);
}

bool Build::passesGates(Task &task, const Facts &views, bool isFinished) {
  if (task.target->gates.empty())
    return true;
  // A gate may print.
  say(stdout, "");
  Result<> passed = checkGates(interpreter, *task.target, views, isFinished);
  if (passed)
    return true;
  // What went wrong after the gate's stage is beside the point.
  task.log = (isFinished ? task.log : "") + passed.message() + "\n";
  task.reason = "a gate refused it";
  end(task, Outcome::Failed);
  return false;
}

void Build::reuse(Task &task, const History::Candidate &candidate) {
  if (!passesGates(task, candidate.views))
    return;
  if (Result<> adopted = history.adopt(*task.target, task.recipe, candidate))
    end(task, Outcome::Cached);
  else
    fail(task, adopted.message());
}

/// Settles or queues a task, unless it must wait for another.
void Build::examine(Task &task) {
  const Target &target = *task.target;
  for (const Target *dependency : target.dependencies) {
    const Task &other = *byName.at(dependency->name);
    if (other.state != Task::Over)
      return;
    if (other.kind == Outcome::Failed || other.kind == Outcome::NotRun)
      return end(task, Outcome::NotRun);
    if (options.dryRun && other.kind == Outcome::Succeeded)
      task.reason = "it needs '" + dependency->name + "'";
  }
  for (const Reference &file : target.files)
    if (!fs::is_regular_file(file.name)) {
      task.reason = fs::exists(file.name)
                        ? "'" + file.name + "' is not a regular file"
                        : "there is no file '" + file.name + "'";
      task.log = file.trace.describe(task.reason) + "\n";
      return end(task, Outcome::Failed);
    }

  if (Result<> free = history.checkHeader(target); !free) {
    task.reason = free.message();
    return fail(task, task.reason);
  }

  task.recipe = history.getRecipe(target);
  if (target.kind == Target::Test)
    task.reason = "a test always runs";
  else if (task.dumps())
    task.reason = "it dumps its IR";
  if (task.reason.empty()) {
    Result<History::Candidate> found = history.find(target, task.recipe);
    if (found)
      return reuse(task, *found);
    task.reason = found.message();
  }
  if (options.dryRun)
    return end(task, Outcome::Succeeded);
  task.learnInputs(task.recipe.inputs);
  task.remote = target.kind == Target::Genrule && !options.dask.empty();
  task.state = Task::Queued;
}

bool Build::hasRoomFor(const Task &task) const {
  int64_t memory = task.getMemory(), jobs = 0;
  for (const Task *other : running) {
    memory += other->getMemory();
    jobs += !other->remote;
  }
  return running.empty() ||
         (memory <= options.memory && (task.remote || jobs < options.jobs));
}

Result<> Build::startHere(Task &task) {
  const Target &target = *task.target;
  // Only the import tells which files a model has. It stops there if they must
  // go to the cluster, or need more memory than was set aside.
  Job job{target.arguments,
          task.imported ? INT64_MAX
          : !options.dask.empty() && !task.dumps()
              ? -1
              : task.inputBytes + spareInputBytes,
          !task.dumps()};
  Result<Process> process = Process::start([&] {
    if (target.kind == Target::Model)
      return compileModel(tools, job, cache, task.folder);
    if (target.kind == Target::Genrule)
      return runCommand(CommandJob::describe(target), task.folder);
    return target.kind == Target::Plugin ? compilePlugin(target, task.folder)
                                         : runTest(tools, target, task.folder);
  });
  if (!process)
    return process.failure();
  task.process.emplace(std::move(*process));
  return {};
}

Result<> Build::send(Task &task) {
  if (!dask) {
    say(stderr, "");
    Result<Process> client = Process::start(
        [&] {
          const char *python = options.python.c_str();
          // The project's files must not hide Python's own modules.
          setenv("PYTHONSAFEPATH", "1", /*overwrite*/ 1);
          execlp(python, python, "-c", daskClient, options.dask.c_str(),
                 nullptr);
          return cli::reportError(
              python, joinText("cannot run it: ", std::strerror(errno)));
        },
        /*talks=*/true);
    if (!client)
      return client.failure();
    dask.emplace(std::move(*client));
  }
  Result<> written =
      writeJob(*task.target, task.inputs, options.cacheBytes, task.folder);
  if (written)
    dask->send(task.folder + "\n");
  return written;
}

Result<> Build::start(Task &task) {
  // An earlier try may have left a report.
  std::ignore = fs::remove_directories(task.folder);
  if (std::error_code error = fs::create_directories(task.folder))
    return Failure("cannot create '", task.folder, "': ", error.message());
  return task.remote ? send(task) : startHere(task);
}

/// A model that a gate refuses stays in the cache, for a gate that is mended.
void Build::install(Task &task, const Report &report) {
  const Target &target = *task.target;
  Result<Facts> inputs =
      history.store(target, task.recipe, report, task.folder);
  if (!inputs)
    return fail(task, inputs.message());
  if (!passesGates(task, report.views))
    return;
  if (Result<> installed =
          history.install(target, task.recipe, *inputs, report, task.folder);
      !installed)
    return fail(task, installed.message());
  if (!report.resumedAfter.empty())
    task.reason += "; resumed after stage '" + report.resumedAfter + "'";
  end(task, Outcome::Succeeded);
}

/// `status` is an exit status, or minus a signal.
void Build::collect(Task &task, int status) {
  std::erase(running, &task);
  task.seconds =
      std::chrono::duration<double>(Clock::now() - task.started).count();
  std::optional<Report> report = Report::read(task.folder);
  if (status == 0 && report && report->results.empty() && !task.imported) {
    task.imported = true;
    task.remote = !options.dask.empty() && !task.dumps();
    task.learnInputs(getFiles(report->inputs));
    task.state = Task::Queued;
    return;
  }

  // The result must be what this machine would make, but a plugin may have read
  // a file that the worker lacks, or a variable that differs there. So may a
  // failure have come about.
  if (report && task.remote && !isCurrent(report->inputs)) {
    task.remote = false;
    task.reason += "; built here, since the worker's inputs differ";
    task.state = Task::Queued;
    return;
  }

  if (status < 0)
    fail(task, joinText("its process ended with the signal '",
                        strsignal(-status), "'"));
  else if (status == 0 && task.target->kind == Target::Test)
    end(task, Outcome::Succeeded);
  else if (status == 0)
    install(task, report.value_or(Report()));
  else if (!report || passesGates(task, report->views, /*isFinished=*/false))
    fail(task, report ? report->error : "");
  // What stays goes with the whole work folder.
  std::ignore = fs::remove_directories(task.folder);
}

/// The client answers each folder with a line "STATUS TARGET".
void Build::readFromDask() {
  bool open = dask->read();
  for (size_t end = 0; (end = dask->output.find('\n')) != std::string::npos;
       dask->output.erase(0, end + 1)) {
    auto [number, name] = StringRef(dask->output).take_front(end).split(' ');
    auto found = byName.find(name.str());
    int status = 0;
    if (number.getAsInteger(10, status) || found == byName.end() ||
        !llvm::is_contained(running, found->second))
      continue;
    Task &task = *found->second;
    Result<MappedBytes> log = MappedBytes::open(task.folder + logFile);
    task.log = log ? log->view() : "";
    collect(task, status);
  }
  if (open)
    return;
  dask.reset();
  stopping = true;
  for (Task *task : std::vector(running))
    if (task->remote) {
      std::erase(running, task);
      fail(*task, "the Dask cluster cannot be reached");
    }
}

void Build::awaitEvents() {
  showRunning();
  std::vector<Task *> local;
  std::vector<pollfd> pipes;
  for (Task *task : running)
    if (task->process) {
      local.push_back(task);
      pipes.push_back({task->process->getDescriptor(), POLLIN});
    }
  if (dask)
    pipes.push_back({dask->getDescriptor(), POLLIN});
  poll(pipes.data(), pipes.size(), /*milliseconds*/ 1000);
  for (auto [task, pipe] : llvm::zip(local, pipes))
    if (pipe.revents && !task->process->read()) {
      int status = task->process->wait();
      task->log = std::move(task->process->output);
      task->process.reset();
      collect(*task, status);
    }
  if (dask && pipes.back().revents)
    readFromDask();
}

std::vector<Outcome> Build::run() {
  for (;;) {
    for (Task &task : tasks) {
      if (task.state == Task::Waiting && !stopping)
        examine(task);
      if (task.state != Task::Queued || stopping || !hasRoomFor(task))
        continue;
      if (!task.imported)
        task.started = Clock::now();
      if (Result<> started = start(task)) {
        task.state = Task::Running;
        running.push_back(&task);
      } else {
        fail(task, started.message());
      }
    }
    if (running.empty())
      break;
    awaitEvents();
  }
  say(stderr, "");
  if (dask)
    dask->wait();
  return {tasks.begin(), tasks.end()};
}

std::vector<Outcome>
build::runBuild(ArrayRef<const Target *> targets, const BuildOptions &options,
                const Tools &tools, starlark::Interpreter &interpreter,
                Cache &cache, const std::string &workFolder) {
  return Build(targets, options, tools, interpreter, cache, workFolder).run();
}
