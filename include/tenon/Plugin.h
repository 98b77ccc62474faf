// All that a plugin includes. It needs C++17 and links to nothing:
//
//   #include "tenon/Plugin.h"
//   using namespace tenon::plugin;
//
//   TENON_PLUGIN(plugin) {
//     plugin.addNodeParser("onnx", "com.example", "Square", 1, [](Node &node) {
//       node.setOutput(node.input(0) * node.input(0));
//     });
//   }
//
//   g++ -std=c++17 -shared -fPIC -I include square.cpp -o libsquare.so
//
// docs/plugins.md is the guide.

#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include "tenon/Plugin/Cpp/CustomOp.h"
#include "tenon/Plugin/Cpp/Graph.h"
#include "tenon/Plugin/Cpp/Model.h"

namespace tenon::plugin {

/// Takes what a plugin adds. Each callback is any callable, which Tenon keeps
/// until the plugin is unloaded. The standard ops of a format have the domain
/// "".
class Plugin {
public:
  explicit Plugin(TenonRegistrar *registrar) : registrar(registrar) {}

  /// `parse(Node &)` reads the op from `version` of its domain on, until that
  /// of another plugin's parser. It goes before any built-in one.
  template <typename Parse>
  void addNodeParser(const std::string &format, const std::string &domain,
                     const std::string &type, int64_t version, Parse parse) {
    TenonExtension extension =
        describe(TENON_NODE_PARSER, domain.c_str(), type);
    extension.format = format.c_str();
    extension.version = version;
    addCallback<Node>(extension, std::move(parse));
  }

  /// Takes back this plugin's parser. If it has none, the op is not supported
  /// from `version` on, while this plugin is loaded.
  void removeNodeParser(const std::string &format, const std::string &domain,
                        const std::string &type, int64_t version) {
    TenonExtension extension =
        describe(TENON_NODE_PARSER_REMOVAL, domain.c_str(), type);
    extension.format = format.c_str();
    extension.version = version;
    registrar->add(registrar, &extension);
  }

  /// Adds or replaces the reader of a format. `recognize(std::string_view)`
  /// says whether a file's content is of that format, and `parse(Model &)`
  /// reads it.
  template <typename Recognize, typename Parse>
  void addModelParser(const std::string &format, Recognize recognize,
                      Parse parse) {
    struct Both {
      Recognize recognize;
      Parse parse;
      void operator()(Model &model) { parse(model); }
    };
    TenonExtension extension = describe(TENON_MODEL_PARSER, "", format);
    extension.format = format.c_str();
    extension.recognize = [](void *data, TenonString content) -> int32_t {
      // A test that throws on some file has not recognized it.
      try {
        return static_cast<bool>(static_cast<Both *>(data)->recognize(
            std::string_view(content.data, content.size)));
      } catch (...) {
        return 0;
      }
    };
    addCallback<Model>(extension, Both{std::move(recognize), std::move(parse)});
  }

  /// A pass runs only if it is scheduled, or named with --pass.
  class Pass {
  public:
    /// Declares what `--pass 'name{option=value}'` may set, and the pass reads
    /// with `option<T>`. `T` is bool, a number or a string, or a std::vector of
    /// numbers or strings.
    template <typename T>
    Pass addOption(const std::string &option, const T &fallback,
                   const std::string &help) const {
      struct Option : TenonPassOption {
        Attribute value;
        std::string text;
      };
      auto *kept = new Option{{}, Attribute(option, fallback), help};
      kept->fallback = kept->value.raw();
      kept->isBool = std::is_same_v<T, bool>;
      kept->help = kept->text.c_str();
      TenonExtension extension = describe(TENON_PASS_OPTION, "", name);
      extension.data = static_cast<TenonPassOption *>(kept);
      extension.release = [](void *data) {
        delete static_cast<Option *>(static_cast<TenonPassOption *>(data));
      };
      plugin.registrar->add(plugin.registrar, &extension);
      return *this;
    }

    /// At the default stage for its kind, or at the one given.
    void schedule() const { schedule(defaultStage); }
    void schedule(const std::string &stage) const {
      plugin.schedule(stage, {name});
    }

  private:
    friend Plugin;
    Pass(Plugin &plugin, std::string name, const char *defaultStage)
        : plugin(plugin), name(std::move(name)), defaultStage(defaultStage) {}

    Plugin &plugin;
    std::string name;
    const char *defaultStage;
  };

  /// `run(Graph &)` may change the graph.
  template <typename Run>
  Pass addPass(const std::string &name, Run run) {
    addCallback<Graph>(describe(TENON_GRAPH_PASS, "", name), std::move(run));
    return {*this, name, "before-infer-shape"};
  }

  /// `run(Plan &)` may set streams.
  template <typename Run>
  Pass addStreamPass(const std::string &name, Run run) {
    addCallback<Plan>(describe(TENON_STREAM_PASS, "", name), std::move(run));
    return {*this, name, "after-stream-assignment"};
  }

