// The commands that describe a model and never load code: inspect and check.

#include "Commands.h"
#include "Picture.h"
#include "tenon/Commands/Console.h"
#include "tenon/Format/ModelReader.h"
#include "tenon/Format/ModelSignature.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Frontend/ImportFlags.h"
#include "tenon/Pipeline/Compile.h"
#include "tenon/Plugin/Loader.h"
#include "tenon/Runner/RunCommands.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/Names.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace tenon;
using namespace tenon::driver;
namespace json = llvm::json;

namespace {
/// What can be learned of a model of either kind.
struct Report {
  /// Empty if it could not be told.
  std::string format;
  /// Absent after an error.
  std::optional<CompiledModel> model;
  std::vector<UnsupportedOp> unsupportedOps;
  std::vector<std::string> errors;
};
} // namespace

static void printJson(json::Object object) {
  print(llvm::formatv("{0:2}\n", json::Value(std::move(object))).str());
}

static json::Value quote(StringRef text) { return toText(text); }

static json::Array quoteAll(ArrayRef<std::string> texts) {
  return json::Array(llvm::map_range(texts, quote));
}

static void explainMissingRanks(MLIRContext &context,
                                const CompiledModel &model) {
  const std::string &name =
      std::ranges::find(model.inputs, false, &TensorSignature::hasRank)->name;
  InFlightDiagnostic remark = emitRemark(UnknownLoc::get(&context));
  remark << "input '" << name << "' has no shape, so the model's ops were "
         << "only looked up, and not imported";
  remark.attachNote()
      << "`tenon run` and Python take the rank from the tensor; "
      << "here and for `tenon compile`, state one, as in "
      << "--input-shape " << cli::escapeName(name) << "=-1x-1";
}

