// Everything that extends the compiler, by name, and who registered it.

#ifndef TENON_REGISTRY_REGISTRY_H
#define TENON_REGISTRY_REGISTRY_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "tenon/Support/LLVM.h"

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

namespace mlir {
class DialectRegistry;
class RewritePatternSet;
} // namespace mlir

namespace tenon {
class Node;
class PluginLibrary;
struct ImportRequest;
struct PassOption;
namespace nn {
class ShapeContext;
} // namespace nn

/// The owner of all that ships with Tenon.
constexpr StringLiteral builtinOwner = "tenon";

/// Reads one file format into `nn`.
struct ModelParser {
  /// The name that `--format` takes.
  std::string format;
  /// Whether a file's content looks like this format.
  std::function<bool(StringRef content)> recognizes;
  /// Gives null after an error.
  std::function<OwningOpRef<ModuleOp>(MLIRContext &, const ImportRequest &)>
      parse;

  std::string key() const { return format; }
};

/// Builds the ops that stand for one kind of node.
struct NodeParser {
  std::string format, domain, opType;
  /// The first version of the domain that this parser reads.
  int64_t sinceVersion = 1;
  /// Null for an entry that only hides others.
  std::function<LogicalResult(Node &)> parse;

  std::string key() const;
};

/// Defines one kind of `nn.custom`.
struct CustomOpRule {
  std::string domain, opType;
  std::function<LogicalResult(Operation *, nn::ShapeContext &)> inferShapes;

  std::string key() const;
};

/// A rewrite that `--skip` and `--disable-fusion` can turn off by name.
struct Fusion {
  std::string name, summary;
  /// Adds the fusion's patterns. Null for a fusion that joins ops into one
  /// kernel and leaves the graph as it is.
  std::function<void(RewritePatternSet &)> populate;

  std::string key() const { return name; }
};

/// One run of a `NamedPass`.
struct PassRun {
  /// The text between the braces after its name.
  StringRef options;
  /// Whether any edit of the graph is an error.
  bool isReadOnly = false;
};

/// A pass that a stage can run by name.
struct NamedPass {
  std::string name;
  /// Whether it only sets streams.
  bool isStreamPass = false;
  std::function<LogicalResult(ModuleOp, const PassRun &)> run;
  /// Null for a pass that is registered with MLIR, which parses its options.
  std::shared_ptr<const std::vector<PassOption>> options;

  std::string key() const { return name; }
};

/// Makes a stage run a pass in every compilation.
struct ScheduledPass {
  /// In any spelling.
  std::string stage;
  std::string name;

  std::string key() const { return stage + ":" + name; }
};

/// Keeps a plugin's library open.
struct LoadedPlugin {
  std::string path;
  std::shared_ptr<PluginLibrary> library;

  std::string key() const { return path; }
};

/// Entries of one kind, in the order of registration. A later entry hides an
/// earlier one with the same key until it is removed.
template <typename Entry>
class RegistryTable {
public:
  struct Row {
    Entry entry;
    std::string key, owner;
  };

  /// Returns the owner of the entry that this one hides, or "".
  std::string add(Entry entry, StringRef owner = builtinOwner) {
    std::string key = entry.key();
    const Row *hidden = find(key);
    std::string previous = hidden ? hidden->owner : "";
    rows.push_back({std::move(entry), std::move(key), owner.str()});
    return previous;
  }

  const Row *find(StringRef key) const {
    for (const Row &row : llvm::reverse(rows))
      if (row.key == key)
        return &row;
    return nullptr;
  }

  /// The rows that are not hidden.
  SmallVector<const Row *> getVisible() const {
    SmallVector<const Row *> visible;
    for (const Row &row : rows)
      if (find(row.key) == &row)
        visible.push_back(&row);
    return visible;
  }

  const std::list<Row> &getRows() const { return rows; }

  /// Returns whether `owner` had such an entry.
  bool remove(StringRef key, StringRef owner) {
    return rows.remove_if(
        [&](const Row &row) { return row.owner == owner && row.key == key; });
  }

  void removeOwner(StringRef owner) {
    rows.remove_if([&](const Row &row) { return row.owner == owner; });
  }

private:
  /// A row stays in place, since an import may add others while it is in use.
  std::list<Row> rows;
};

/// Each MLIR context has a registry of its own.
class Registry {
public:
  static Registry &get(MLIRContext *context);

  /// Makes each context that uses `dialects` start with what `populate` adds.
  static void addInitializer(DialectRegistry &dialects,
                             void (*populate)(Registry &));

  /// Loads the context's registry before a pass that needs it runs. Call it
  /// from the pass's `getDependentDialects`.
  static void addDependency(DialectRegistry &dialects);

  /// The parser with the highest `sinceVersion` that is at most `version`; but
  /// a plugin's goes before any built-in one. With none, a node that names a
  /// custom op becomes that op.
  const NodeParser *findNodeParser(StringRef format, StringRef domain,
                                   StringRef opType, int64_t version) const;

  const CustomOpRule *findCustomOp(StringRef domain, StringRef opType) const;

  /// Removes all that `owner` added, which uncovers what it had hidden.
  void removeOwner(StringRef owner);

  RegistryTable<ModelParser> modelParsers;
  RegistryTable<NodeParser> nodeParsers;
  RegistryTable<CustomOpRule> customOps;
  RegistryTable<Fusion> fusions;
  RegistryTable<NamedPass> passes;
  /// Every row counts, in order.
  RegistryTable<ScheduledPass> schedule;
  RegistryTable<LoadedPlugin> plugins;

  /// If set, gets a chance to register an op type that a look-up has missed.
  std::function<void(StringRef opType)> searchForOp;
};

/// Counts `times` more uses of the fusion `name` in the module around `op`.
void recordFusion(Operation *op, StringRef name, int64_t times = 1);

/// The module attribute that holds those counts, as a dictionary.
constexpr StringLiteral fusionsAttrName = "tenon.fusions";

} // namespace tenon

#endif // TENON_REGISTRY_REGISTRY_H
