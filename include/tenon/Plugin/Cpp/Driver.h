// Part of tenon/Plugin.h: the driver of an accelerator, as a class.

#ifndef TENON_PLUGIN_CPP_DRIVER_H
#define TENON_PLUGIN_CPP_DRIVER_H

#include "tenon/Plugin/Cpp/Basics.h"

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace tenon::plugin {

/// Derive from this, and register the class with `Plugin::addDriver<Class>`.
///
/// Each loaded model has one instance, which all its sessions share, so several
/// threads may call it at once. It is made from the device's number as an
/// `int64_t`, or else from nothing. To fail, throw; `std::bad_alloc` stands for
/// a lack of memory on the device.
class DeviceDriver {
public:
  /// A place in the device's memory.
  struct Address {
    /// From `allocate`.
    void *buffer;
    size_t offset;

    /// For a device whose buffers are plain pointers.
    template <typename T = char>
    T *data() const {
      return reinterpret_cast<T *>(static_cast<char *>(buffer) + offset);
    }
  };

  /// One run of a kernel. Each argument is a tensor or a number.
  struct Launch {
    /// The kernel's name in its module.
    std::string entry;
    std::vector<TenonDeviceArgument> arguments;
    /// All 1 for a partition.
    int64_t grid[3], block[3];

    Address tensor(size_t index) const {
      require(index < arguments.size() && arguments[index].buffer,
              "the kernel reads a tensor argument that is missing");
      return {arguments[index].buffer,
              static_cast<size_t>(arguments[index].value)};
    }
    int64_t number(size_t index) const {
      require(index < arguments.size() && !arguments[index].buffer,
              "the kernel reads a number argument that is missing");
      return arguments[index].value;
    }
  };

  /// The loaded code of a partition.
  class Module {
  public:
    virtual ~Module() = default;
    /// Returns when the work has ended. Several streams may call it at once.
    /// Only the default stream needs it.
    virtual void run(const Launch &) const {
      throw Error("the driver overrides neither Module::run nor createStream");
    }
  };

  /// Stands for all work that a stream had when it was recorded.
  using Event = std::shared_ptr<void>;

  /// A queue that works in order, and serves one session. All but `finish` may
  /// return before their work starts; host memory stays valid until it ends.
  class Stream {
  public:
    virtual ~Stream() = default;
    virtual void upload(Address to, const void *from, size_t bytes) = 0;
    virtual void download(void *to, Address from, size_t bytes) = 0;
    virtual void launch(const Module &module, Launch launch) = 0;
    virtual Event record() = 0;
    /// Later work starts after that of the event has ended.
    virtual void wait(const Event &event) = 0;
    /// Waits for all work, and throws if any has failed.
    virtual void finish() = 0;
  };

  DeviceDriver() = default;
  DeviceDriver(const DeviceDriver &) = delete;
  virtual ~DeviceDriver() = default;

  /// What users call the device.
  virtual std::string name() const = 0;
  virtual TenonDeviceTraits traits() const { return {}; }

  /// `bytes` is a positive multiple of 64. Gives memory that is aligned to as
  /// many, or any handle for it, or null if the device has too little.
  virtual void *allocate(size_t bytes) = 0;
  virtual void deallocate(void *buffer) noexcept = 0;

  /// Called once for each distinct partition, while the model loads. `code` is
  /// valid during the call.
  virtual std::unique_ptr<Module> load(std::string_view code) = 0;

  /// Each returns when the copy has ended. Only the default stream needs them.
  virtual void upload(Address /*to*/, const void * /*from*/, size_t /*bytes*/) {
    throw Error("the driver overrides neither upload nor createStream");
  }
  virtual void download(void * /*to*/, Address /*from*/, size_t /*bytes*/) {
    throw Error("the driver overrides neither download nor createStream");
  }

  /// By default a worker thread, which calls `upload`, `download` and
  /// `Module::run`. Override this to use the hardware's own queues.
  // Without `inline`, GCC would put that thread's code into every plugin.
  inline virtual std::unique_ptr<Stream> createStream();
};

namespace detail {

/// An exception, as the C interface reports it.
struct DeviceFailure {
  TenonStatus status = TENON_OK;
  char message[1024] = "";

  /// `usual` is the status of any exception but a lack of memory.
  template <typename Body>
  TenonStatus attempt(TenonStatus usual, Body body) noexcept {
    auto note = [this](TenonStatus found, const char *text) {
      std::snprintf(message, sizeof message, "%s", text);
      return status = found;
    };
    try {
      body();
      return TENON_OK;
    } catch (const DeviceFailure &failure) {
      return note(failure.status, failure.message);
    } catch (const std::bad_alloc &) {
      return note(TENON_OUT_OF_RESOURCES, "there is not enough memory");
    } catch (const std::exception &exception) {
      return note(usual, exception.what());
    } catch (...) {
      return note(usual, "it threw an exception that is not a std::exception");
    }
  }
};

/// After a failure it skips its work until `finish`, and so do the streams that
/// wait for it.
class WorkerStream final : public DeviceDriver::Stream {
  using Address = DeviceDriver::Address;
  using Event = DeviceDriver::Event;

public:
  explicit WorkerStream(DeviceDriver &driver)
      : driver(driver), worker([this] { serve(); }) {}
  ~WorkerStream() override {
    add(nullptr);
    worker.join();
  }

  void upload(Address to, const void *from, size_t bytes) override {
    addWork([this, to, from, bytes] { driver.upload(to, from, bytes); });
  }
  void download(void *to, Address from, size_t bytes) override {
    addWork([this, to, from, bytes] { driver.download(to, from, bytes); });
  }
  void launch(const DeviceDriver::Module &module,
              DeviceDriver::Launch launch) override {
    addWork([&module, launch = std::move(launch)] {
      try {
        module.run(launch);
      } catch (const std::bad_alloc &) {
        throw;
      } catch (const std::exception &exception) {
        // The host has gone on, and cannot tell which kernel it was.
        throw Error("kernel '" + launch.entry + "': " + exception.what());
      }
    });
  }
  Event record() override {
    auto mark = std::make_shared<Mark>();
    add([this, mark] { mark->reach(failure); });
    return mark;
  }
  void wait(const Event &event) override {
    addWork([event] { static_cast<Mark *>(event.get())->await(); });
  }
  void finish() override {
    auto mark = std::make_shared<Mark>();
    add([this, mark] { mark->reach(std::exchange(failure, {})); });
    mark->await();
  }

private:
  /// A place in a stream, with the failure before it, if any.
  class Mark {
  public:
    void reach(const DeviceFailure &found) {
      std::lock_guard<std::mutex> lock(mutex);
      failure = found;
      isReached = true;
      changed.notify_all();
    }
    void await() {
      std::unique_lock<std::mutex> lock(mutex);
      changed.wait(lock, [this] { return isReached; });
      if (failure.status != TENON_OK)
        throw DeviceFailure(failure);
    }

  private:
    std::mutex mutex;
    std::condition_variable changed;
    bool isReached = false;
    DeviceFailure failure;
  };

  /// An empty step ends the worker.
  void add(std::function<void()> step) {
    std::lock_guard<std::mutex> lock(mutex);
    steps.push_back(std::move(step));
    changed.notify_one();
  }

  template <typename Work>
  void addWork(Work work) {
    add([this, work = std::move(work)] {
      if (failure.status == TENON_OK)
        failure.attempt(TENON_RUN_FAILED, std::cref(work));
    });
  }

  std::function<void()> take() {
    std::unique_lock<std::mutex> lock(mutex);
    changed.wait(lock, [this] { return !steps.empty(); });
    std::function<void()> step = std::move(steps.front());
    steps.pop_front();
    return step;
  }

  void serve() {
    while (std::function<void()> step = take())
      step();
  }

  DeviceDriver &driver;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> steps;
  /// The first since `finish`. Only the worker touches it.
  DeviceFailure failure;
  std::thread worker;
};

/// Serves TenonDeviceApi with a DeviceDriver.
class DriverAdapter {
public:
  template <typename Driver>
  static TenonDeviceApi describe() {
    static_assert(std::is_base_of_v<DeviceDriver, Driver>,
                  "a driver derives from DeviceDriver");
    TenonDeviceApi api{};
    api.version = TENON_DEVICE_VERSION;
    api.open = [](TenonDevice **device) { return open<Driver>(0, device); };
    if (std::is_constructible_v<Driver, int64_t>)
      api.openAt = open<Driver>;
    describeDevice(api);
    describeStreams(api);
    return api;
  }

private:
  using Module = DeviceDriver::Module;
  using Stream = DeviceDriver::Stream;
  using Event = DeviceDriver::Event;

  struct Device {
    std::unique_ptr<DeviceDriver> driver;
    std::string name;
  };
  struct Kernel {
    const Module &module;
    std::string entry;
  };

  /// Hidden, so that each plugin has its own and can be unloaded.
  __attribute__((visibility("hidden"))) static DeviceFailure &getFailure() {
    static thread_local DeviceFailure failure;
    return failure;
  }

  template <typename Body>
  static TenonStatus attempt(Body body) {
    return getFailure().attempt(TENON_RUN_FAILED, body);
  }

  /// `make()` gives the object, or null for a lack of memory.
  template <typename Handle, typename Make>
  static TenonStatus create(Handle **handle, TenonStatus usual, Make make) {
    return getFailure().attempt(usual, [&] {
      void *object = make();
      if (!object)
        throw std::bad_alloc();
      *handle = static_cast<Handle *>(object);
    });
  }

  template <typename Object>
  static Object &as(void *handle) {
    return *static_cast<Object *>(handle);
  }
  static DeviceDriver &getDriver(TenonDevice *device) {
    return *as<Device>(device).driver;
  }
  template <typename Object, typename Handle>
  static void destroy(TenonDevice *, Handle *handle) {
    delete &as<Object>(handle);
  }

  template <typename Driver>
  static TenonStatus open([[maybe_unused]] int64_t index,
                          TenonDevice **device) {
    return create(device, TENON_UNSUPPORTED, [&] {
      auto opened = std::make_unique<Device>();
      if constexpr (std::is_constructible_v<Driver, int64_t>)
        opened->driver = std::make_unique<Driver>(index);
      else
        opened->driver = std::make_unique<Driver>();
      opened->name = opened->driver->name();
      return opened.release();
    });
  }

  static void describeDevice(TenonDeviceApi &api) {
    api.lastError = []() -> const char * { return getFailure().message; };
    api.close = [](TenonDevice *device) { delete &as<Device>(device); };
    api.getName = [](TenonDevice *device) {
      return as<Device>(device).name.c_str();
    };
    api.getTraits = [](TenonDevice *device, TenonDeviceTraits *traits) {
      return attempt([&] { *traits = getDriver(device).traits(); });
    };
    api.loadModule = [](TenonDevice *device, const char *code, size_t size,
                        TenonDeviceModule **module) {
      return create(module, TENON_UNSUPPORTED, [&] {
        return getDriver(device).load({code, size}).release();
      });
    };
    api.freeModule = destroy<Module>;
    api.createKernel = [](TenonDevice *, TenonDeviceModule *module,
                          const char *entry, TenonDeviceKernel **kernel) {
      return create(kernel, TENON_UNSUPPORTED,
                    [&] { return new Kernel{as<Module>(module), entry}; });
    };
    api.freeKernel = destroy<Kernel>;
    api.allocate = [](TenonDevice *device, size_t bytes,
                      TenonDeviceBuffer **buffer) {
      return create(buffer, TENON_OUT_OF_RESOURCES,
                    [&] { return getDriver(device).allocate(bytes); });
    };
    api.freeBuffer = [](TenonDevice *device, TenonDeviceBuffer *buffer) {
      getDriver(device).deallocate(buffer);
    };
  }

  static void describeStreams(TenonDeviceApi &api) {
    api.createStream = [](TenonDevice *device, TenonDeviceStream **stream) {
      return create(stream, TENON_OUT_OF_RESOURCES,
                    [&] { return getDriver(device).createStream().release(); });
    };
    api.freeStream = destroy<Stream>;
    api.createEvent = [](TenonDevice *, TenonDeviceEvent **event) {
      return create(event, TENON_OUT_OF_RESOURCES, [] { return new Event; });
    };
    api.freeEvent = destroy<Event>;
    api.upload = [](TenonDevice *, TenonDeviceStream *stream,
                    TenonDeviceBuffer *to, size_t offset, const void *from,
                    size_t bytes) {
      return attempt(
          [&] { as<Stream>(stream).upload({to, offset}, from, bytes); });
    };
    api.download = [](TenonDevice *, TenonDeviceStream *stream, void *to,
                      TenonDeviceBuffer *from, size_t offset, size_t bytes) {
      return attempt(
          [&] { as<Stream>(stream).download(to, {from, offset}, bytes); });
    };
    api.launch = [](TenonDevice *, TenonDeviceStream *stream,
                    const TenonDeviceLaunch *work) {
      return attempt([&] {
        const Kernel &kernel = as<Kernel>(work->kernel);
        as<Stream>(stream).launch(
            kernel.module,
            {kernel.entry,
             {work->arguments, work->arguments + work->argumentCount},
             {work->grid[0], work->grid[1], work->grid[2]},
             {work->block[0], work->block[1], work->block[2]}});
      });
    };
    api.record = [](TenonDevice *, TenonDeviceStream *stream,
                    TenonDeviceEvent *event) {
      return attempt([&] { as<Event>(event) = as<Stream>(stream).record(); });
    };
    api.wait = [](TenonDevice *, TenonDeviceStream *stream,
                  TenonDeviceEvent *event) {
      return attempt([&] {
        if (const Event &recorded = as<Event>(event))
          as<Stream>(stream).wait(recorded);
      });
    };
    api.finishStream = [](TenonDevice *, TenonDeviceStream *stream) {
      return attempt([&] { as<Stream>(stream).finish(); });
    };
  }
};

} // namespace detail

inline std::unique_ptr<DeviceDriver::Stream> DeviceDriver::createStream() {
  return std::make_unique<detail::WorkerStream>(*this);
}

} // namespace tenon::plugin

#endif // TENON_PLUGIN_CPP_DRIVER_H
