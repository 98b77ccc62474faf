// Buffers, copies, launches and waits on a device. DeviceGraphs.cpp has the
// batches that a driver captures and replays.

#include "DeviceSession.h"

#include "tenon/Runtime/HostApi.h"

#include <algorithm>

using namespace tenon;
using namespace tenon::runtime;
using Api = TenonDeviceApi;

static bool hasChecks(const schema::Kernel *kernel) {
  return kernel->checks() && kernel->checks()->size() != 0;
}

Outcome DeviceSession::start() {
  for (size_t i = 0; i < kernels.size(); ++i)
    if (const schema::Kernel *kernel = device.kernels.Get(i);
        Accelerator::runs(*kernel))
      TENON_TRY(device.createKernel(kernels[i], *kernel));
  buffers.resize(TENON_FIRST_FREE_BUFFER);
  return {};
}

Outcome DeviceSession::endRun(bool hasFailed) {
  Outcome outcome = finish(TENON_ALL_STREAMS);
  batchCount = 0;
  if (!outcome.failed() && mayHaveFailed)
    outcome = readStatuses(0);
  if (hasFailed || outcome.failed()) {
    batches.clear();
    buffers[TENON_STATUS_BUFFER] = {};
  }
  mayHaveFailed = false;
  return outcome;
}

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

Outcome DeviceSession::use(int64_t number, TenonDeviceStream *&handle) {
  Stream &stream = streams[number];
  if (!stream.handle)
    TENON_TRY(device.createStream(stream.handle));
  stream.isBusy = true;
  handle = stream.handle.get();
  return {};
}

Outcome DeviceSession::recordEvent(int64_t stream,
                                   Owned<TenonDeviceEvent> &event) {
  TenonDeviceStream *handle = nullptr;
  TENON_TRY(use(stream, handle));
  if (!event)
    TENON_TRY(device.create(event, &Api::freeEvent, "create an event",
                            &Api::createEvent));
  return device.call("record an event", &Api::record, handle, event.get());
}

Outcome DeviceSession::awaitEvent(int64_t stream,
                                  const Owned<TenonDeviceEvent> &event) {
  TenonDeviceStream *handle = nullptr;
  TENON_TRY(use(stream, handle));
  return device.call("wait for an event", &Api::wait, handle, event.get());
}

Outcome DeviceSession::record(int64_t index) {
  if (device.traits.needsOneStream)
    return {};
  return add({Command::Record, getStreamOf(index), index});
}

Outcome DeviceSession::wait(int64_t stream, int64_t index) {
  if (device.traits.needsOneStream)
    return {};
  return add({Command::Wait, stream, index});
}

Outcome DeviceSession::drain(Stream &stream) {
  if (!std::exchange(stream.isBusy, false))
    return {};
  return device.call("finish its work", &Api::finishStream,
                     stream.handle.get());
}

