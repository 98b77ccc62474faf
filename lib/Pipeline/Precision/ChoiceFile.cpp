// A line has a precision and a layer's name, or the range of that layer's
// input.

#include "ChoiceFile.h"

#include "tenon/Support/Lines.h"
#include "tenon/Support/Suggest.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cmath>

using namespace tenon;
using namespace tenon::lowering;

std::string lowering::printChoices(ArrayRef<Layer> layers,
                                   const Choices &choices) {
  std::string text = "# For `tenon compile --layer-precisions`: PRECISION "
                     "LAYER. For int8, the next\n"
                     "# line may give the largest magnitude in each channel of "
                     "the layer's input.\n";
  llvm::raw_string_ostream stream(text);
  for (const Layer &layer : layers) {
    const LayerChoice &choice = choices.at(layer.name);
    stream << nn::getName(choice.precision) << " " << layer.name << "\n";
    if (choice.range.magnitudes.empty())
      continue;
    stream << (choice.range.isSigned ? "  signed" : "  unsigned");
    for (float magnitude : choice.range.magnitudes)
      stream << llvm::format(" %g", magnitude);
    stream << "\n";
  }
  return text;
}

static Result<InputRange> parseRange(bool isSigned, StringRef text,
                                     const Layer *layer) {
  if (!layer)
    return Failure("a range must follow a layer");
  SmallVector<StringRef> words;
  llvm::SplitString(text.split('#').first, words);
  if (std::ssize(words) != layer->groups * layer->depth)
    return Failure("layer '", layer->name, "' has ",
                   countOf(layer->groups * layer->depth, "input channel"),
                   ", but the range has ", words.size());
  InputRange range{isSigned};
  for (StringRef word : words)
    if (float &x = range.magnitudes.emplace_back();
        !llvm::to_float(word, x) || !std::isfinite(x) || x < 0)
      return Failure("'", word, "' is not a magnitude");
  return range;
}

Result<> lowering::parseChoices(StringRef text, ArrayRef<Layer> layers,
                                Choices &choices) {
  if (text.contains('\0'))
    return Failure("it is not UTF-8 text");
  text.consume_front("\xEF\xBB\xBF");
  llvm::StringMap<const Layer *> byName;
  for (const Layer &layer : layers)
    byName[layer.name] = &layer;
  const Layer *layer = nullptr;
  for (int64_t number = 1; !text.empty(); ++number) {
    StringRef line = takeLine(text);
    auto [word, rest] = llvm::getToken(line);
    if (word.empty() || word.starts_with("#"))
      continue;
    if (word == "signed" || word == "unsigned") {
      Result<InputRange> range = parseRange(word == "signed", rest, layer);
      if (!range)
        return Failure("line ", number, ": ", range.message());
      choices[layer->name].range = std::move(*range);
      continue;
    }
    std::optional<Precision> precision = nn::parsePrecision(word);
    if (!precision)
      return Failure("line ", number, ": '", word, "' is none of ",
                     llvm::join(ArrayRef(nn::precisionNames), ", "));
    layer = byName.lookup(rest.trim());
    if (!layer)
      return Failure(
          "line ", number, ": the model has no layer '", rest.trim(), "'",
          suggest(rest.trim(),
                  llvm::map_to_vector(layers, std::mem_fn(&Layer::name))));
    choices[layer->name].precision = *precision;
  }
  return {};
}