/// Parses the arguments of either command, examines the model, prints its
/// errors, and calls `show`.
static int
examine(cli::Command command, Arguments arguments,
        function_ref<void(const Report &, StringRef path, bool asJson)> show) {
  bool asJson = false;
  command.flags.insert(
      command.flags.begin(),
      {"--json", "", "Print one JSON object.", cli::setTrue(asJson)});
  std::vector<std::string> plugins;
  command.flags.push_back(cli::pluginFlag(plugins));
  ImportRequest request;
  std::string sourceFlag;
  addSourceFlags(command, getImportFlags(request), sourceFlag);
  cli::ParsedArguments parsed = cli::parseArguments(command, arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  request.path = parsed.operands.front();

  Report report;
  auto fail = [&](const std::string &message) {
    cli::reportError(request.path, message);
    report.errors.push_back(message);
  };
  Result<MappedBytes> file = openModel(request.path);
  if (!file) {
    fail(file.message());
  } else if (looksLikeTenonFile(file->view())) {
    if (!sourceFlag.empty())
      return refuseSourceFlag(command, sourceFlag, request.path);
    report.format = "tenon";
    if (Result<CompiledModel> model = readCompiledModel(file->view()))
      report.model = std::move(*model);
    else
      fail(model.message());
  } else {
    std::unique_ptr<MLIRContext> context = createContext();
    Console console(*context, request.path);
    request.content = file->view();
    ModelMetadata metadata;
    request.metadata = &metadata;
    stopWithoutRanks(request, report.model);
    ModelCheck checked;
    if (succeeded(loadPlugins(*context, plugins))) {
      if (Result<> known =
              checkFormat(request.format, Registry::get(context.get()));
          !known)
        return cli::reportUsageError(command.name, known.message());
      checked = checkModel(*context, request);
    }
    report.format = checked.format;
    report.unsupportedOps = std::move(checked.unsupportedOps);
    if (checked.module)
      report.model = summarize(*checked.module);
    if (report.model)
      report.model->metadata = std::move(metadata);
    if (!report.unsupportedOps.empty()) {
      // An op may be listed for several causes.
      SmallVector<std::string> names;
      for (const UnsupportedOp &op : report.unsupportedOps)
        if (!llvm::is_contained(names, op.qualifiedName()))
          names.push_back(op.qualifiedName());
      console.fail(joinText("the model has ",
                            countOf(names.size(), "unsupported op"), ": ",
                            llvm::join(names, ", ")));
    }
    report.errors = console.getErrors();
    if (report.model && lacksRanks(*report.model))
      explainMissingRanks(*context, *report.model);
  }
  show(report, request.path, asJson);
  return report.model ? cli::exitSuccess : cli::exitFailure;
}

/// Prints rows under a heading, with their columns aligned.
static void printTable(StringRef heading,
                       ArrayRef<std::vector<std::string>> rows) {
  if (rows.empty())
    return;
  std::vector<size_t> widths(rows.front().size());
  for (const auto &row : rows)
    for (auto [width, cell] : llvm::zip(widths, row))
      width = std::max(width, cell.size());
  print((heading + ":\n").str());
  for (const auto &row : rows) {
    std::string line;
    for (auto [width, cell] : llvm::zip(widths, row))
      line += "  " + cell + std::string(width - cell.size(), ' ');
    print((StringRef(line).rtrim(' ') + "\n").str());
  }
}

//===----------------------------------------------------------------------===//
// inspect
//===----------------------------------------------------------------------===//

static json::Array portsAsJson(ArrayRef<TensorSignature> ports) {
  json::Array list;
  for (const TensorSignature &port : ports) {
    json::Array shape;
    for (const auto &extent : port.shape)
      shape.push_back(extent.size < 0 ? quote(extent.name) : extent.size);
    list.push_back(json::Object{
        {"name", quote(port.name)},
        {"dtype", quote(port.dtype)},
        {"shape", port.hasRank ? json::Value(std::move(shape)) : nullptr}});
    if (port.lengthAxis >= 0)
      list.back().getAsObject()->insert({"length_axis", port.lengthAxis});
    if (!port.part.empty())
      list.back().getAsObject()->insert({"part", quote(port.part)});
  }
  return list;
}

/// The inputs that a run must give, and those that it may.
static std::pair<ArrayRef<TensorSignature>, ArrayRef<TensorSignature>>
splitInputs(const CompiledModel &model) {
  ArrayRef inputs = model.inputs;
  size_t required = countRequired(model.inputs);
  return {inputs.take_front(required), inputs.drop_front(required)};
}

/// The op whose kernel a plugin must supply, or "".
static std::string getCustomOp(const KernelSummary &kernel) {
  return kernel.custom
             ? UnsupportedOp{kernel.custom->domain, kernel.custom->opType}
                   .qualifiedName()
             : "";
}

static json::Object countsAsJson(const std::map<std::string, int64_t> &counts) {
  json::Object object;
  for (const auto &[name, count] : counts)
    object[toText(name)] = count;
  return object;
}

static json::Value deviceAsJson(const std::optional<DevicePart> &device) {
  if (!device)
    return nullptr;
  return json::Object{{"kind", quote(device->kind)},
                      {"code_bytes", device->code.size()},
                      {"weight_bytes", device->weightBytes},
                      {"arena_formula", quote(device->arenaFormula)}};
}

/// That of a matmul or a convolution that is not float32, or "".
static StringRef getPrecision(const KernelSummary &kernel) {
  for (StringRef op : llvm::split(kernel.ops, ' '))
    if (op.consume_front("matmul:") || op.consume_front("conv:"))
      return op;
  return "";
}

static json::Object
textsAsJson(const std::map<std::string, std::string> &texts) {
  json::Object object;
  for (const auto &[key, text] : texts)
    object[toText(key)] = toText(text);
  return object;
}

static void inspectAsJson(StringRef format, const CompiledModel &model) {
  auto [required, overridable] = splitInputs(model);
  json::Object object{{"format", format},
                      {"inputs", portsAsJson(required)},
                      {"overridable", portsAsJson(overridable)},
                      {"folded_initializers", portsAsJson(getFolded(model))},
                      {"outputs", portsAsJson(model.outputs)},
                      {"states", portsAsJson(model.states)},
                      {"metadata", textsAsJson(model.metadata.standard)},
                      {"custom_metadata", textsAsJson(model.metadata.custom)},
                      {"ops", countsAsJson(model.ops)}};
  if (!model.executables.empty()) {
    json::Array targets, kernels, transfers;
    for (const Executable &code : model.executables)
      targets.push_back(json::Object{{"name", quote(code.target)},
                                     {"architecture", quote(code.architecture)},
                                     {"features", quoteAll(code.features)},
                                     {"code_bytes", code.code.size()},
                                     {"weight_bytes", code.weightBytes},
                                     {"device", deviceAsJson(code.device)}});
    const Executable &first = model.executables.front();
    for (const KernelSummary &kernel : first.kernels) {
      if (!kernel.transfer.empty()) {
        transfers.push_back(
            json::Object{{"name", quote(kernel.name)},
                         {"to", quote(kernel.device)},
                         {"stream", kernel.stream},
                         {"bytes_formula", quote(kernel.transfer)}});
        continue;
      }
      kernels.push_back(json::Object{
          {"name", quote(kernel.name)},
          {"device", quote(kernel.device)},
          {"stream", kernel.stream},
          {"nodes", quoteAll(kernel.nodes)},
          {"emitter", kernel.emitter.empty() ? nullptr : quote(kernel.emitter)},
          {"precision", getPrecision(kernel).empty()
                            ? nullptr
                            : quote(getPrecision(kernel))},
          {"reason", kernel.reason.empty() ? nullptr : quote(kernel.reason)},
          {"custom_op", kernel.custom ? quote(getCustomOp(kernel)) : nullptr}});
    }
    object["transfers"] = std::move(transfers);
    object["targets"] = std::move(targets);
    object["kernels"] = std::move(kernels);
    object["arena_bytes"] = first.arenaBytes;
    object["arena_formula"] = quote(first.arenaFormula);
    object["has_run_time_buffers"] = !first.slots;
    object["fusions"] = countsAsJson(model.fusions);
    object["options"] = quote(model.options);
  }
  printJson(std::move(object));
}

static void printPorts(StringRef heading, ArrayRef<TensorSignature> ports) {
  std::vector<std::vector<std::string>> rows;
  for (const TensorSignature &port : ports) {
    std::vector<int64_t> sizes;
    std::vector<const char *> names;
    for (const auto &extent : port.shape) {
      sizes.push_back(extent.size);
      names.push_back(extent.name.c_str());
    }
    rows.push_back(
        {port.name, port.dtype,
         (port.hasRank ? formatExtents(sizes, names.data()) : "any shape") +
             (port.part.empty() ? "" : " (" + port.part + ")")});
  }
  printTable(heading, rows);
}

static void printCounts(StringRef heading,
                        const std::map<std::string, int64_t> &counts) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(counts.size());
  for (const auto &[name, count] : counts)
    rows.push_back({name, std::to_string(count)});
  printTable(heading, rows);
}

