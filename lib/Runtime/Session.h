// The memory and the threads for running a model, one run at a time.

#ifndef TENON_LIB_RUNTIME_SESSION_H
#define TENON_LIB_RUNTIME_SESSION_H

#include "DeviceStates.h"
#include "Model.h"
#include "ThreadPool.h"
#include "tenon/Runtime/Core/Cancellation.h"
#include "tenon/Runtime/Core/Random.h"

#include <chrono>
#include <memory>
#include <optional>

namespace tenon::runtime {

class Session {
public:
  Session(std::shared_ptr<const Model> loaded, size_t threads, bool profile);
  Session(const Session &) = delete;

  /// The table through which generated code reaches its session.
  static const TenonHostApi &hostApi();

  Outcome start();
  Outcome run(std::span<const TenonTensor> inputs, core::Cancellation given);

  size_t threads() const { return pool.size(); }
  const TenonTensor *output(size_t index) const;
  MappedBytes &outputStorage(size_t index) { return outputs[index].storage; }
  void bindOutput(size_t index, const TenonTensor &buffer) {
    outputs[index].nextBound = buffer;
  }
  double kernelSeconds(size_t index) const;
  const std::vector<TenonLaunchInfo> &launches() const { return timeline; }

  Outcome getState(size_t index, const TenonTensor *&tensor);
  Outcome setState(size_t index, const TenonTensor &tensor);
  void reset() { states.reset(); }
  Outcome truncate(int64_t length);

private:
  struct Output {
    /// Its data is null until the run has set it.
    TenonTensor tensor{};
    std::vector<int64_t> shape;
    /// The spare is used in turn when the caller feeds an output back in.
    MappedBytes storage, spare;
    /// The caller's memory for this run and for the next, or null data.
    TenonTensor bound{}, nextBound{};
  };

  bool canUseStandby(const Outcome &outcome) const;
  void protectInputs();
  /// Runs `code` once, and keeps the new states only if that succeeds.
  Outcome execute(const Model &code, std::span<const TenonTensor> inputs);
  /// Moves the states to the host, for a run on the standby.
  Outcome leaveDevice();
  Outcome judge(int32_t status) const;
  void record(Outcome outcome);
  void *reserve(MappedBytes &buffer, int64_t bytes, size_t kept = 0);

  template <auto Method, typename Value, typename... Arguments>
  static Value forward(TenonCall *call, Arguments... arguments) noexcept;
  /// For a method of `device` or of `deviceStates`.
  template <auto Method, typename... Arguments>
  static int32_t forwardToDevice(TenonCall *call,
                                 Arguments... arguments) noexcept;
  /// As above, for work that counts as the time of the plan's kernel `index`.
  template <auto Method, typename... Arguments>
  static int32_t timeOnDevice(TenonCall *call, int64_t index,
                              Arguments... arguments) noexcept;
  void *reserveArena(int64_t bytes);
  void *allocate(int64_t slot, int64_t bytes, int64_t kept);
  int64_t draw() { return random.draw(); }
  void *setOutput(int64_t index, const int64_t *shape);
  void *updateState(int64_t index, const int64_t *shape, int64_t kept);
  int32_t launch(int64_t index, TenonKernel kernel, const int64_t *args,
                 int64_t tasks);
  int32_t launchWork(int64_t index, TenonKernel kernel, const int64_t *args,
                     int64_t tasks, int64_t operations, int64_t bytes);
  int32_t runCustom(int64_t index, const int64_t *args);
  /// Runs `body`, and adds its time to the kernel's if the session profiles.
  template <typename Body>
  auto timeKernel(int64_t index, Body body);
  void count(int64_t operations, int64_t bytes);
  void fail(const char *pattern, int64_t first, int64_t second);

  ThreadPool pool;
  std::shared_ptr<const Model> model;
  core::States states;
  std::optional<DeviceSession> device;
  std::optional<DeviceStates> deviceStates;
  /// By the index of their kernel.
  std::map<size_t, KernelInstance> instances;
  MappedBytes arena, scratch;
  std::vector<MappedBytes> slots;
  std::vector<core::States::State> stateRecords;
  /// The states' buffers, and empty places for more.
  std::vector<MappedBytes> stateMemory;
  core::Random random;
  std::vector<Output> outputs;
  std::vector<const void *> addresses;
  std::vector<uintptr_t> sortedAddresses;
  std::vector<int64_t> extents;
  /// Empty unless the session profiles.
  std::vector<double> seconds;
  std::vector<TenonLaunchInfo> timeline;
  std::chrono::steady_clock::time_point runStart;
  /// The first error of the run.
  Outcome error;
  core::Cancellation cancellation;
  bool succeeded = false;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_SESSION_H
