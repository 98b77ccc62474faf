// Turns a model's graph into DOT, and has Graphviz lay that out.

#include "Picture.h"

#include "tenon/Support/Files.h"
#include "tenon/Support/Names.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace tenon;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

namespace {
struct Input {
  /// A step, or -1 for a constant.
  int64_t from = -1;
  std::string type;
};

struct Step {
  std::vector<std::string> ops, nodes;
  std::vector<Input> inputs;
  /// Empty unless the step is a kernel.
  std::string device;
  int64_t stream = 0, owner = -1, body = 0;

  std::string getPlace() const {
    return device.empty() ? "" : joinText(device, ", stream ", stream);
  }
};

bool fromJSON(const json::Value &value, Input &input, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("from", input.from) &&
         fields.map("type", input.type);
}

bool fromJSON(const json::Value &value, Step &step, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("ops", step.ops) && !step.ops.empty() &&
         fields.map("nodes", step.nodes) && fields.map("inputs", step.inputs) &&
         fields.mapOptional("device", step.device) &&
         fields.mapOptional("stream", step.stream) &&
         fields.mapOptional("owner", step.owner) &&
         fields.mapOptional("body", step.body);
}

class Drawing {
public:
  explicit Drawing(std::vector<Step> steps) : steps(std::move(steps)) {}

  std::string draw(const CompiledModel &model, StringRef title);

private:
  void drawSteps(int64_t owner, int64_t body, int depth);
  void drawStep(int64_t index);
  void drawEdges();
  std::string getLegend(const CompiledModel &model, StringRef title) const;

  std::vector<Step> steps;
  /// The steps of each body, by its owner and number.
  std::map<std::pair<int64_t, int64_t>, std::vector<int64_t>> members;
  /// The colour of each device and stream.
  std::map<std::string, const char *> colours;
  std::string dot;
};
} // namespace

/// Text for an HTML-like label. A long one loses its middle.
static std::string escape(StringRef text, size_t longest = 56) {
  std::wstring characters;
  llvm::ConvertUTF8toWide(toText(text), characters);
  if (characters.size() > longest)
    characters.replace(longest / 3, characters.size() - longest + 1, L"…");
  std::wstring escaped;
  for (wchar_t c : characters) {
    // XML has no way to hold these.
    bool isForbidden = c < L' ' || c == 0x7F || c == 0xFFFE || c == 0xFFFF;
    // Graphviz reads "\N" and the like even here, and a lone "]" upsets it.
    escaped +=
        isForbidden  ? L"\uFFFD"
        : c == L'\\' ? L"\\\\"
        : std::wstring_view(L"&<>\"[]").find(c) != std::wstring_view::npos
            ? L"&#" + std::to_wstring(c) + L";"
            : std::wstring(1, c);
  }
  std::string result;
  llvm::convertWideToUTF8(escaped, result);
  // An element with no text is a syntax error.
  return result.empty() ? " " : result;
}

static std::string smallLine(StringRef text) {
  return R"(<br/><font point-size="9" color="#444444">)" + escape(text) +
         "</font>";
}

void Drawing::drawStep(int64_t index) {
  const Step &step = steps[index];
  std::string label, look;
  if (step.ops[0] == "input" || step.ops[0] == "output") {
    label = "<b>" + escape(llvm::join(step.nodes, ", ")) + "</b>" +
            smallLine(step.ops[0]);
    look = R"(shape=ellipse, fillcolor="#e8e8e8")";
  } else {
    constexpr size_t opsPerLine = 5, mostNodes = 4;
    for (auto [i, op] : llvm::enumerate(step.ops))
      label += (i == 0 ? "" : i % opsPerLine ? " + " : "<br/>+ ") + escape(op);
    label = "<b>" + label + "</b>";
    size_t shown = step.nodes.size() > mostNodes ? mostNodes - 1 : mostNodes;
    for (const std::string &node : ArrayRef(step.nodes).take_front(shown))
      label += smallLine(node);
    if (step.nodes.size() > shown)
      label +=
          smallLine(joinText("and ", step.nodes.size() - shown, " more nodes"));
    for (const Input &input : step.inputs)
      if (input.from < 0 && StringRef(input.type).contains("×"))
        label += smallLine("weights: " + input.type);
    if (!step.device.empty())
      label += smallLine(step.getPlace());
    look = joinText("fillcolor=\"",
                    step.device.empty() ? "white" : colours[step.getPlace()],
                    "\"");
  }
  dot += joinText("n", index, " [label=<", label, ">, ", look, "];\n");
}

void Drawing::drawSteps(int64_t owner, int64_t body, int depth) {
  // Deeper bodies, which only a damaged file has, are drawn as bare nodes.
  constexpr int deepest = 200;
  for (int64_t index : members[{owner, body}]) {
    drawStep(index);
    for (int64_t number : {0, 1})
      if (members.contains({index, number}) && depth < deepest) {
        const char *name = steps[index].ops[0] != "if" ? "loop body"
                           : number                    ? "else"
                                                       : "then";
        dot += joinText("subgraph cluster", index, "_", number, " {\nlabel=\"",
                        name, "\"; style=dashed; color=gray50;\n");
        drawSteps(index, number, depth + 1);
        dot += "}\n";
      }
  }
}

