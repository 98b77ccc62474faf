// Finds all that keeps a graph from being imported, and not only the first.

#include "GraphScope.h"
#include "Variants.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/MapVector.h"

using namespace tenon;

//===----------------------------------------------------------------------===//
// Ops with no parser
//===----------------------------------------------------------------------===//

std::string GraphScope::explainUnsupported(const SourceNode &node) const {
  if (const NodeParser *later = Registry::get(builder.getContext())
                                    .findNodeParser(graph.format, node.domain,
                                                    node.opType, INT64_MAX))
    return joinText("this op is supported in version ", later->sinceVersion,
                    " of its op set, but the model uses version ",
                    node.version);
  return "this op is not supported";
}

static bool hasNoOutputs(const SourceNode &node) {
  return llvm::all_of(node.outputs, std::mem_fn(&StringRef::empty));
}

LogicalResult GraphScope::checkSupport(ArrayRef<const SourceNode *> nodes) {
  struct Tally {
    Location loc;
    UnsupportedOp op;
    bool isNeeded = false;
  };
  struct Entry {
    const SourceNode *node;
    /// Of its name.
    StringRef prefix;
    bool isNeeded = true;
  };
  llvm::MapVector<std::pair<StringRef, StringRef>, Tally> byOp;
  std::vector<Entry> all;
  for (const SourceNode *node : nodes)
    all.push_back({node});
  // Such a node is there for its effects, which a run would lack.
  for (const SourceNode &node : graph.nodes)
    if (isWhole && hasNoOutputs(node))
      all.push_back({&node, "", /*isNeeded=*/false});

  for (size_t i = 0; i < all.size(); ++i) {
    auto [node, prefix, isNeeded] = all[i];
    auto enqueue = [&](const SourceGraph &inner, StringRef innerPrefix) {
      for (const SourceNode &each : inner.nodes)
        all.push_back({&each, innerPrefix, isNeeded});
    };
    for (const SourceGraph &subgraph : node->subgraphs)
      enqueue(subgraph, prefix);
    // The format's own bodies depend on types, so they are checked later.
    if (findParser(*node) || (node->readBody && !node->isLocalFunction))
      continue;
    Location loc = GraphIndex::getLoc(*builder.getContext(), *node, prefix);
    std::string name = (prefix + node->name).str();
    if (!node->readBody) {
      Tally first{loc,
                  {node->domain.str(), node->opType.str(), 0, name,
                   explainUnsupported(*node)}};
      Tally &tally =
          byOp.insert({{node->domain, node->opType}, first}).first->second;
      ++tally.op.count;
      tally.isNeeded |= isNeeded;
      continue;
    }
    Result<const SourceGraph *> body = node->readBody({});
    if (body)
      enqueue(**body, builder.getStringAttr(name + "/").strref());
    else if (isNeeded)
      return emitNodeError(loc) << body.message();
  }

  auto tallies = llvm::to_vector<0>(llvm::make_second_range(byOp));
  llvm::stable_sort(tallies, [](const Tally &lhs, const Tally &rhs) {
    return lhs.op.count > rhs.op.count;
  });
  size_t errorsLeft = llvm::count_if(tallies, std::mem_fn(&Tally::isNeeded));
  bool canGoOn = request.unsupportedOps || !errorsLeft;
  for (auto &[loc, op, isNeeded] : tallies) {
    if (!isNeeded)
      op.reason += "; it gives no output, so runs leave out its effects";
    if (request.unsupportedOps) {
      request.unsupportedOps->push_back(op);
      continue;
    }
    InFlightDiagnostic report = isNeeded ? emitNodeError(loc)
                                         : emitWarning(loc)
                                               << describeNode(loc) << ": ";
    report << op.reason;
    if (op.count > 1 || !op.domain.empty())
      report.attachNote() << "the model has " << countOf(op.count, "node")
                          << " of type " << op.qualifiedName();
    if (isNeeded && --errorsLeft == 0)
      report.attachNote() << "--plugin can add an op, and --outputs can end "
                             "the model before one";
  }
  return success(canGoOn);
}

//===----------------------------------------------------------------------===//
// Nodes that fail
//===----------------------------------------------------------------------===//

namespace {
/// Makes up values for the tensors that failed nodes would have given.
class StandIns {
public:
  StandIns(OpBuilder &builder, const SourceGraph &graph, GraphIndex &index)
      : builder(builder), graph(graph), index(index) {}

  /// Has the recorded type. What is not recorded is as in the first input of
  /// the tensor's node, and else as in a batch of images.
  Value make(StringRef name);

private:
  OpBuilder &builder;
  const SourceGraph &graph;
  GraphIndex &index;
  llvm::StringMap<const DeclaredTensor *> records;
};

/// The errors of a survey, with one entry for each op and cause.
class Findings {
public:
  /// `node` may be null.
  void add(const HeldDiagnostic &diagnostic, const SourceNode *node);
  /// What Tenon lacks goes into `list`, and the rest is emitted.
  void report(std::vector<UnsupportedOp> &list);

private:
  struct Finding {
    HeldDiagnostic first;
    const SourceNode *node;
    DenseSet<Location> places;
  };
  llvm::MapVector<std::string, Finding, llvm::StringMap<unsigned>> byCause;
};
} // namespace

