// Turns Python's arguments into a request for the compiler, and back.

#include "Compilation.h"
#include "Model.h"
#include "Scope.h"

#include "tenon/Commands/Embedding.h"

#include <deque>

using namespace tenon;
using namespace tenon::python;

static const char *getName(cli::Kind kind) {
  switch (kind) {
  case cli::Kind::Switch:
    return "switch";
  case cli::Kind::Integer:
    return "integer";
  case cli::Kind::Text:
    return "text";
  case cli::Kind::Choice:
    return "choice";
  case cli::Kind::InputPath:
  case cli::Kind::OutputPath:
    return "path";
  case cli::Kind::Plugin:
    return "plugin";
  case cli::Kind::Shape:
    return "shape";
  case cli::Kind::Pipeline:
    return "pipeline";
  case cli::Kind::Constant:
    return "constant";
  case cli::Kind::Sample:
    return "sample";
  }
  return "";
}

/// Each row holds the fields of `tenon._options.Flag`.
static nb::list listFlags() {
  nb::list list;
  for (const cli::Flag &flag : driver::describeCompileFlags())
    list.append(nb::make_tuple(flag.name.c_str(), flag.getKeyword().c_str(),
                               getName(flag.getType().kind),
                               flag.getType().form == cli::Form::List,
                               flag.value.c_str(), flag.help.c_str()));
  return list;
}

/// `plugins` holds (name, extensions), and each extension is (kind, format,
/// domain, name, stage, version, function or option). Gives the model or None,
/// the declared signature or None, and the messages.
static nb::tuple compile(nb::handle path, nb::handle content,
                         const nb::list &flags, const nb::dict &frozen,
                         const nb::list &plugins, nb::handle cache) {
  driver::EmbeddedRequest request{.path = fromPython(path),
                                  .cacheFolder = fromPython(cache)};
  if (!content.is_none()) {
    auto bytes = nb::cast<nb::bytes>(content);
    request.content = {bytes.c_str(), bytes.size()};
  }
  for (nb::handle flag : flags)
    request.flags.push_back(fromPython(flag));
  for (auto [name, value] : frozen) {
    TensorArgument argument(value);
    TenonTensor tensor = argument.view();
    std::string_view bytes = argument.bytes();
    request.frozenInputs.push_back(
        {fromPython(name), "",
         HostTensor{.dtype = static_cast<TenonDataType>(tensor.dtype),
                    .shape = {tensor.shape, tensor.shape + tensor.rank},
                    .data = {bytes.begin(), bytes.end()}}});
  }
  std::deque<std::string> texts;
  auto keep = [&](nb::handle text) {
    return texts.emplace_back(fromPython(text)).c_str();
  };
  std::vector<std::shared_ptr<TenonPassOption>> options;
  auto getData = [&](nb::handle row) -> void * {
    if (nb::cast<int32_t>(row[0]) == TENON_PASS_OPTION)
      return options.emplace_back(makePassOption(row[6])).get();
    return nb::object(row[6]).ptr();
  };
  for (nb::handle plugin : plugins) {
    auto &added = request.plugins.emplace_back(fromPython(plugin[0]));
    for (nb::handle row : nb::cast<nb::list>(plugin[1]))
      added.extensions.push_back({.kind = nb::cast<int32_t>(row[0]),
                                  .format = keep(row[1]),
                                  .domain = keep(row[2]),
                                  .name = keep(row[3]),
                                  .stage = keep(row[4]),
                                  .version = nb::cast<int64_t>(row[5]),
                                  .data = getData(row),
                                  .run = runCallback});
  }

  driver::EmbeddedResult result = runCompilation(std::move(request), content);
  nb::object model = nb::none();
  if (result.file)
    model = nb::cast(new Model(fromPython(path), std::move(*result.file),
                               std::move(result.libraries)),
                     nb::rv_policy::take_ownership);
  return nb::make_tuple(model,
                        result.declared
                            ? nb::object(describeSignature(*result.declared))
                            : nb::none(),
                        toPython(result.messages));
}

void python::bindCompiler(nb::module_ &module) {
  module.def("list_flags", listFlags);
  module.def("compile", compile, nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg());
}