void Drawing::drawEdges() {
  // A mask that every layer reads would trail lines down the whole picture, and
  // make the layout take minutes. Far readers get a note of the source instead.
  constexpr int64_t farthest = 24;
  std::vector<int64_t> depths(steps.size());
  std::map<int64_t, int64_t> firstReaderDepths;
  for (auto [index, step] : llvm::enumerate(steps)) {
    llvm::erase_if(step.inputs, [&](const Input &input) {
      return input.from < 0 || input.from >= std::ssize(steps);
    });
    for (const Input &input : step.inputs)
      depths[index] = std::max(depths[index], depths[input.from] + 1);
    for (auto [number, input] : llvm::enumerate(step.inputs)) {
      const Step &source = steps[input.from];
      std::string tail = joinText("n", input.from);
      int64_t nearest = firstReaderDepths.try_emplace(input.from, depths[index])
                            .first->second;
      if (depths[index] - nearest > farthest) {
        tail = joinText("far", index, "_", number);
        dot += joinText(tail,
                        " [shape=plain, style=\"\", fontsize=9, label=<from ",
                        escape(source.nodes.empty() ? source.ops.back()
                                                    : source.nodes.back()),
                        ">];\n");
      }
      bool crosses = !source.device.empty() && !step.device.empty() &&
                     source.getPlace() != step.getPlace();
      dot +=
          joinText(tail, " -> n", index, " [label=< ", escape(input.type), " >",
                   crosses ? ", style=dashed, color=red3" : "", "];\n");
    }
  }
}

std::string Drawing::getLegend(const CompiledModel &model,
                               StringRef title) const {
  auto row = [](const std::string &text, const char *colour = "white") {
    return joinText(R"(<tr><td align="left" bgcolor=")", colour, "\">", text,
                    "</td></tr>");
  };
  std::string rows = row("<b>" + escape(title) + "</b>");
  if (!model.executables.empty()) {
    const Executable &first = model.executables.front();
    rows += row(escape(first.target) + ", " +
                countOf(first.kernels.size(), "kernel"));
  }
  for (const auto &[place, colour] : colours)
    rows += row(escape(place), colour);
  for (const auto &[name, count] : model.fusions)
    rows += row(joinText(escape(name), ": ", count));
  return R"(<table border="0" cellspacing="1">)" + rows + "</table>";
}

std::string Drawing::draw(const CompiledModel &model, StringRef title) {
  static constexpr const char *palette[] = {"#cfe3f5", "#fde0b8", "#d3ecc8",
                                            "#e6d7f0", "#fbd0d0", "#c9ecea",
                                            "#f6f2b8", "#e5d8c8"};
  for (auto [index, step] : llvm::enumerate(steps)) {
    members[{step.owner, step.body}].push_back(index);
    if (!step.device.empty())
      colours.try_emplace(step.getPlace(),
                          palette[colours.size() % std::size(palette)]);
  }
  // The limits keep the layout of a thousand steps to seconds.
  dot = joinText(
      "digraph model {\n"
      "graph [fontname=Helvetica, fontsize=11, ranksep=0.25, nslimit=5, "
      "mclimit=0.5, labelloc=t, labeljust=l, label=<",
      getLegend(model, title),
      ">];\n"
      "node [fontname=Helvetica, fontsize=11, shape=box, "
      "style=\"rounded,filled\", color=gray40];\n"
      "edge [fontname=Helvetica, fontsize=9, color=gray40, arrowsize=0.7];\n");
  drawSteps(-1, 0, 0);
  drawEdges();
  return dot + "}\n";
}

static Result<MappedBytes> layOut(StringRef dot) {
  llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName("dot");
  if (!program)
    return Failure("a picture needs Graphviz, but its program 'dot' is not on "
                   "the PATH; install the package 'graphviz'");
  // Its input, output and errors.
  std::array<SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover] : llvm::zip(paths, removers)) {
    if (std::error_code error = fs::createTemporaryFile("tenon-dot", "", path))
      return Failure("cannot create a temporary file: ", error.message());
    remover.setFile(path);
  }
  if (Result<> written = writeFile(std::string(paths[0]), dot); !written)
    return written.failure();
  std::string error;
  if (llvm::sys::ExecuteAndWait(
          *program, {*program, "-Tsvg"}, std::nullopt,
          {paths[0].str(), paths[1].str(), paths[2].str()}, /*SecondsToWait=*/0,
          /*MemoryLimit=*/0, &error) != 0) {
    if (Result<MappedBytes> log = MappedBytes::open(std::string(paths[2]));
        log && error.empty())
      error = StringRef(log->view()).split('\n').first;
    return Failure("Graphviz's '", *program, "' failed: ", error);
  }
  return MappedBytes::open(std::string(paths[1]));
}

/// LLVM's JSON parser recurses without a limit.
static bool nestsTooDeeply(StringRef text) {
  constexpr int64_t deepest = 64;
  int64_t depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= deepest; ++i) {
    inString ^= text[i] == '"';
    if (inString)
      i += text[i] == '\\';
    else
      depth +=
          StringRef("[{").contains(text[i]) - StringRef("]}").contains(text[i]);
  }
  return depth > deepest;
}

Result<std::string> driver::drawAsDot(const CompiledModel &model,
                                      StringRef title) {
  auto steps = json::parse<std::vector<Step>>(
      nestsTooDeeply(model.graph) ? "" : StringRef(model.graph));
  if (!steps) {
    llvm::consumeError(steps.takeError());
    return Failure("the model holds no graph that can be drawn");
  }
  return Drawing(std::move(*steps)).draw(model, title);
}

Result<> driver::writePicture(const CompiledModel &model, StringRef source,
                              const std::string &path) {
  if (fs::is_regular_file(source) && fs::equivalent(source, path))
    return Failure("the picture would replace the model; name another file");
  Result<std::string> dot = drawAsDot(model, llvm::sys::path::filename(source));
  if (!dot)
    return dot.failure();
  Result<MappedBytes> svg = layOut(*dot);
  if (!svg)
    return svg.failure();
  return writeFile(path, svg->view());
}
