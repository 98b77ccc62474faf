// The functions of TenonCompilerApi, for Python. Handles cross as integers, an
// extent as (value, handle), and an attribute as (name, kind, list).

#include "Scope.h"
#include "Threads.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <optional>
#include <span>

using namespace tenon;
using namespace tenon::python;

using Api = TenonCompilerApi;
using Handles = std::vector<int64_t>;
using Extent = std::pair<int64_t, int64_t>;
using Extents = std::vector<Extent>;

static TenonExtent unwrap(Extent extent) {
  return {extent.first, extent.second};
}

static std::vector<TenonExtent> unwrap(const Extents &extents) {
  std::vector<TenonExtent> list;
  list.reserve(extents.size());
  for (Extent extent : extents)
    list.push_back(unwrap(extent));
  return list;
}

static Extents wrap(const TenonExtent *list, size_t count) {
  Extents extents;
  for (auto [value, handle] : std::span(list, count))
    extents.emplace_back(value, handle);
  return extents;
}

template <typename T>
static std::span<const T> getAll(const TenonAttribute &attribute) {
  return {static_cast<const T *>(attribute.data), attribute.count};
}

static nb::tuple wrap(const TenonAttribute &attribute) {
  nb::list items;
  switch (attribute.kind) {
  case TENON_ATTRIBUTE_FLOAT:
  case TENON_ATTRIBUTE_FLOATS:
    for (double number : getAll<double>(attribute))
      items.append(number);
    break;
  case TENON_ATTRIBUTE_STRING:
  case TENON_ATTRIBUTE_STRINGS:
    for (auto [data, size] : getAll<TenonString>(attribute))
      items.append(toPython(std::string_view(data, size)));
    break;
  case TENON_ATTRIBUTE_TENSOR:
    items.append(toPython(getAll<TenonTensor>(attribute).front()));
    break;
  case TENON_ATTRIBUTE_EXTENTS:
    for (auto [value, handle] : getAll<TenonExtent>(attribute))
      items.append(Extent(value, handle));
    break;
  default:
    for (int64_t number : getAll<int64_t>(attribute))
      items.append(number);
  }
  return nb::make_tuple(toPython(attribute.name), attribute.kind, items);
}

namespace {
/// Owns what a TenonAttribute points to.
class AttributeArgument {
public:
  explicit AttributeArgument(nb::handle given);
  AttributeArgument(const AttributeArgument &) = delete;

  TenonAttribute view;

private:
  std::string name;
  std::vector<int64_t> ints;
  std::vector<double> floats;
  std::deque<std::string> texts;
  std::vector<TenonString> strings;
  std::vector<TenonExtent> extents;
  std::optional<TensorArgument> array;
  TenonTensor tensor{};
};

/// Python may keep this object past the callback, which then refuses its use.
struct Scope {
  TenonScope *scope;

  template <auto Function, typename... Arguments>
  auto call(Arguments... arguments) const {
    if (!scope)
      raiseError("a node, op or value was used after its callback had ended");
    auto check = [this] {
      if (scope->failed)
        raiseError("the call has failed; the compilation's error says why");
    };
    if constexpr (std::is_void_v<decltype((scope->api->*Function)(
                      scope, arguments...))>) {
      (scope->api->*Function)(scope, arguments...);
      check();
    } else {
      auto result = (scope->api->*Function)(scope, arguments...);
      check();
      return result;
    }
  }

  template <auto Function>
  Extents getExtents(int64_t value) const {
    size_t count = 0;
    const TenonExtent *list = call<Function>(value, &count);
    return wrap(list, count);
  }

  Handles create(nb::handle domain, nb::handle name, const Handles &inputs,
                 const nb::list &attributes, size_t count) const {
    std::deque<AttributeArgument> owners;
    std::vector<TenonAttribute> views;
    for (nb::handle attribute : attributes)
      views.push_back(owners.emplace_back(attribute).view);
    const TenonValue *results = call<&Api::create>(
        domain.is_none() ? nullptr : fromPython(domain).c_str(),
        fromPython(name).c_str(), inputs.data(), inputs.size(), views.data(),
        views.size(), count);
    return {results, results + count};
  }
};
} // namespace

