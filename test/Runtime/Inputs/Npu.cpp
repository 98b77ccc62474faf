// Drivers for the partitions of DeviceModel.c. A partition's code is a zero
// byte and then the factor by which it multiplies. Closing a device prints its
// counts.

#include "tenon/Plugin.h"

#include <atomic>
#include <cstdlib>
#include <cstring>

using namespace tenon::plugin;

namespace {

struct Scale : DeviceDriver::Module {
  explicit Scale(float factor) : factor(factor) {}

  void run(const DeviceDriver::Launch &launch) const override {
    const float *x = launch.tensor(0).data<float>();
    // A stream that does not wait for this one would overtake it.
    if (launch.entry == "slow")
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    float bias =
        launch.arguments.size() > 3 ? *launch.tensor(3).data<float>() : 0;
    for (int64_t i = 0; i < launch.number(2); ++i) {
      require(x[i] >= 0, "an element is negative");
      launch.tensor(1).data<float>()[i] = factor * x[i] + bias;
    }
  }

  float factor;
};

class Npu : public DeviceDriver {
public:
  explicit Npu(int64_t index) : index(index) {
    require(index < 2, "there are two NPUs");
  }
  ~Npu() override {
    std::fprintf(stderr, "%d modules, %d uploads, %d buffers left\n", modules,
                 uploads.load(), buffers.load());
  }

  std::string name() const override { return "NPU " + std::to_string(index); }
  void *allocate(size_t bytes) override {
    if (bytes > 4096)
      return nullptr;
    ++buffers;
    return std::aligned_alloc(64, bytes);
  }
  void deallocate(void *buffer) noexcept override {
    --buffers;
    std::free(buffer);
  }
  void upload(Address to, const void *from, size_t bytes) override {
    ++uploads;
    std::memcpy(to.data(), from, bytes);
  }
  void download(void *to, Address from, size_t bytes) override {
    std::memcpy(to, from.data(), bytes);
  }
  std::unique_ptr<Module> load(std::string_view code) override {
    require(code.size() == 2 && code[0] == 0, "this is not the NPU's code");
    ++modules;
    return std::make_unique<Scale>(code[1]);
  }

private:
  int64_t index;
  int modules = 0;
  std::atomic<int> uploads = 0, buffers = 0;
};

/// A single device with queues of its own, which work at once.
struct Queued : Npu {
  struct Queue : Stream {
    void upload(Address to, const void *from, size_t bytes) override {
      std::memcpy(to.data(), from, bytes);
    }
    void download(void *to, Address from, size_t bytes) override {
      std::memcpy(to, from.data(), bytes);
    }
    void launch(const Module &module, Launch launch) override {
      module.run(launch);
    }
    Event record() override { return nullptr; }
    void wait(const Event &) override {}
    void finish() override {}
  };

  Queued() : Npu(0) {}
  std::unique_ptr<Stream> createStream() override {
    return std::make_unique<Queue>();
  }
};

} // namespace

TENON_PLUGIN(plugin) {
  plugin.addDriver<Npu>("npu");
  plugin.addDriver<Queued>("npu2");
}
