// A session's streams, events and buffers on the model's device. It serves the
// functions of TenonHostApi that drive a device, which describes them.

#ifndef TENON_LIB_RUNTIME_DEVICESESSION_H
#define TENON_LIB_RUNTIME_DEVICESESSION_H

#include "Accelerator.h"

#include <map>
#include <span>

namespace tenon::runtime {

class DeviceSession {
public:
  /// With `isTimed`, work has ended when the call that adds it returns.
  DeviceSession(const Accelerator &device, bool isTimed)
      : device(device), isTimed(isTimed),
        captures(device.canCapture() && !isTimed),
        kernels(device.kernels.size()), events(device.kernels.size()) {}

  Outcome start();
  /// Waits for all work, also after an error, and reports a check that failed.
  Outcome endRun(bool hasFailed);

  Outcome reserve(int64_t buffer, int64_t bytes);
  Outcome enqueue(int64_t index, const int64_t *args, int64_t count);
  Outcome upload(int64_t index, int64_t buffer, int64_t offset,
                 const void *from, int64_t bytes);
  Outcome download(int64_t index, int64_t buffer, int64_t offset, void *to,
                   int64_t bytes);
  Outcome record(int64_t index);
  Outcome wait(int64_t stream, int64_t index);
  Outcome finish(int64_t stream);
  Outcome copy(int64_t to, int64_t toOffset, int64_t from, int64_t fromOffset,
               int64_t bytes);

  // These too wait for all streams, before and after their work.
  /// As `reserve`, but keeps the first `kept` bytes.
  Outcome grow(int64_t buffer, int64_t bytes, int64_t kept);
  Outcome write(int64_t buffer, const void *from, int64_t bytes);
  Outcome read(int64_t buffer, void *to, int64_t bytes);

private:
  struct Stream {
    Owned<TenonDeviceStream> handle;
    /// Whether it may have work that has not ended.
    bool isBusy = false;
  };
  struct Buffer {
    Owned<TenonDeviceBuffer> handle;
    int64_t bytes = 0;
  };
  /// Work that a driver can capture.
  struct Command {
    enum Kind : uint8_t { Launch, Record, Wait } kind;
    int64_t stream, index;
    /// Where a launch's words are in its batch.
    size_t begin = 0, end = 0;

    bool operator==(const Command &) const = default;
  };
  /// The commands between two copies or waits of the host.
  struct Batch {
    std::vector<Command> commands;
    std::vector<int64_t> words;
    /// Set once the batch has come in two runs in a row.
    Owned<TenonDeviceGraph> graph;
  };

  /// The device's stream for one of the plan's. The host adds work in an order
  /// that meets every wait, so a single stream needs no events.
  int64_t mapStream(int64_t stream) const {
    return device.traits.needsOneStream ? 0 : stream;
  }
  int64_t getStreamOf(int64_t index) const {
    return mapStream(device.kernels.Get(index)->stream());
  }
  TenonDeviceBuffer *getBuffer(int64_t number) const;
  /// Gives the stream, which then counts as busy.
  Outcome use(int64_t number, TenonDeviceStream *&handle);
  Outcome recordEvent(int64_t stream, Owned<TenonDeviceEvent> &event);
  Outcome awaitEvent(int64_t stream, const Owned<TenonDeviceEvent> &event);
  /// Later work in stream `later` starts after all so far in `earlier`.
  Outcome order(int64_t earlier, int64_t later);
  /// Calls a function of the driver that copies, while no other work goes on.
  template <typename Function, typename... Arguments>
  Outcome copyAlone(std::string_view action, Function function,
                    Arguments... arguments);
  Outcome copyBetween(TenonDeviceBuffer *to, int64_t toOffset,
                      TenonDeviceBuffer *from, int64_t fromOffset,
                      int64_t bytes);
  Outcome drain(Stream &stream);
  Outcome readStatuses(int64_t stream);

  Outcome add(Command command, std::span<const int64_t> words = {});
  Outcome execute(const Command &command, const int64_t *words);
  Outcome launch(const Command &command, const int64_t *words);
  /// Hands the pending batch to the driver.
  Outcome flush();
  Outcome capture(Batch &batch);
  Outcome captureCommands(const Batch &batch);
  Outcome replay(const Batch &batch);

  const Accelerator &device;
  bool isTimed, captures;
  /// By the index of their kernel in the plan.
  std::vector<Owned<TenonDeviceKernel>> kernels;
  std::vector<Owned<TenonDeviceEvent>> events;
  /// The event of `order`.
  Owned<TenonDeviceEvent> link;
  std::map<int64_t, Stream> streams;
  std::vector<Buffer> buffers;
  std::vector<TenonDeviceArgument> arguments;

  /// A copy of the status buffer, and whether a kernel may have written that
  /// since it was last read whole.
  std::vector<int32_t> statuses;
  bool mayHaveFailed = false;

  Batch pending;
  /// The first batches of the previous run, and how many this run has had.
  std::vector<Batch> batches;
  size_t batchCount = 0;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_DEVICESESSION_H