AttributeArgument::AttributeArgument(nb::handle given)
    : name(fromPython(given[0])) {
  auto items = nb::cast<nb::list>(given[2]);
  view = {name.c_str(), nb::cast<int32_t>(given[1]), items.size()};
  switch (view.kind) {
  case TENON_ATTRIBUTE_FLOAT:
  case TENON_ATTRIBUTE_FLOATS:
    floats = nb::cast<std::vector<double>>(items);
    view.data = floats.data();
    break;
  case TENON_ATTRIBUTE_STRING:
  case TENON_ATTRIBUTE_STRINGS:
    for (nb::handle item : items) {
      const std::string &text = texts.emplace_back(fromPython(item));
      strings.push_back({text.data(), text.size()});
    }
    view.data = strings.data();
    break;
  case TENON_ATTRIBUTE_TENSOR:
    tensor = array.emplace(items[0]).view();
    view.data = &tensor;
    break;
  case TENON_ATTRIBUTE_EXTENTS:
    extents = unwrap(nb::cast<Extents>(items));
    view.data = extents.data();
    break;
  default:
    ints = nb::cast<Handles>(items);
    view.data = ints.data();
  }
}

std::shared_ptr<TenonPassOption> python::makePassOption(nb::handle given) {
  struct Option : TenonPassOption {
    explicit Option(nb::handle given)
        : TenonPassOption{}, value(given[0]), text(fromPython(given[2])) {
      fallback = value.view;
      isBool = nb::cast<bool>(given[1]);
      help = text.c_str();
    }
    AttributeArgument value;
    std::string text;
  };
  return std::make_shared<Option>(given);
}

void python::runCallback(void *function, TenonScope *scope) noexcept {
  // The function may wait for a fork, and holds the GIL when it calls back.
  BusyScope idle(false);
  nb::gil_scoped_acquire gil;
  nb::object wrapper;
  try {
    wrapper = nb::cast(Scope{scope});
    nb::object problem = nb::handle(static_cast<PyObject *>(function))(wrapper);
    if (!problem.is_none())
      scope->api->fail(scope, fromPython(problem).c_str());
  } catch (const std::exception &exception) {
    scope->api->fail(scope, exception.what());
  }
  if (wrapper.is_valid())
    nb::inst_ptr<Scope>(wrapper)->scope = nullptr;
}

/// Binds a function whose arguments and result are all numbers.
template <auto Function, typename... Arguments>
static auto forward(const Scope &self, Arguments... arguments) {
  return self.call<Function>(arguments...);
}

template <auto Function>
static void require(const Scope &self, Extent lhs, Extent rhs,
                    nb::handle message) {
  self.call<Function>(unwrap(lhs), unwrap(rhs), fromPython(message).c_str());
}

static void bindReading(nb::class_<Scope> &scope) {
  scope.def("get_number", &forward<&Api::getNumber, int32_t, int64_t>)
      .def("get_input", &forward<&Api::getInput, size_t>)
      .def("get_shape", &Scope::getExtents<&Api::getShape>)
      .def("get_text",
           [](const Scope &self, int32_t which, int64_t handle) {
             auto [data, size] = self.call<&Api::getText>(which, handle);
             return toPython(std::string_view(data, size));
           })
      .def("get_list",
           [](const Scope &self, int32_t which, int64_t handle) {
             size_t count = 0;
             auto *list = self.call<&Api::getList>(which, handle, &count);
             return Handles(list, list + count);
           })
      .def("get_constant",
           [](const Scope &self, int64_t value) {
             return wrap(*self.call<&Api::getConstant>(value));
           })
      .def("find_attribute",
           [](const Scope &self, int64_t op, nb::handle name) {
             const TenonAttribute *found =
                 self.call<&Api::findAttribute>(op, fromPython(name).c_str());
             return found ? nb::object(wrap(*found)) : nb::none();
           })
      .def("get_attributes",
           [](const Scope &self, int64_t op) {
             size_t count = 0;
             auto *first = self.call<&Api::getAttributes>(op, &count);
             nb::list all;
             for (const TenonAttribute &attribute : std::span(first, count))
               all.append(wrap(attribute));
             return all;
           })
      .def("combine_extents",
           [](const Scope &self, int32_t operation, Extent lhs, Extent rhs) {
             auto [value, handle] = self.call<&Api::combineExtents>(
                 operation, unwrap(lhs), unwrap(rhs));
             return Extent(value, handle);
           });
}