  /// Appends passes to a stage, which may have any of its spellings, such as
  /// "after-fusion", "kAfterInferShape" or "POSITION_END".
  void schedule(const std::string &stage,
                std::initializer_list<std::string> passes) {
    for (const std::string &name : passes) {
      TenonExtension extension = describe(TENON_SCHEDULED_PASS, "", name);
      extension.stage = stage.c_str();
      registrar->add(registrar, &extension);
    }
  }

  /// Defines a custom op by `infer(Shapes &)`. A node of this domain and type
  /// that has no parser becomes that op, with all its inputs and attributes.
  template <typename Infer>
  void addShapeRule(const std::string &domain, const std::string &type,
                    Infer infer) {
    addCallback<Shapes>(describe(TENON_SHAPE_RULE, domain.c_str(), type),
                        std::move(infer));
  }

  /// A kernel with no state. Several sessions may call `run(Call &)` at once.
  template <typename Run>
  void addKernel(const std::string &domain, const std::string &type, Run run) {
    TenonExtension extension = describe(TENON_KERNEL, domain.c_str(), type);
    extension.runInstance = [](void *data, void *, TenonKernelCall *call) {
      runKernel(*static_cast<const Run *>(data), call);
    };
    add(extension, std::move(run));
  }

  /// A kernel with state: each session has a `Kernel` for each op. It is made
  /// from `const Attributes &`, or else from nothing, and called with `Call &`.
  template <typename Kernel>
  void addKernel(const std::string &domain, const std::string &type) {
    TenonExtension extension = describe(TENON_KERNEL, domain.c_str(), type);
    extension.createInstance = [](void *, TenonKernelCall *call) {
      void *kernel = nullptr;
      detail::guard(call, call->fail, [&] {
        if constexpr (std::is_constructible_v<Kernel, const Attributes &>)
          kernel = new Kernel(Attributes(call));
        else
          kernel = new Kernel();
      });
      return kernel;
    };
    extension.runInstance = [](void *, void *kernel, TenonKernelCall *call) {
      runKernel(*static_cast<Kernel *>(kernel), call);
    };
    extension.destroyInstance = [](void *, void *kernel) {
      delete static_cast<Kernel *>(kernel);
    };
    registrar->add(registrar, &extension);
  }

  /// A driver that the runtime takes in place of its own for code of the kind
  /// "opencl" or "cuda". `driver` must live as long as the library.
  void addDriver(const std::string &kind, const TenonDeviceApi &driver) {
    TenonExtension extension = describe(TENON_DEVICE_DRIVER, "", kind);
    extension.data = const_cast<TenonDeviceApi *>(&driver);
    registrar->add(registrar, &extension);
  }

private:
  static TenonExtension describe(TenonExtensionKind kind, const char *domain,
                                 const std::string &name) {
    TenonExtension extension{};
    extension.kind = kind;
    extension.domain = domain;
    extension.name = name.c_str();
    return extension;
  }

  template <typename Kernel>
  static void runKernel(Kernel &kernel, TenonKernelCall *raw) {
    detail::guard(raw, raw->fail, [&] {
      Call call(raw);
      static_assert(std::is_void_v<decltype(kernel(call))>,
                    "a kernel returns nothing, and throws to fail");
      kernel(call);
    });
  }

  template <typename Data>
  void add(TenonExtension extension, Data data) {
    extension.data = new Data(std::move(data));
    extension.release = [](void *kept) { delete static_cast<Data *>(kept); };
    registrar->add(registrar, &extension);
  }

  template <typename Argument, typename Callback>
  void addCallback(TenonExtension extension, Callback callback) {
    static_assert(std::is_void_v<std::invoke_result_t<Callback &, Argument &>>,
                  "a callback returns nothing, and throws to fail");
    extension.run = [](void *data, TenonScope *scope) {
      detail::guard(scope, scope->api->fail, [&] {
        Argument argument(scope);
        (*static_cast<Callback *>(data))(argument);
      });
    };
    add(extension, std::move(callback));
  }

  TenonRegistrar *registrar;
};

} // namespace tenon::plugin

/// Starts the function that registers all that a library has. It runs each time
/// that a compiler or the runtime loads the library.
#define TENON_PLUGIN(NAME)                                                     \
  static void tenonRegisterPlugin(::tenon::plugin::Plugin &);                  \
  extern "C" __attribute__((visibility("default"))) int32_t                    \
  tenon_plugin_version() {                                                     \
    return TENON_PLUGIN_VERSION;                                               \
  }                                                                            \
  extern "C" __attribute__((visibility("default"))) void                       \
  tenon_plugin_register(TenonRegistrar *registrar) {                           \
    ::tenon::plugin::detail::guard(registrar, registrar->fail, [&] {           \
      ::tenon::plugin::Plugin self(registrar);                                 \
      tenonRegisterPlugin(self);                                               \
    });                                                                        \
  }                                                                            \
  static void tenonRegisterPlugin(::tenon::plugin::Plugin &NAME)

#endif // TENON_PLUGIN_H