Value StandIns::make(StringRef name) {
  if (records.empty())
    for (const DeclaredTensor &record :
         llvm::concat<const DeclaredTensor>(graph.inputs, graph.hints))
      records.try_emplace(record.name, &record);
  nn::GraphBuilder within(builder, getTensorLoc(builder.getContext(), name));
  auto unknown = [&] { return nn::Extent::symbol(within.makeName()); };

  const SourceNode *node = index.find(name)->node;
  const GraphIndex::Tensor *like =
      node && !node->inputs.empty() ? index.find(node->inputs[0]) : nullptr;
  bool isAlike = like && like->value && !isBundle(like->value);
  Type element =
      isAlike ? getElementTypeOrSelf(like->value) : builder.getF32Type();
  nn::Shape shape = isAlike
                        ? nn::getShape(like->value)
                        : nn::Shape{unknown(), unknown(), unknown(), unknown()};
  if (const DeclaredTensor *record = records.lookup(name);
      record && record->isPlain()) {
    if (Type stated = nn::getElementType(builder.getContext(), record->dtype))
      element = stated;
    if (record->shape) {
      shape.clear();
      for (const Dimension &dimension : *record->shape)
        shape.push_back(dimension.size >= 0 ? *dimension.size : unknown());
    }
  }
  return builder
      .create<UnrealizedConversionCastOp>(
          within.getLoc(), nn::getTensorType(shape, element), ValueRange())
      .getResult(0);
}

static bool isRefusal(const HeldDiagnostic &diagnostic) {
  return diagnostic.severity == DiagnosticSeverity::Error &&
         diagnostic.getCause().contains("not supported");
}

/// Whether an error of `node`, which may be null, would be one for any inputs.
/// A made-up shape, or a value that is not known, proves nothing.
static bool isCertain(const HeldDiagnostic &diagnostic,
                      const SourceNode *node) {
  StringRef cause = diagnostic.getCause();
  if (isRefusal(diagnostic))
    return !cause.contains("rank") && !cause.contains("dynamic");
  if (!node)
    return false;
  Node::Description description{node->name, node->opType, node->domain,
                                node->version};
  return !node->readAttributes(description) ||
         llvm::any_of(description.attributes, [&](NamedAttribute attribute) {
           auto text = dyn_cast<StringAttr>(attribute.getValue());
           return text && cause.contains(("'" + text.strref() + "'").str());
         });
}

void Findings::add(const HeldDiagnostic &diagnostic, const SourceNode *node) {
  // The names of a node's tensors are no part of the cause.
  std::string key = diagnostic.getCause().str();
  if (node) {
    for (StringRef name :
         llvm::concat<const StringRef>(node->inputs, node->outputs))
      if (size_t at = key.find(("'" + name + "'").str());
          at != std::string::npos)
        key.erase(at + 1, name.size());
    key += (" " + node->domain + " " + node->opType).str();
  }
  byCause.insert({key, {diagnostic, node, {}}})
      .first->second.places.insert(diagnostic.loc);
}

void Findings::report(std::vector<UnsupportedOp> &list) {
  for (auto &[first, node, places] : llvm::make_second_range(byCause)) {
    if (node && isRefusal(first)) {
      list.push_back({node->domain.str(), node->opType.str(),
                      static_cast<int64_t>(places.size()),
                      getOrigins(first.loc).front().name.str(),
                      first.getCause().str()});
      for (const std::string &note : first.notes)
        list.back().reason += "; " + note;
      continue;
    }
    if (places.size() > 1)
      first.notes.push_back("the same holds for " +
                            countOf(places.size() - 1, "other node"));
    first.emit();
  }
  llvm::stable_sort(list, [](const auto &lhs, const auto &rhs) {
    return lhs.count > rhs.count;
  });
}

LogicalResult GraphScope::surveyNodes(ArrayRef<const SourceNode *> nodes) {
  StandIns standIns(builder, graph, index);
  Findings findings;
  // The tensors that rest on a stand-in.
  DenseSet<const GraphIndex::Tensor *> doubtful;
  bool isSound = true;
  for (const SourceNode *node : nodes) {
    bool isDoubtful = false;
    for (StringRef name :
         llvm::concat<const StringRef>(node->inputs, node->captures)) {
      GraphIndex::Tensor *tensor = index.find(name);
      if (tensor && !tensor->constant && !variants->hasValue(tensor)) {
        tensor->value = standIns.make(name);
        doubtful.insert(tensor);
      }
      isDoubtful |= doubtful.contains(tensor);
    }
    if (isDoubtful)
      for (StringRef name : node->outputs)
        if (!name.empty())
          doubtful.insert(index.find(name));

    Attempt attempt =
        Attempt::run(builder.getContext(), [&] { return importNode(*node); });
    isSound &= attempt.hasSucceeded && !isDoubtful;
    if (!attempt.hasSucceeded)
      root.failedNodes[index.getLoc(*node)] = node;
    for (const HeldDiagnostic &diagnostic : attempt.diagnostics) {
      const SourceNode *failed = root.failedNodes.lookup(diagnostic.loc);
      if (isDoubtful && !isCertain(diagnostic, failed))
        continue;
      if (outer)
        diagnostic.emit();
      else
        findings.add(diagnostic, failed);
    }
  }
  if (outer)
    return success(isSound);
  findings.report(*request.unsupportedOps);
  return success(isSound && request.unsupportedOps->empty());
}