static void bindWriting(nb::class_<Scope> &scope) {
  scope
      .def("create", &Scope::create, nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg())
      .def("to_extents", &Scope::getExtents<&Api::toExtents>)
      .def("set_output", &forward<&Api::setOutput, size_t, int64_t>)
      .def("insert_before", &forward<&Api::insertBefore, int64_t>)
      .def("replace", &forward<&Api::replace, int64_t, int64_t>)
      .def("set_input", &forward<&Api::setInput, int64_t, size_t, int64_t>)
      .def("erase", &forward<&Api::erase, int64_t>)
      .def("infer_shapes", &forward<&Api::inferShapes, int64_t>)
      .def("set_stream", &forward<&Api::setStream, int64_t, int64_t>)
      .def("capture", &forward<&Api::capture, int64_t, int64_t>)
      .def("inline_subgraph",
           [](const Scope &self, nb::handle name, const Handles &inputs) {
             size_t count = 0;
             auto *outputs = self.call<&Api::inlineSubgraph>(
                 fromPython(name).c_str(), inputs.data(), inputs.size(),
                 &count);
             return Handles(outputs, outputs + count);
           })
      .def("require_equal", &require<&Api::requireEqual>)
      .def("require_at_most", &require<&Api::requireAtMost>)
      .def("warn",
           [](const Scope &self, nb::handle message) {
             self.call<&Api::warn>(fromPython(message).c_str());
           })
      .def("set_device",
           [](const Scope &self, int64_t op, nb::handle device) {
             self.call<&Api::setDevice>(op, fromPython(device).c_str());
           })
      .def("declare_tolerance",
           [](const Scope &self, double share) {
             self.call<&Api::declareTolerance>(share);
           })
      .def("from_extents",
           [](const Scope &self, const Extents &list) {
             return self.call<&Api::fromExtents>(unwrap(list).data(),
                                                 list.size());
           })
      .def("set_attribute",
           [](const Scope &self, int64_t op, nb::handle attribute) {
             AttributeArgument owner(attribute);
             self.call<&Api::setAttribute>(op, &owner.view);
           })
      .def("add_result", [](const Scope &self, int32_t dtype,
                            const Extents &shape) {
        self.call<&Api::addResult>(dtype, unwrap(shape).data(), shape.size());
      });
}

static void bindModelParsing(nb::class_<Scope> &scope) {
  scope
      .def("add_input",
           [](const Scope &self, nb::handle name, int32_t dtype,
              const nb::list &shape) {
             std::deque<std::string> symbols;
             std::vector<TenonDimension> list;
             for (nb::handle extent : shape)
               list.push_back(
                   nb::isinstance<nb::str>(extent)
                       ? TenonDimension{-1,
                                        symbols.emplace_back(fromPython(extent))
                                            .c_str()}
                       : TenonDimension{nb::cast<int64_t>(extent), ""});
             self.call<&Api::addInput>(fromPython(name).c_str(), dtype,
                                       list.data(), list.size());
           })
      .def("add_constant",
           [](const Scope &self, nb::handle attribute) {
             AttributeArgument owner(attribute);
             self.call<&Api::addConstant>(&owner.view);
           })
      .def("add_node",
           [](const Scope &self, nb::handle name, nb::handle type,
              const nb::list &inputs, const nb::list &outputs) {
             std::deque<std::string> texts;
             auto keep = [&](nb::handle text) {
               return texts.emplace_back(fromPython(text)).c_str();
             };
             std::vector<const char *> names;
             for (const nb::list *list : {&inputs, &outputs})
               for (nb::handle tensor : *list)
                 names.push_back(keep(tensor));
             TenonSourceNode node{keep(name),
                                  "",
                                  keep(type),
                                  1,
                                  names.data(),
                                  inputs.size(),
                                  names.data() + inputs.size(),
                                  outputs.size()};
             self.call<&Api::addNode>(&node);
           })
      .def("add_output", [](const Scope &self, nb::handle name) {
        self.call<&Api::addOutput>(fromPython(name).c_str());
      });
}

void python::bindScope(nb::module_ &module) {
  nb::class_<Scope> scope(module, "Scope");
  bindReading(scope);
  bindWriting(scope);
  bindModelParsing(scope);
}
