// Parses the flags that say how to import a model.

#include "tenon/Frontend/ImportFlags.h"

#include "tenon/Support/LLVM.h"
#include "llvm/ADT/StringExtras.h"

using namespace tenon;

static Result<Dimension> parseDimension(StringRef text) {
  if (text == "?" || text == "-1")
    return Dimension{};
  if (int64_t size = 0; !text.getAsInteger(10, size) && size >= 0)
    return Dimension{size};
  auto isWordCharacter = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (text.empty() || llvm::isDigit(text.front()) ||
      !llvm::all_of(text, isWordCharacter))
    return Failure("'", text.str(),
                   "' is not an extent; write a shape such as ",
                   "1x3x224x224, batchx128 or [max_batch]x128");
  return Dimension{std::nullopt, text.str()};
}

static Result<std::vector<Dimension>> parseShape(StringRef text) {
  std::vector<Dimension> dimensions;
  if (text.empty() || text == "scalar")
    return dimensions;
  do {
    // Brackets protect the x's in a word.
    size_t close = text.starts_with("[") ? text.find(']') : 0;
    StringRef extent = text.substr(0, text.find('x', close));
    text = text.drop_front(extent.size());
    if (extent.starts_with("[") && extent.ends_with("]"))
      extent = extent.drop_front().drop_back();
    Result<Dimension> dimension = parseDimension(extent);
    if (!dimension)
      return dimension.failure();
    dimensions.push_back(std::move(*dimension));
  } while (text.consume_front("x"));
  return dimensions;
}

std::vector<cli::Flag> tenon::getImportFlags(ImportRequest &request) {
  auto addShape = [&request](std::string_view text) -> Result<> {
    auto [name, value] = cli::splitAssignment(text);
    if (!name)
      return Failure("expected NAME=SHAPE, but got '", text, "'");
    Result<std::vector<Dimension>> shape = parseShape(value);
    if (!shape)
      return shape.failure();
    request.inputShapes.push_back({*name, std::move(*shape)});
    return {};
  };
  auto addFrozen = [&request](std::string_view text) -> Result<> {
    auto [name, value] = cli::splitAssignment(text);
    if (!name || value.empty())
      return Failure("expected NAME=FILE, but got '", text, "'");
    request.frozenInputs.push_back({*name, value});
    return {};
  };
  auto addState = [&request](std::string_view text) -> Result<> {
    auto [input, output] = cli::splitAssignment(text);
    if (text == "auto")
      request.findsStates = true;
    else if (text == "none")
      request.dropsStates = true;
    else if (input && !output.empty())
      request.states.push_back({*input, output});
    else
      return Failure("expected INPUT=OUTPUT, auto or none, but got '", text,
                     "'");
    if (request.dropsStates && (request.findsStates || !request.states.empty()))
      return Failure("'none' excludes any other state");
    return {};
  };
  auto addNames = [](std::vector<std::string> &list) {
    return [&list](std::string_view text) -> Result<> {
      std::vector<std::string> names = cli::splitNames(text);
      if (names.empty() || llvm::is_contained(names, ""))
        return Failure("expected NAME,..., but got '", text, "'");
      llvm::append_range(list, names);
      return {};
    };
  };
  return {
      {"--format", "FORMAT",
       "The model's format, such as onnx. By default its content tells.",
       cli::setString(request.format)},
      {"--weights", "FILE",
       "The weights, for a format that keeps them in a second file.",
       cli::setString(request.weightsPath, cli::Kind::InputPath)},
      {"--signature", "KEY",
       "The signature of a TFLite model to compile, which also names the "
       "inputs "
       "and outputs.",
       cli::setString(request.signature)},
      {"--input-shape",
       "NAME=SHAPE",
       "Set an input's shape, as in image=1x3x224x224. A word stands for a "
       "dynamic extent, as in batchx128; put one that has an x in brackets. "
       "An inner tensor becomes an input, which cuts the graph there.",
       {{cli::Kind::Shape, cli::Form::Map}, addShape},
       cli::Occurs::Repeated,
       "input_shapes"},
      {"--freeze",
       "NAME=FILE",
       "Turn an input into a constant, read from a .npy, .npz, .pb or .bin "
       "file.",
       {{cli::Kind::Constant, cli::Form::Map}, addFrozen},
       cli::Occurs::Repeated},
      {"--outputs",
       "NAME,...",
       "Compute these tensors, which may be inner ones, in place of the "
       "model's outputs.",
       {{cli::Kind::Text, cli::Form::List}, addNames(request.outputs)},
       cli::Occurs::Repeated},
      {"--state",
       "INPUT=OUTPUT",
       "Keep an output in the session, as an input of the next run. `auto` "
       "finds such pairs by name, as for a KV cache. With `none`, even a "
       "TFLite or Caffe model's own state starts anew in each run.",
       {{cli::Kind::Text}, addState},
       cli::Occurs::Repeated},
      {"--last-token", "",
       "Compute a language model's logits only for the last token.",
       cli::setTrue(request.keepsLastToken)},
      {"--overridable",
       "NAME,...",
       "Let a run override these initializers, which the model must also list "
       "as inputs. By default that holds only if they are few and small.",
       {{cli::Kind::Text, cli::Form::List}, addNames(request.overridable)},
       cli::Occurs::Repeated},
      {"--fold-initializers", "",
       "Compile every initializer that --overridable does not name as a "
       "constant.",
       cli::setTrue(request.foldsInitializers)}};
}

Result<> tenon::checkFormat(StringRef format, const Registry &registry) {
  if (format.empty())
    return {};
  SmallVector<StringRef> formats;
  for (const auto *row : registry.modelParsers.getVisible()) {
    if (format.equals_insensitive(row->key))
      return {};
    formats.push_back(row->key);
  }
  return Failure(
      "the format '", format.str(),
      "' is not available; the formats are: ", llvm::join(formats, ", "));
}
