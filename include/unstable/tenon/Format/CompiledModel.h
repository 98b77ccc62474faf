// Everything that a .tenon file holds, as the compiler hands it to the writer.

#ifndef TENON_FORMAT_COMPILEDMODEL_H
#define TENON_FORMAT_COMPILEDMODEL_H

#include "tenon/Format/Attribute.h"

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tenon {

/// One extent of an input or output.
struct SignatureDimension {
  /// The size, or -1 if it is dynamic.
  int64_t size = -1;
  /// For a dynamic input extent, its name. For a dynamic output extent, its
  /// expression, which is only for display.
  std::string name;
  /// Input extents of one name and group must have equal sizes.
  int32_t group = 0;
};

/// What an input is in a run that leaves it out.
struct DefaultValue {
  std::vector<int64_t> shape;
  /// The compiler's context owns them, or the file that they were read from.
  std::span<const char> bytes;
};

struct TensorSignature {
  std::string name;
  /// NumPy's name for the element type, such as "float32" or "bool".
  std::string dtype;
  std::vector<SignatureDimension> shape;
  /// The name of its TenonPart, such as "shapes". Empty for a plain tensor.
  std::string part;
  /// The inputs that have one come last.
  std::optional<DefaultValue> defaultValue;
  /// Only what a source model declares can lack a rank.
  bool hasRank = true;
  /// For a state: the axis along which it grows, or -1.
  int32_t lengthAxis = -1;
};

/// A custom op, whose kernel the runtime takes from a plugin.
struct CustomCall {
  std::string domain, opType;
  /// The source node, as errors name it.
  std::string node;
  std::vector<PlainAttribute> attributes;
  std::vector<TensorSignature> inputs, outputs;
  /// For each input, its offset in the executable's weights if it is a
  /// constant, and otherwise -1. Empty if the file does not say.
  std::vector<int64_t> weightOffsets;
};

struct KernelSummary {
  std::string name;
  std::string device;
  int32_t stream = 0;
  /// The source nodes that the kernel computes.
  std::vector<std::string> nodes;
  std::optional<CustomCall> custom;
  /// Why it is on its device. Empty if the target is a CPU.
  std::string reason;
  /// For a kernel on an accelerator: its function in the device's code, and the
  /// error for each status from 1 on.
  std::string entry;
  std::vector<std::string> checks;
  /// For a copy to `device` from the other side: a formula for its bytes.
  std::string transfer;
  /// The emitter that generated its code. Empty for a transfer or a custom op.
  std::string emitter;
  /// If the size is not 0, the part of the device's code that is this kernel's
  /// own module.
  uint64_t codeOffset = 0, codeSize = 0;
  /// As in TenonKernelInfo.
  std::string mainNode, opType, ops;
};

/// Bytes at an offset in a weight segment. The gaps between pieces are zero.
struct WeightPiece {
  uint64_t offset = 0;
  std::span<const char> bytes;
};

/// The most that the code asks of one slot of the table's `allocate`.
struct SlotUse {
  uint64_t bytes = 0;
  /// Whether it gets there in steps, as a loop's stack does.
  bool grows = false;
};

/// What an executable puts on an accelerator.
struct DevicePart {
  /// The name of the back end, and of its driver.
  std::string kind;
  /// What the back end has serialized.
  std::string code;
  std::vector<WeightPiece> weights;
  uint64_t weightBytes = 0;
  std::string arenaFormula;
};

/// The code and weights for one target.
struct Executable {
  /// The target as the user named it, such as "host" or "x86-64-v3".
  std::string target;
  /// The architecture: "x86_64" or "aarch64".
  std::string architecture;
  /// The instruction-set extensions that the code needs, by LLVM's names.
  std::vector<std::string> features;
  /// A shared object that follows tenon/Runtime/HostApi.h.
  std::vector<char> code;
  /// In rising order of offset. The compiler's context owns the bytes.
  std::vector<WeightPiece> weights;
  uint64_t weightBytes = 0;
  /// In the order of the indices that the code passes to `launch`.
  std::vector<KernelSummary> kernels;
  /// The arena's size, if it does not depend on the inputs.
  std::optional<uint64_t> arenaBytes;
  /// The arena's size as a number or as an expression of the input symbols.
  std::string arenaFormula;
  /// The memory that each thread needs for itself. A multiple of 64.
  uint32_t scratchBytes = 0;
  /// Absent if a slot's size is not static. It is not stored in the file.
  std::optional<std::vector<SlotUse>> slots;
  /// Absent if all kernels run on the CPU.
  std::optional<DevicePart> device;
};

/// What a source model says of itself. It has no effect on a run.
struct ModelMetadata {
  /// Those of "producer_name", "graph_name", "domain", "description",
  /// "graph_description" and "version" that it states.
  std::map<std::string, std::string> standard;
  /// Under keys of its author's choice.
  std::map<std::string, std::string> custom;
};

struct CompiledModel {
  std::vector<TensorSignature> inputs;
  std::vector<TensorSignature> outputs;
  /// A count per op name in the optimized graph, without constants.
  std::map<std::string, int64_t> ops;
  /// A count per fusion that fired.
  std::map<std::string, int64_t> fusions;
  /// The options used, as a textual pipeline.
  std::string options;
  std::vector<Executable> executables;
  /// For pictures: the first target's plan, as docs/file-format.md describes.
  std::string graph;
  /// The source's overridable initializers. Those that are not among `inputs`
  /// have been compiled as constants.
  std::vector<TensorSignature> overridable;
  /// What a session keeps between runs. A default is repeated to fill a state's
  /// first value.
  std::vector<TensorSignature> states;
  ModelMetadata metadata;
};

} // namespace tenon

#endif // TENON_FORMAT_COMPILEDMODEL_H