static void printTexts(StringRef heading,
                       const std::map<std::string, std::string> &texts) {
  // A text may be a whole vocabulary, and may hold a terminal's controls.
  auto shorten = [](StringRef text) {
    constexpr size_t longest = 60;
    std::string shown;
    llvm::raw_string_ostream(shown).write_escaped(text.take_front(longest),
                                                  /*UseHexEscapes=*/true);
    return text.size() > longest ? shown + "..." : shown;
  };
  std::vector<std::vector<std::string>> rows;
  rows.reserve(texts.size());
  for (const auto &[key, text] : texts)
    rows.push_back({shorten(key), shorten(text)});
  printTable(heading, rows);
}

static void inspectAsText(StringRef format, const CompiledModel &model) {
  print(("Format: " + format + "\n").str());
  auto [required, overridable] = splitInputs(model);
  printPorts("Inputs", required);
  printPorts("Overridable inputs", overridable);
  if (size_t folded = getFolded(model).size())
    print(joinText("Overridable initializers that are compiled as constants: ",
                   folded, "\n"));
  printPorts("Outputs", model.outputs);
  printPorts("States", model.states);
  printCounts("Ops", model.ops);
  printCounts("Fusions", model.fusions);
  for (const Executable &code : model.executables) {
    print(joinText(
        "\nTarget: ", code.target, " (", code.architecture, ")\n",
        "Code: ", code.code.size(), " bytes\n", "Weights: ", code.weightBytes,
        " bytes\n", "Arena: ", code.arenaFormula, " bytes",
        code.slots ? "" : ", and more memory whose size only a run knows",
        "\n"));
    if (const std::optional<DevicePart> &device = code.device)
      print(joinText("On ", device->kind, ": ", device->code.size(),
                     " bytes of code, ", device->weightBytes,
                     " of weights, and an arena of ", device->arenaFormula,
                     "\n"));
    std::vector<std::vector<std::string>> rows, transfers;
    for (const KernelSummary &kernel : code.kernels) {
      std::string stream = joinText("stream ", kernel.stream),
                  note = kernel.reason;
      if (StringRef precision = getPrecision(kernel); !precision.empty())
        note += joinText(note.empty() ? "" : "; ", "in ", precision.str());
      if (kernel.custom)
        note += (note.empty() ? "" : "; ") +
                ("needs a kernel for " + getCustomOp(kernel));
      if (kernel.transfer.empty())
        rows.push_back({kernel.name, kernel.device, stream,
                        llvm::join(kernel.nodes, ", "), note});
      else
        transfers.push_back({kernel.name, "to " + kernel.device, stream,
                             kernel.transfer + " bytes"});
    }
    printTable("Kernels", rows);
    printTable("Transfers", transfers);
  }
  printTexts("Metadata", model.metadata.standard);
  printTexts("Custom metadata", model.metadata.custom);
}