/// Goes on after an error, as no copy may outlive the run.
Outcome DeviceSession::finish(int64_t stream) {
  Outcome first = flush();
  for (auto &[number, state] : streams)
    if (stream == TENON_ALL_STREAMS || mapStream(stream) == number)
      if (Outcome drained = drain(state); !first.failed())
        first = std::move(drained);
  return first;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

TenonDeviceBuffer *DeviceSession::getBuffer(int64_t number) const {
  return number == TENON_NO_BUFFER        ? nullptr
         : number == TENON_WEIGHTS_BUFFER ? device.weights.get()
                                          : buffers[number].handle.get();
}

Outcome DeviceSession::reserve(int64_t number, int64_t bytes) {
  if (bytes < 0)
    return refuseNegativeSize();
  buffers.resize(std::max<size_t>(buffers.size(), number + 1));
  Buffer &buffer = buffers[number];
  if (buffer.handle && bytes <= buffer.bytes)
    return {};
  if (buffer.handle) {
    // Work in a stream, or a graph, may refer to the old memory.
    TENON_TRY(finish(TENON_ALL_STREAMS));
    batches.clear();
    // Sizes that creep up should not allocate on every run, if there is room.
    buffer.bytes += buffer.bytes / 2;
    if (buffer.bytes > bytes &&
        !device.allocate(buffer.handle, buffer.bytes).failed())
      return {};
  }
  buffer.bytes = bytes;
  return device.allocate(buffer.handle, bytes);
}

Outcome DeviceSession::upload(int64_t index, int64_t buffer, int64_t offset,
                              const void *from, int64_t bytes) {
  if (bytes == 0)
    return {};
  TenonDeviceStream *stream = nullptr;
  TENON_TRY(flush());
  TENON_TRY(use(getStreamOf(index), stream));
  TENON_TRY(device.call("upload a tensor", &Api::upload, stream,
                        getBuffer(buffer), offset, from, bytes));
  return isTimed ? finish(getStreamOf(index)) : Outcome();
}

Outcome DeviceSession::download(int64_t index, int64_t buffer, int64_t offset,
                                void *to, int64_t bytes) {
  int64_t number = getStreamOf(index);
  TenonDeviceStream *stream = nullptr;
  TENON_TRY(flush());
  TENON_TRY(use(number, stream));
  if (bytes != 0)
    TENON_TRY(device.call("download a tensor", &Api::download, stream, to,
                          getBuffer(buffer), offset, bytes));
  // What follows from a failed check must not reach the host's code.
  return mayHaveFailed ? readStatuses(number) : finish(number);
}

template <typename Function, typename... Arguments>
Outcome DeviceSession::copyAlone(std::string_view action, Function function,
                                 Arguments... arguments) {
  TenonDeviceStream *stream = nullptr;
  TENON_TRY(finish(TENON_ALL_STREAMS));
  TENON_TRY(use(0, stream));
  TENON_TRY(device.call(action, function, stream, arguments...));
  return finish(0);
}

Outcome DeviceSession::copyBetween(TenonDeviceBuffer *to, int64_t toOffset,
                                   TenonDeviceBuffer *from, int64_t fromOffset,
                                   int64_t bytes) {
  constexpr std::string_view action = "copy a tensor";
  if (bytes == 0)
    return {};
  if (device.canCopy())
    return copyAlone(action, &Api::copy, to, toOffset, from, fromOffset, bytes);
  std::vector<char> staged(bytes);
  TENON_TRY(copyAlone(action, &Api::download, staged.data(), from, fromOffset,
                      bytes));
  return copyAlone(action, &Api::upload, to, toOffset, staged.data(), bytes);
}

Outcome DeviceSession::copy(int64_t to, int64_t toOffset, int64_t from,
                            int64_t fromOffset, int64_t bytes) {
  return copyBetween(getBuffer(to), toOffset, getBuffer(from), fromOffset,
                     bytes);
}

Outcome DeviceSession::grow(int64_t number, int64_t bytes, int64_t kept) {
  if (kept == 0 || bytes <= buffers[number].bytes)
    return reserve(number, bytes);
  Buffer larger{.bytes = std::max(bytes, 2 * buffers[number].bytes)};
  if (device.allocate(larger.handle, larger.bytes).failed())
    TENON_TRY(device.allocate(larger.handle, larger.bytes = bytes));
  TENON_TRY(copyBetween(larger.handle.get(), 0, getBuffer(number), 0, kept));
  batches.clear();
  buffers[number] = std::move(larger);
  return {};
}

Outcome DeviceSession::write(int64_t number, const void *from, int64_t bytes) {
  TENON_TRY(reserve(number, bytes));
  return bytes ? copyAlone("upload a state", &Api::upload, getBuffer(number), 0,
                           from, bytes)
               : Outcome();
}

Outcome DeviceSession::read(int64_t number, void *to, int64_t bytes) {
  return bytes ? copyAlone("download a state", &Api::download, to,
                           getBuffer(number), 0, bytes)
               : Outcome();
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

/// Ends the work of `stream`, and reports the first kernel that has failed.
Outcome DeviceSession::readStatuses(int64_t stream) {
  TenonDeviceStream *handle = nullptr;
  TENON_TRY(use(stream, handle));
  TENON_TRY(device.call("report its checks", &Api::download, handle,
                        statuses.data(), getBuffer(TENON_STATUS_BUFFER), 0,
                        statuses.size() * sizeof(int32_t)));
  TENON_TRY(finish(stream));
  for (size_t i = 0; i < statuses.size(); ++i)
    if (const schema::Kernel *kernel = device.kernels.Get(i);
        statuses[i] != 0 && hasChecks(kernel)) {
      size_t number = std::min<size_t>(statuses[i], kernel->checks()->size());
      return {TENON_RUN_FAILED, kernel->checks()->Get(number - 1)->c_str()};
    }
  mayHaveFailed = std::ranges::any_of(
      streams, [](const auto &entry) { return entry.second.isBusy; });
  return {};
}

Outcome DeviceSession::enqueue(int64_t index, const int64_t *args,
                               int64_t count) {
  if (std::any_of(args, args + 3, [](int64_t blocks) { return blocks <= 0; }))
    return {};
  if (hasChecks(device.kernels.Get(index))) {
    if (Buffer &buffer = buffers[TENON_STATUS_BUFFER]; buffer.bytes == 0) {
      statuses.assign(kernels.size(), 0);
      size_t bytes = statuses.size() * sizeof(int32_t);
      TENON_TRY(device.store(
          buffer.handle, {reinterpret_cast<char *>(statuses.data()), bytes}));
      buffer.bytes = bytes;
    }
    mayHaveFailed = true;
  }
  int64_t stream = getStreamOf(index);
  TENON_TRY(add({Command::Launch, stream, index}, {args, args + count}));
  return isTimed ? finish(stream) : Outcome();
}

Outcome DeviceSession::launch(const Command &command, const int64_t *words) {
  const int64_t *args = words + command.begin;
  arguments.clear();
  for (const int64_t *pair = args + 6; pair < words + command.end; pair += 2)
    arguments.push_back({getBuffer(pair[0]), pair[1]});
  TenonDeviceLaunch work{kernels[command.index].get(),
                         {args[0], args[1], args[2]},
                         {args[3], args[4], args[5]},
                         arguments.data(),
                         arguments.size()};
  TenonDeviceStream *stream = nullptr;
  TENON_TRY(use(command.stream, stream));
  Outcome outcome = device.call("launch it", &Api::launch, stream, &work);
  if (outcome.failed())
    return {outcome.status, "kernel '",
            device.kernels.Get(command.index)->name()->c_str(),
            "': ", outcome.message};
  return {};
}

Outcome DeviceSession::execute(const Command &command, const int64_t *words) {
  if (command.kind == Command::Launch)
    return launch(command, words);
  return command.kind == Command::Record
             ? recordEvent(command.stream, events[command.index])
             : awaitEvent(command.stream, events[command.index]);
}
