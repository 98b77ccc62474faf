// States the schemas that libonnx 1.22 lacks: those that later releases of ONNX
// added, and those that ONNX Runtime keeps in the default domain.

#include "Schemas.h"

#include "onnx/defs/attr_proto_util.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <deque>

using namespace tenon;
using namespace tenon::onnx_frontend;
using onnx::AttributeProto;
using onnx::OpSchema;

namespace {
/// One version of an op of the default domain, while it is being stated.
class Draft {
public:
  Draft(const std::string &name, int since) {
    schema.SetName(name).SetDomain("").SinceVersion(since);
  }

  /// Starts from `previous`, but without the function that defines it.
  Draft(const OpSchema &previous, int since) : Draft(previous.Name(), since) {
    inputs = previous.inputs();
    outputs = previous.outputs();
    for (const auto &[name, attribute] : previous.attributes())
      schema.Attr(attribute);
    for (const auto &constraint : previous.typeConstraintParams())
      variables[constraint.type_param_str] = constraint.allowed_type_strs;
  }

  /// These take words such as "X:T", a name and a type variable. A final "?"
  /// makes one optional. A parameter replaces an earlier one of its name.
  Draft &takes(StringRef words) { return addParameters(inputs, words); }
  Draft &gives(StringRef words) { return addParameters(outputs, words); }

  /// Lets `variable` stand for tensors of `elements` too, by ONNX's names.
  Draft &allows(StringRef variable, StringRef elements) {
    for (StringRef element : llvm::split(elements, ' '))
      variables[variable].push_back("tensor(" + element.str() + ")");
    return *this;
  }
  Draft &allowsOnly(StringRef variable, StringRef elements) {
    variables.erase(variable);
    return allows(variable, elements);
  }

  /// An attribute with a default.
  template <typename Value>
  Draft &has(const std::string &name, const Value &standard) {
    schema.Attr({name, "", onnx::MakeAttribute(name, standard)});
    return *this;
  }
  Draft &mayHave(const std::string &name, AttributeProto::AttributeType type) {
    schema.Attr({name, "", type, /*required_=*/false});
    return *this;
  }
  Draft &needs(const std::string &name, AttributeProto::AttributeType type) {
    schema.Attr({name, "", type, /*required_=*/true});
    return *this;
  }

  OpSchema finish() {
    for (auto [index, input] : llvm::enumerate(inputs))
      schema.Input(static_cast<int>(index), input);
    for (auto [index, output] : llvm::enumerate(outputs))
      schema.Output(static_cast<int>(index), output);
    for (const auto &[variable, types] : variables)
      schema.TypeConstraint(variable.str(), types, std::string());
    schema.Finalize();
    return std::move(schema);
  }

private:
  using Parameters = std::vector<OpSchema::FormalParameter>;

  Draft &addParameters(Parameters &parameters, StringRef words) {
    for (StringRef word : llvm::split(words, ' ')) {
      bool isOptional = word.consume_back("?");
      auto [name, type] = word.split(':');
      auto earlier = llvm::find_if(parameters, [&](const auto &parameter) {
        return parameter.GetName() == name;
      });
      (earlier == parameters.end() ? parameters.emplace_back() : *earlier) =
          OpSchema::FormalParameter(name.str(), "", type.str(),
                                    isOptional ? OpSchema::Optional
                                               : OpSchema::Single);
    }
    return *this;
  }

  OpSchema schema;
  Parameters inputs, outputs;
  llvm::StringMap<std::vector<std::string>> variables;
};

class Drafts {
public:
  Draft &add(const std::string &name, int since) {
    return all.emplace_back(name, since);
  }
  /// A function of one tensor of floats.
  Draft &addUnary(const std::string &name, int since);
  /// A new version of an op that libonnx has.
  Draft &revise(const std::string &name, int since) {
    return all.emplace_back(*onnx::OpSchemaRegistry::Schema(name, since - 1),
                            since);
  }

  std::deque<Draft> all;
};
} // namespace

constexpr StringLiteral floats = "bfloat16 float16 float double";
constexpr StringLiteral others =
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64";
constexpr StringLiteral indices = "int32 int64";

Draft &Drafts::addUnary(const std::string &name, int since) {
  return add(name, since).takes("X:T").gives("Y:T").allows("T", floats);
}

static void stateOpset25(Drafts &ops) {
  ops.revise("Attention", 25)
      .has("left_window_size", int64_t(-1))
      .has("right_window_size", int64_t(-1));
}

static void stateOpset28(Drafts &ops) {
  // These gain types that libonnx cannot name, or only a new text.
  for (const char *name :
       {"Cast", "DepthToSpace", "DequantizeLinear", "Mod", "Optional",
        "OptionalGetElement", "OptionalHasElement", "QuantizeLinear"})
    ops.revise(name, 28);
  for (const char *name : {"Compress", "Einsum", "ReverseSequence", "Unique"})
    ops.revise(name, 28).allows("T", "bfloat16");
  for (const char *name : {"Celu", "ReduceLogSum", "ReduceLogSumExp"})
    ops.revise(name, 28).allowsOnly("T", floats);
  ops.revise("BitShift", 28).allows("T", "int8 int16 int32 int64");
  ops.revise("OneHot", 28).allows("T3", "bfloat16");
  ops.revise("SpaceToDepth", 28).has("mode", std::string("DCR"));
  ops.addUnary("SwiGLU", 28).takes("B:T").has("alpha", 1.0F);
}