int driver::inspectMain(Arguments arguments) {
  std::string picture;
  int drawn = cli::exitSuccess;
  int status = examine(
      {"tenon inspect",
       {"MODEL"},
       "Shows a model's inputs, outputs and ops, and for a .tenon file also "
       "its fusions, targets, memory and kernels. It loads no code from it.",
       {{"--svg", "FILE", "Also draw the graph, with Graphviz's `dot`.",
         cli::setString(picture, cli::Kind::OutputPath)}},
       {"tenon inspect model.onnx", "tenon inspect model.tenon --json",
        "tenon inspect model.tenon --svg model.svg"}},
      arguments, [&](const Report &report, StringRef path, bool asJson) {
        if (!report.model)
          return;
        (asJson ? inspectAsJson : inspectAsText)(report.format, *report.model);
        if (picture.empty())
          return;
        if (Result<> written = writePicture(*report.model, path, picture);
            !written)
          drawn = cli::reportError(picture, written.message());
      });
  return std::max(status, drawn);
}

//===----------------------------------------------------------------------===//
// check
//===----------------------------------------------------------------------===//

static void checkAsJson(const Report &report) {
  json::Array unsupported;
  for (const UnsupportedOp &op : report.unsupportedOps)
    unsupported.push_back(json::Object{{"op", quote(op.opType)},
                                       {"domain", quote(op.domain)},
                                       {"count", op.count},
                                       {"first_node", quote(op.firstNode)},
                                       {"reason", quote(op.reason)}});
  printJson(json::Object{
      {"ok", report.model.has_value()},
      {"format", report.format.empty() ? nullptr : quote(report.format)},
      {"unsupported", std::move(unsupported)},
      {"errors", quoteAll(report.errors)}});
}

static void checkAsText(const Report &report, StringRef path) {
  if (report.model)
    print((path + ": ok\n").str());
  std::vector<std::vector<std::string>> rows;
  rows.reserve(report.unsupportedOps.size());
  for (const UnsupportedOp &op : report.unsupportedOps)
    rows.push_back({op.qualifiedName(), countOf(op.count, "node"),
                    "first '" + op.firstNode + "'", op.reason});
  printTable("Unsupported ops", rows);
  if (!rows.empty())
    print("--plugin can add or replace an op, and --outputs can end the model "
          "before one.\n");
}

int driver::checkMain(Arguments arguments) {
  return examine(
      {"tenon check",
       {"MODEL"},
       "Imports a model, and lists at once every op, element type and "
       "attribute "
       "that is not supported, with counts. For a .tenon file it checks the "
       "structure and the checksums. It loads no code from it.",
       {},
       {"tenon check model.onnx",
        "tenon check model.onnx --outputs logits --json"}},
      arguments, [](const Report &report, StringRef path, bool asJson) {
        if (asJson)
          checkAsJson(report);
        else
          checkAsText(report, path);
      });
}
