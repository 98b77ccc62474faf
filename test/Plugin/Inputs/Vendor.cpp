// A vendor's plugin: a driver, a custom op and a pass that pins nodes.
//
// The driver hands its work to Tenon's OpenCL driver, but as late as streams
// and events allow, so that a missing wait gives a wrong result. It also
// captures graphs, by CUDA's rules. When a device closes, it prints how often
// it did what. VENDOR_FAIL=CALL:N makes the Nth call of that kind fail.

#include "../../../lib/Runtime/OpenCL/Driver.h"
#include "tenon/Plugin.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <utility>

using namespace tenon::plugin;

namespace {

const TenonDeviceApi &real = tenon::opencl::getDriver();

struct Stream {
  void runUntil(size_t end) {
    while (done < end)
      work[done++]();
  }

  std::deque<std::function<void()>> work;
  size_t done = 0;
};

/// All that a stream had been given when an event was recorded.
struct Mark {
  std::shared_ptr<Stream> stream;
  size_t end = 0;
  /// The capture that it was recorded in, or 0.
  int capture = 0;
};

/// The streams of a capture. Only what the first waits for is ever run.
using Capture = std::vector<std::shared_ptr<Stream>>;

/// The tests open one device at a time, from one thread.
struct {
  /// The one stream of the real device, which does all the work.
  TenonDeviceStream *queue = nullptr;
  std::map<std::string, int> counts;
  std::string error;
  int capture = 0;
  /// What stands in for each stream that has joined the capture.
  std::map<TenonDeviceStream *, std::shared_ptr<Stream>> captured;
} state;

template <typename Type, typename Handle>
Type &as(Handle *handle) {
  return *reinterpret_cast<Type *>(handle);
}

template <typename Handle, typename Type>
TenonStatus give(Handle **handle, Type value) {
  *handle = reinterpret_cast<Handle *>(new Type(std::move(value)));
  return TENON_OK;
}

TenonStatus refuse(const std::string &message,
                   TenonStatus status = TENON_RUN_FAILED) {
  state.error = message;
  return status;
}

/// Counts a call, and says whether it is the one to fail.
bool fails(const std::string &call) {
  const char *setting = std::getenv("VENDOR_FAIL");
  std::string name = call + ":" + std::to_string(++state.counts[call]);
  return setting && name == setting;
}

std::shared_ptr<Stream> find(TenonDeviceStream *stream) {
  auto found = state.captured.find(stream);
  return found != state.captured.end() ? found->second
                                       : as<std::shared_ptr<Stream>>(stream);
}

TenonStatus add(TenonDevice *device, TenonDeviceStream *stream,
                std::function<TenonStatus()> work) {
  if (state.capture && !state.captured.count(stream))
    return refuse("a stream has not joined the capture");
  find(stream)->work.emplace_back([device, work = std::move(work)] {
    if (work() || real.finishStream(device, state.queue))
      std::abort();
  });
  return TENON_OK;
}

TenonStatus openDevice(TenonDevice **device) {
  state = {};
  if (fails("open"))
    return refuse("the card is unplugged", TENON_UNSUPPORTED);
  if (real.open(device) || real.createStream(*device, &state.queue))
    return refuse(real.lastError());
  return TENON_OK;
}

void closeDevice(TenonDevice *device) {
  for (const auto &[call, count] : state.counts)
    std::fprintf(stderr, "vendor: %s %d\n", call.c_str(), count);
  real.freeStream(device, state.queue);
  real.close(device);
}

TenonStatus launch(TenonDevice *device, TenonDeviceStream *stream,
                   const TenonDeviceLaunch *given) {
  if (fails("launch"))
    return refuse("the card is on fire");
  std::vector arguments(given->arguments,
                        given->arguments + given->argumentCount);
  return add(device, stream, [device, work = *given, arguments]() mutable {
    work.arguments = arguments.data();
    return real.launch(device, state.queue, &work);
  });
}

TenonStatus wait(TenonDevice *device, TenonDeviceStream *stream,
                 TenonDeviceEvent *event) {
  Mark mark = as<Mark>(event);
  if (!mark.stream || mark.capture != state.capture)
    return refuse("the event was not recorded here");
  if (state.capture)
    state.captured.try_emplace(stream, std::make_shared<Stream>());
  // The runtime keeps a stream, and a graph its own, while they have work.
  return add(device, stream, [other = mark.stream.get(), end = mark.end] {
    other->runUntil(end);
    return TENON_OK;
  });
}

TenonStatus endCapture(TenonDevice *, TenonDeviceStream *stream,
                       TenonDeviceGraph **made) {
  Capture graph{find(stream)};
  for (const auto &entry : std::exchange(state.captured, {}))
    graph.push_back(entry.second);
  state.capture = 0;
  return give(made, graph);
}

TenonStatus replay(TenonDevice *device, TenonDeviceStream *stream,
                   TenonDeviceGraph *graph) {
  ++state.counts["replay"];
  return add(device, stream, [streams = &as<Capture>(graph)] {
    for (const auto &part : *streams)
      part->done = 0;
    streams->front()->runUntil(streams->front()->work.size());
    return TENON_OK;
  });
}

TenonDeviceApi makeDriver() {
  TenonDeviceApi api = real;
  api.lastError = [] { return state.error.c_str(); };
  api.open = openDevice;
  api.close = closeDevice;
  // It has one device, no limits, and as many streams as the plan.
  api.openAt = nullptr;
  api.getTraits = nullptr;
  api.copy = nullptr;
  api.getName = [](auto *) { return "Lazy 9000"; };
  api.allocate = [](auto *device, size_t bytes, auto **buffer) {
    return fails("allocate") ? refuse("it is full", TENON_OUT_OF_RESOURCES)
                             : real.allocate(device, bytes, buffer);
  };
  api.freeBuffer = [](auto *device, auto *buffer) {
    ++state.counts["free"];
    real.freeBuffer(device, buffer);
  };
  api.createStream = [](auto *, auto **stream) {
    return give(stream, std::make_shared<Stream>());
  };
  api.freeStream = [](auto *, auto *stream) {
    delete &as<std::shared_ptr<Stream>>(stream);
  };
  api.createEvent = [](auto *, auto **event) { return give(event, Mark()); };
  api.freeEvent = [](auto *, auto *event) { delete &as<Mark>(event); };
  api.upload = [](auto *device, auto *stream, auto... rest) {
    ++state.counts["upload"];
    return add(device, stream,
               [=] { return real.upload(device, state.queue, rest...); });
  };
  api.download = [](auto *device, auto *stream, auto... rest) {
    ++state.counts["download"];
    return add(device, stream,
               [=] { return real.download(device, state.queue, rest...); });
  };
  api.launch = launch;
  api.record = [](auto *, auto *stream, auto *event) {
    as<Mark>(event) = {find(stream), find(stream)->work.size(),
                       state.captured.count(stream) ? state.capture : 0};
    return TENON_OK;
  };
  api.wait = wait;
  api.finishStream = [](auto *, auto *stream) {
    find(stream)->runUntil(find(stream)->work.size());
    return fails("finish") ? refuse("a kernel hung") : TENON_OK;
  };
  api.beginCapture = [](auto *, auto *stream) {
    state.capture = ++state.counts["capture"];
    state.captured[stream] = std::make_shared<Stream>();
    return TENON_OK;
  };
  api.endCapture = endCapture;
  api.replay = replay;
  api.freeGraph = [](auto *, auto *graph) { delete &as<Capture>(graph); };
  return api;
}

} // namespace

TENON_PLUGIN(plugin) {
  static const TenonDeviceApi driver = makeDriver();
  plugin.addDriver("opencl", driver);

  plugin.addShapeRule("vendor", "Reverse",
                      [](Shapes &op) { op.addOutput(op.requireSameInputs()); });
  plugin.addKernel("vendor", "Reverse", [](Call &call) {
    const float *x = call.input(0).data<float>();
    std::reverse_copy(x, x + call.input(0).size(), call.output().data<float>());
  });

  plugin.addPass("TanhOnCpu", [](Graph &graph) {
    for (const Op &op : graph.ops())
      if (op.kind() == "tanh")
        op.setDevice("cpu");
  });
}
