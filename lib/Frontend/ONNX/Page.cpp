// Prints the reference page of the supported ops, from the tables of parsers
// and the schemas.

#include "Page.h"

#include "Ops.h"
#include "Schemas.h"

#include <map>
#include <set>

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// All that is known of one op, by the version that it starts at.
struct History {
  std::map<int64_t, const onnx::OpSchema *> schemas;
  std::map<int64_t, OpEntry> parsers;
};
} // namespace

static constexpr StringLiteral introduction = R"(# ONNX ops

The build generates this page. *Versions* are the opsets of the op's domain in
which the op changed and that Tenon reads; each holds until the next. *Types*
are the element types of the first input, or else of the output, that the newest
of those versions allows and that Tenon has. An op marked * has no parser of its
own: it is read as the graph of other ops that the standard defines it by, and
has their limits. `docs/onnx-semantics.md` says which further ops take strings.
The casts and the quantizing ops also take float6e2m3 and float6e3m2.
)";

/// The code of the elements of a type such as "seq(tensor(float))".
static int64_t getElementCode(StringRef type) {
  onnx::TensorProto::DataType code = onnx::TensorProto::UNDEFINED;
  std::string name = type.rsplit('(').second.rtrim(')').upper();
  return onnx::TensorProto::DataType_Parse(name, &code) ? code : 0;
}

static std::string listTypes(MLIRContext &context,
                             const onnx::OpSchema &schema) {
  const auto &parameters =
      schema.inputs().empty() ? schema.outputs() : schema.inputs();
  std::set<int64_t> codes;
  for (onnx::DataType type : parameters.front().GetTypes())
    codes.insert(getElementCode(*type));
  SmallVector<std::string> names;
  for (int64_t code : codes)
    if (nn::getElementType(&context, getDataTypeName(code)) ||
        (code == onnx::TensorProto::STRING && codes.size() == 1))
      names.push_back(getDataTypeName(code));
  llvm::sort(names,
             [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
  return llvm::join(names, " ");
}

/// Returns false, and prints nothing, if no version of the op is read.
static bool printRow(MLIRContext &context, StringRef name, const History &op) {
  std::set<int64_t> versions;
  llvm::SetVector<StringRef> limits;
  for (const auto &[version, parser] : op.parsers) {
    versions.insert(version);
    if (!parser.limits.empty())
      limits.insert(parser.limits);
  }
  // The ops of com.microsoft have no schemas.
  std::string types = "as in ONNX Runtime";
  for (const auto &[version, schema] : op.schemas) {
    if (schema->HasFunction() || schema->HasContextDependentFunction() ||
        (!op.parsers.empty() && op.parsers.begin()->first <= version)) {
      versions.insert(version);
      types = listTypes(context, *schema);
    }
  }
  if (versions.empty())
    return false;
  llvm::outs() << "| `" << name << (op.parsers.empty() ? "`* | " : "` | ");
  llvm::interleaveComma(versions, llvm::outs());
  llvm::outs() << " | " << types << " | " << llvm::join(limits, " ") << " |\n";
  return true;
}

void onnx_frontend::printPage() {
  std::map<StringRef, std::map<StringRef, History>> domains;
  std::vector schemas = getAllSchemas();
  for (const onnx::OpSchema &schema : schemas)
    if (!schema.deprecated() && schema.since_version() <= newestOpset)
      domains[schema.domain()][schema.Name()].schemas[schema.since_version()] =
          &schema;
  for (const OpEntry &entry : getAllOps())
    domains[entry.domain][entry.opType].parsers[entry.sinceOpset] = entry;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  llvm::outs() << introduction;
  for (const auto &[domain, ops] : domains) {
    llvm::outs() << "\n## " << (domain.empty() ? "ai.onnx" : domain)
                 << "\n\n| Op | Versions | Types | Limits |\n"
                 << "|---|---|---|---|\n";
    SmallVector<StringRef> missing;
    for (const auto &[name, op] : ops)
      if (!printRow(context, name, op))
        missing.push_back(name);
    if (!missing.empty())
      llvm::outs() << "\nNot supported: `" << llvm::join(missing, "`, `")
                   << "`.\n";
  }
}
