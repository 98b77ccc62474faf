// Decides which inputs and outputs of a source graph are state.

#include "StatePairs.h"

#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;

/// What exporters call the output that updates `input`.
static SmallVector<std::string> guessOutputs(StringRef input) {
  std::string lower = input.lower();
  auto mentions = [&](StringRef word) {
    return StringRef(lower).contains(word);
  };
  // The cache of a cross-attention is the encoder's result. A decoder's step
  // only reads it, and gives a placeholder.
  if (mentions("past") && (mentions(".encoder.") || mentions("cross")))
    return {};
  SmallVector<std::string> names;
  auto replace = [&](StringRef from, StringRef to) {
    if (size_t at = input.find(from); at != StringRef::npos)
      names.push_back(
          (input.take_front(at) + to + input.drop_front(at + from.size()))
              .str());
  };
  replace("past_key_values", "present");
  replace("past", "present");

  // The other spellings are also those of ordinary data, as in `audio_out`.
  StringRef stem = lower;
  for (StringRef prefix : {"input_", "in_"})
    stem.consume_front(prefix);
  stem.consume_back("_in");
  if (mentions("hidden_states") ||
      !(mentions("state") || mentions("cache") ||
        llvm::is_contained<StringRef>({"h", "c", "hidden", "cell"},
                                      stem.rtrim("_0123456789"))))
    return names;
  replace("input", "output");
  replace("_in", "_out");
  replace("in_", "out_");
  replace("0", "n");
  for (StringRef word : {"new", "next", "out"})
    names.append({(word + "_" + input).str(), (input + "_" + word).str()});
  names.append({(input + "n").str(), (input + "N").str()});
  return names;
}

/// The tensors that `roots` depend on, and those that their states' next values
/// depend on.
static llvm::StringSet<> findNeeded(const SourceGraph &graph,
                                    SmallVector<StringRef> pending) {
  llvm::StringMap<SmallVector<StringRef>> sources;
  for (const SourceNode &node : graph.nodes)
    for (StringRef output : node.outputs) {
      sources[output].append(node.inputs);
      sources[output].append(node.captures);
    }
  for (const SourceState &state : graph.states)
    sources[state.input].push_back(state.output);
  llvm::StringSet<> needed{""};
  while (!pending.empty())
    if (StringRef name = pending.pop_back_val(); needed.insert(name).second)
      pending.append(sources.lookup(name));
  return needed;
}

static LogicalResult addNamedPair(MLIRContext &context, SourceGraph &graph,
                                  const ImportRequest &request,
                                  const StatePair &pair) {
  auto fail = [&] {
    return emitError(getTensorLoc(&context, pair.input))
           << "--state '" << pair.input << "': ";
  };
  auto input =
      std::ranges::find(graph.inputs, pair.input, &DeclaredTensor::name);
  if (input == graph.inputs.end())
    return fail() << "the model has no such input"
                  << suggest(pair.input,
                             llvm::map_to_vector(graph.inputs,
                                                 [](const DeclaredTensor &own) {
                                                   return own.name.str();
                                                 }));
  if (!input->isPlain())
    return fail()
           << "a sequence, an optional, a map or strings cannot be state";
  if (llvm::count_if(request.frozenInputs, [&](const FrozenInput &frozen) {
        return frozen.name == pair.input;
      }))
    return fail() << "it is frozen";
  if (std::ranges::count(graph.states, pair.input, &SourceState::input))
    return fail() << "it is given twice";
  graph.states.push_back(
      {input->name, StringAttr::get(&context, pair.output).getValue()});
  return success();
}

static void addUsualPairs(SourceGraph &graph, const ImportRequest &request) {
  llvm::StringSet<> taken;
  for (const SourceState &state : graph.states)
    taken.insert_range(std::array{state.input, state.output});
  for (const FrozenInput &frozen : request.frozenInputs)
    taken.insert(frozen.name);
  DenseSet<StringRef> outputs(llvm::from_range, graph.outputs);
  for (const DeclaredTensor &input : graph.inputs)
    for (const std::string &name : guessOutputs(input.name))
      if (auto output = outputs.find(name);
          output != outputs.end() && input.isPlain() &&
          !taken.contains(input.name) && taken.insert(name).second) {
        graph.states.push_back({input.name, *output});
        break;
      }
}

LogicalResult tenon::pairStates(MLIRContext &context, SourceGraph &graph,
                                ImportRequest &request, bool isCut) {
  size_t own = graph.states.size();
  for (const StatePair &pair : request.states)
    if (failed(addNamedPair(context, graph, request, pair)))
      return failure();
  if (request.findsStates)
    addUsualPairs(graph, request);
  if (request.findsStates && graph.states.empty())
    return emitError(UnknownLoc::get(&context))
           << "--state auto: no input and output have the usual names of a "
              "state; name each pair, as in --state INPUT=OUTPUT";
  for (const SourceState &state : ArrayRef(graph.states).drop_front(own))
    std::erase(graph.outputs, state.output);

  SmallVector<StringRef> roots(request.outputs.begin(), request.outputs.end());
  if (roots.empty())
    llvm::append_range(roots, graph.outputs);
  if (roots.empty())
    return emitError(UnknownLoc::get(&context))
           << "every output is state; name one that a run should give too, "
              "with --outputs";
  llvm::append_range(roots, graph.checks);
  llvm::StringSet<> needed = findNeeded(graph, roots);
  std::erase_if(graph.states, [&](const SourceState &state) {
    auto isItsInput = [&](const auto &input) {
      return input.name == state.input;
    };
    if (llvm::any_of(request.frozenInputs, isItsInput))
      return true;
    if (!isCut || needed.contains(state.input))
      return false;
    std::erase_if(graph.inputs, isItsInput);
    return true;
  });
  for (const SourceState &state : graph.states) {
    graph.outputs.push_back(state.output);
    if (!request.outputs.empty())
      request.outputs.push_back(state.output.str());
  }
  return success();
}
