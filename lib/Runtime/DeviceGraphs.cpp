// Replays the launches that repeat from one run to the next.
//
// For a driver that can capture, commands gather in a batch until the host
// copies or waits. A batch that equals the one at its place in the previous run
// becomes a graph. With static shapes, that is all between the uploads of the
// inputs and the downloads of the outputs.

#include "DeviceSession.h"

#include <algorithm>

using namespace tenon;
using namespace tenon::runtime;
using Api = TenonDeviceApi;

/// A loop can have any number of batches, and a graph holds a driver's memory.
constexpr size_t maxGraphs = 32;

Outcome DeviceSession::add(Command command, std::span<const int64_t> words) {
  if (!captures) {
    command.end = words.size();
    return execute(command, words.data());
  }
  command.begin = pending.words.size();
  pending.words.insert(pending.words.end(), words.begin(), words.end());
  command.end = pending.words.size();
  pending.commands.push_back(command);
  return {};
}

Outcome DeviceSession::flush() {
  Batch batch = std::exchange(pending, {}), *kept = &batch;
  if (batchCount < maxGraphs &&
      std::ranges::count(batch.commands, Command::Launch, &Command::kind) > 1) {
    batches.resize(std::max(batches.size(), ++batchCount));
    kept = &batches[batchCount - 1];
    if (kept->commands == batch.commands && kept->words == batch.words) {
      // Graphs only save time, so the session can do without them.
      captures = kept->graph || !capture(*kept).failed();
      if (captures)
        return replay(*kept);
    }
    *kept = std::move(batch);
  }
  for (const Command &command : kept->commands)
    TENON_TRY(execute(command, kept->words.data()));
  return {};
}

Outcome DeviceSession::order(int64_t earlier, int64_t later) {
  if (earlier == later)
    return {};
  TENON_TRY(recordEvent(earlier, link));
  return awaitEvent(later, link);
}

/// The streams of `commands`. A graph runs in the first.
static std::vector<int64_t> listStreams(const auto &commands) {
  std::vector<int64_t> list;
  for (const auto &command : commands)
    if (std::ranges::find(list, command.stream) == list.end())
      list.push_back(command.stream);
  return list;
}

Outcome DeviceSession::captureCommands(const Batch &batch) {
  std::vector<int64_t> used = listStreams(batch.commands);
  for (int64_t stream : used)
    TENON_TRY(order(used.front(), stream));
  // A replay starts after all earlier work, which meets the waits for that.
  std::vector<char> isRecorded(events.size());
  for (const Command &command : batch.commands) {
    if (command.kind == Command::Record)
      isRecorded[command.index] = 1;
    if (command.kind != Command::Wait || isRecorded[command.index])
      TENON_TRY(execute(command, batch.words.data()));
  }
  for (int64_t stream : used)
    TENON_TRY(order(stream, used.front()));
  return {};
}

Outcome DeviceSession::capture(Batch &batch) {
  // Nothing is created during a capture.
  TenonDeviceStream *first = nullptr;
  TENON_TRY(use(batch.commands.front().stream, first));
  TENON_TRY(recordEvent(batch.commands.front().stream, link));

  constexpr std::string_view action = "capture a graph";
  TENON_TRY(device.call(action, &Api::beginCapture, first));
  Outcome captured;
  try {
    captured = captureCommands(batch);
  } catch (const std::bad_alloc &) {
    // The capture must end, or it would swallow this thread's later launches.
    captured.status = TENON_OUT_OF_RESOURCES;
  }
  Outcome ended = device.create(batch.graph, &Api::freeGraph, action,
                                &Api::endCapture, first);
  if (!captured.failed())
    return ended;
  batch.graph.reset();
  return captured;
}

Outcome DeviceSession::replay(const Batch &batch) {
  std::vector<int64_t> used = listStreams(batch.commands);
  TenonDeviceStream *first = nullptr;
  TENON_TRY(use(used.front(), first));
  for (const auto &[number, stream] : streams)
    if (stream.isBusy)
      TENON_TRY(order(number, used.front()));
  TENON_TRY(
      device.call("replay a graph", &Api::replay, first, batch.graph.get()));
  for (int64_t stream : used)
    TENON_TRY(order(used.front(), stream));
  // An event that was recorded in a capture means nothing outside it.
  for (const Command &command : batch.commands)
    if (command.kind == Command::Record)
      TENON_TRY(recordEvent(used.front(), events[command.index]));
  return {};
}