static void stateOpset29(Drafts &ops) {
  ops.revise("CausalConvWithState", 29).has("dilation", int64_t(1));
  for (const char *name : {"GatherND", "ScatterND"})
    ops.revise(name, 29).takes("indices:Tind").allows("Tind", indices);
  ops.revise("Gemm", 29);
  ops.revise("HammingWindow", 29).has("alpha", 0.54F).has("beta", 0.46F);
  ops.revise("LinearAttention", 29)
      .gives("states:S?")
      .has("v_num_heads", int64_t(0));
  ops.revise("MeanVarianceNormalization", 29).has("epsilon", 1e-9F);
  ops.revise("ScatterElements", 29);

  ops.add("DequantizePacked", 29)
      .takes("x:tensor(uint8)")
      .gives("y:T")
      .allows("T", floats)
      .needs("format", AttributeProto::STRING)
      .needs("shape", AttributeProto::INTS)
      .has("output_dtype", int64_t(onnx::TensorProto::FLOAT));
  ops.addUnary("Expm1", 29);
  ops.addUnary("GeGLU", 29)
      .takes("B:T")
      .has("approximate", std::string("none"));
  ops.addUnary("GroupedMatMul", 29)
      .takes("weights:T group_indices:Tind bias:T?")
      .allows("Tind", indices)
      .has("transB", int64_t(0));
  ops.addUnary("Log1p", 29);
  ops.addUnary("LogCumSumExp", 29).has("axis", int64_t(0));
  for (Draft *op : {&ops.add("Pack", 29)
                         .takes("X:T")
                         .gives("Y:TStorage")
                         .has("output_type", int64_t(onnx::TensorProto::UINT8)),
                    &ops.add("Unpack", 29)
                         .takes("X:TStorage count:tensor(int64)")
                         .gives("Y:T")})
    op->allows("T", "uint8")
        .allows("TStorage", "uint8 uint32")
        .has("axis", int64_t(-1))
        .mayHave("bits", AttributeProto::INT)
        .mayHave("radix", AttributeProto::INT)
        .mayHave("group_size", AttributeProto::INT);
}

/// What ONNX has withdrawn, and ONNX Runtime still runs.
static void stateRetiredOps(Drafts &ops) {
  ops.addUnary("Affine", 1).has("alpha", 1.0F).has("beta", 0.0F);
  ops.addUnary("Crop", 1)
      .needs("border", AttributeProto::INTS)
      .mayHave("scale", AttributeProto::INTS);
  ops.add("DynamicSlice", 1)
      .takes("data:T starts:Tind ends:Tind axes:Tind?")
      .gives("output:T")
      .allows("T", floats)
      .allows("T", others)
      .allows("Tind", indices);
  // libonnx refuses this version, which opset 21 corrected.
  ops.addUnary("GroupNormalization", 18)
      .takes("scale:T bias:T")
      .needs("num_groups", AttributeProto::INT)
      .has("epsilon", 1e-5F);
  ops.addUnary("ImageScaler", 1)
      .has("scale", 1.0F)
      .mayHave("bias", AttributeProto::FLOATS);
  ops.addUnary("MeanVarianceNormalization", 1)
      .has("across_channels", int64_t(0))
      .has("normalize_variance", int64_t(1));
  for (const char *name : {"ParametricSoftplus", "ScaledTanh"})
    ops.addUnary(name, 1)
        .needs("alpha", AttributeProto::FLOAT)
        .needs("beta", AttributeProto::FLOAT);
  ops.addUnary("Scale", 1).has("scale", 1.0F);
  ops.addUnary("ThresholdedRelu", 1).has("alpha", 1.0F);
}

/// What ONNX Runtime's optimizer writes into the default domain, at any opset.
static void stateOptimizerOps(Drafts &ops) {
  for (Draft *op : {&ops.add("LayerNormalization", 1)
                         .takes("X:T Scale:V B:V?")
                         .gives("Y:V Mean:U? InvStdDev:U?"),
                    &ops.add("SimplifiedLayerNormalization", 1)
                         .takes("X:T Scale:V")
                         .gives("Y:V InvStdDev:U?")})
    op->allows("T", floats)
        .allows("V", floats)
        .allows("U", "float double")
        .has("axis", int64_t(-1))
        .has("epsilon", 1e-5F)
        .has("stash_type", int64_t(onnx::TensorProto::FLOAT));
  for (const char *name : {"MemcpyFromHost", "MemcpyToHost"})
    ops.addUnary(name, 1).allows("T", others);
}

/// By name, each in rising versions.
static const llvm::StringMap<std::map<int, OpSchema>> &getOwnSchemas() {
  static const auto schemas = [] {
    Drafts ops;
    for (auto state : {stateOpset25, stateOpset28, stateOpset29,
                       stateRetiredOps, stateOptimizerOps})
      state(ops);
    llvm::StringMap<std::map<int, OpSchema>> finished;
    for (Draft &draft : ops.all) {
      OpSchema schema = draft.finish();
      finished[schema.Name()].emplace(schema.since_version(), schema);
    }
    return finished;
  }();
  return schemas;
}

const OpSchema *onnx_frontend::findSchema(StringRef domain, StringRef opType,
                                          int64_t version) {
  int bound = static_cast<int>(std::clamp<int64_t>(version, 0, INT_MAX));
  const OpSchema *best =
      onnx::OpSchemaRegistry::Schema(opType.str(), bound, domain.str());
  auto own = getOwnSchemas().find(opType);
  if (domain.empty() && own != getOwnSchemas().end())
    for (const auto &[since, schema] : own->second)
      if (since <= bound && (!best || since >= best->since_version()))
        best = &schema;
  return best;
}

std::vector<OpSchema> onnx_frontend::getAllSchemas() {
  std::vector schemas = onnx::OpSchemaRegistry::get_all_schemas_with_history();
  for (const auto &[name, versions] : getOwnSchemas())
    llvm::append_range(schemas, llvm::make_second_range(versions));
  return schemas;
}
