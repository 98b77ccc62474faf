// Lays out a .tenon file as a list of byte ranges, so that it reaches the disk
// without ever being whole in memory.

#include "tenon/Format/ModelWriter.h"

#include "tenon/Format/Checksum.h"
#include "tenon/Format/ModelFile.h"

#include <algorithm>
#include <cstring>

using namespace tenon;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

namespace {

/// The part of the file after its header.
struct Body {
  std::vector<std::string_view> ranges;
  uint64_t size = 0;

  Result<schema::Segment> addSegment(std::span<const WeightPiece> pieces,
                                     uint64_t bytes) {
    uint64_t start = size;
    size_t firstRange = ranges.size();
    for (const WeightPiece &piece : pieces) {
      if (piece.bytes.empty())
        continue;
      if (piece.offset < size - start || piece.offset > bytes ||
          piece.bytes.size() > bytes - piece.offset)
        return Failure("the weights at offset ", piece.offset,
                       " overlap others or pass the end of their segment");
      padTo(start + piece.offset);
      add({piece.bytes.data(), piece.bytes.size()});
    }
    padTo(start + alignSegment(bytes));
    uint32_t checksum = 0;
    for (std::string_view range : std::span(ranges).subspan(firstRange))
      checksum = crc32c(range, checksum);
    return schema::Segment(start, bytes, checksum);
  }

private:
  void add(std::string_view range) {
    ranges.push_back(range);
    size += range.size();
  }

  void padTo(uint64_t end) {
    static constexpr char zeros[4096] = {};
    while (size < end)
      add({zeros, std::min<uint64_t>(sizeof zeros, end - size)});
  }
};

// The order of the builder's calls decides the bytes, and C++ leaves the order
// of arguments open. So each call below is a statement of its own.

/// An empty string is left out.
auto buildOptional(FlatBufferBuilder &builder, const std::string &text) {
  return text.empty() ? Offset<flatbuffers::String>()
                      : builder.CreateSharedString(text);
}

/// `body` gets the defaults, which only inputs and states have.
auto buildTensors(FlatBufferBuilder &builder,
                  const std::vector<TensorSignature> &tensors,
                  Body *body = nullptr) {
  std::vector<Offset<schema::Tensor>> tables;
  for (const TensorSignature &tensor : tensors) {
    std::vector<int64_t> extents;
    std::vector<Offset<flatbuffers::String>> names;
    std::vector<int32_t> numbers;
    for (const SignatureDimension &dimension : tensor.shape) {
      extents.push_back(std::max<int64_t>(dimension.size, -1));
      names.push_back(builder.CreateSharedString(dimension.name));
      numbers.push_back(dimension.group);
    }
    auto name = builder.CreateString(tensor.name);
    auto dtype = builder.CreateSharedString(tensor.dtype);
    auto shape = builder.CreateVector(extents);
    auto symbols = builder.CreateVector(names);
    auto part = buildOptional(builder, tensor.part);
    auto groups = std::ranges::any_of(numbers, std::identity())
                      ? builder.CreateVector(numbers)
                      : 0;
    Offset<flatbuffers::Vector<int64_t>> defaultShape;
    schema::Segment segment;
    const std::optional<DefaultValue> &value = tensor.defaultValue;
    if (value) {
      defaultShape = builder.CreateVector(value->shape);
      WeightPiece whole{0, value->bytes};
      segment = *body->addSegment({&whole, 1}, value->bytes.size());
    }
    tables.push_back(schema::CreateTensor(
        builder, name, dtype, shape, symbols, part, defaultShape,
        value ? &segment : nullptr, tensor.hasRank, groups, tensor.lengthAxis));
  }
  return builder.CreateVector(tables);
}

auto buildCounts(FlatBufferBuilder &builder,
                 const std::map<std::string, int64_t> &counts) {
  std::vector<Offset<schema::Count>> tables;
  tables.reserve(counts.size());
  for (const auto &[name, count] : counts)
    tables.push_back(
        schema::CreateCount(builder, builder.CreateString(name), count));
  return builder.CreateVector(tables);
}

auto buildProperties(FlatBufferBuilder &builder,
                     const std::map<std::string, std::string> &properties) {
  std::vector<Offset<schema::Property>> tables;
  for (const auto &[key, value] : properties) {
    auto name = builder.CreateString(key);
    tables.push_back(
        schema::CreateProperty(builder, name, builder.CreateString(value)));
  }
  return tables.empty() ? 0 : builder.CreateVector(tables);
}

Offset<schema::CustomCall> buildCustomCall(FlatBufferBuilder &builder,
                                           const CustomCall &call) {
  std::vector<Offset<schema::Attribute>> tables;
  for (const PlainAttribute &attribute : call.attributes) {
    auto name = builder.CreateString(attribute.name);
    auto ints = builder.CreateVector(attribute.ints);
    auto floats = builder.CreateVector(attribute.floats);
    auto strings = builder.CreateVectorOfStrings(attribute.strings);
    tables.push_back(schema::CreateAttribute(builder, name, attribute.kind,
                                             ints, floats, strings));
  }
  auto attributes = builder.CreateVector(tables);
  auto domain = builder.CreateString(call.domain);
  auto opType = builder.CreateString(call.opType);
  auto node = builder.CreateString(call.node);
  auto inputs = buildTensors(builder, call.inputs);
  auto outputs = buildTensors(builder, call.outputs);
  auto weightOffsets = builder.CreateVector(call.weightOffsets);
  return schema::CreateCustomCall(builder, domain, opType, node, attributes,
                                  inputs, outputs, weightOffsets);
}

auto buildKernels(FlatBufferBuilder &builder,
                  const std::vector<KernelSummary> &kernels) {
  std::vector<Offset<schema::Kernel>> tables;
  for (const KernelSummary &kernel : kernels) {
    auto name = builder.CreateString(kernel.name);
    auto device = builder.CreateString(kernel.device);
    auto nodes = builder.CreateVectorOfStrings(kernel.nodes);
    auto custom = kernel.custom ? buildCustomCall(builder, *kernel.custom)
                                : Offset<schema::CustomCall>();
    auto reason = buildOptional(builder, kernel.reason);
    auto entry = buildOptional(builder, kernel.entry);
    auto checks = kernel.checks.empty()
                      ? decltype(nodes)()
                      : builder.CreateVectorOfStrings(kernel.checks);
    auto transfer = buildOptional(builder, kernel.transfer);
    auto emitter = buildOptional(builder, kernel.emitter);
    auto mainNode = buildOptional(builder, kernel.mainNode);
    auto opType = buildOptional(builder, kernel.opType);
    auto ops = buildOptional(builder, kernel.ops);
    tables.push_back(schema::CreateKernel(
        builder, name, device, kernel.stream, nodes, custom, reason, entry,
        checks, transfer, emitter, kernel.codeOffset, kernel.codeSize, mainNode,
        opType, ops));
  }
  return builder.CreateVector(tables);
}

Result<Offset<schema::Device>>
buildDevice(FlatBufferBuilder &builder, const std::optional<DevicePart> &device,
            Body &body) {
  if (!device)
    return Offset<schema::Device>();
  WeightPiece wholeCode{0, device->code};
  auto code = body.addSegment({&wholeCode, 1}, device->code.size());
  auto weights = body.addSegment(device->weights, device->weightBytes);
  if (!weights)
    return weights.failure();
  auto kind = builder.CreateString(device->kind);
  auto formula = builder.CreateString(device->arenaFormula);
  return schema::CreateDevice(builder, kind, &*code, &*weights, formula);
}

Result<Offset<schema::Executable>> buildExecutable(FlatBufferBuilder &builder,
                                                   const Executable &executable,
                                                   Body &body) {
  WeightPiece wholeCode{0, executable.code};
  auto code = body.addSegment({&wholeCode, 1}, executable.code.size());
  auto weights = body.addSegment(executable.weights, executable.weightBytes);
  if (!weights)
    return weights.failure();
  auto device = buildDevice(builder, executable.device, body);
  if (!device)
    return device.failure();
  auto target = builder.CreateString(executable.target);
  auto architecture = builder.CreateString(executable.architecture);
  auto features = builder.CreateVectorOfStrings(executable.features);
  auto kernels = buildKernels(builder, executable.kernels);
  auto formula = builder.CreateString(executable.arenaFormula);
  return schema::CreateExecutable(
      builder, target, architecture, features, &*code, &*weights, kernels,
      executable.arenaBytes, formula, executable.scratchBytes, *device,
      !executable.slots && !executable.kernels.empty());
}

/// Widens the buffer's first eight bytes into a Preamble. Offsets inside a
/// FlatBuffer are relative, so only the root's changes.
std::string finishHeader(const FlatBufferBuilder &builder, uint64_t bodyBytes) {
  constexpr size_t shared = offsetof(Preamble, version);
  constexpr size_t inserted = sizeof(Preamble) - shared;
  std::string header(reinterpret_cast<char *>(builder.GetBufferPointer()),
                     builder.GetSize());
  header.insert(shared, inserted, '\0');
  header.resize(alignSegment(header.size()));

  Preamble preamble{};
  std::memcpy(&preamble, header.data(), sizeof preamble);
  preamble.rootOffset += inserted;
  preamble.version = formatVersion;
  preamble.headerBytes = header.size();
  preamble.fileBytes = header.size() + bodyBytes;
  std::memcpy(header.data(), &preamble, sizeof preamble);
  preamble.headerChecksum = computeHeaderChecksum(header);
  std::memcpy(header.data(), &preamble, sizeof preamble);
  return header;
}

/// Returns the header, and fills in `body`.
Result<std::string> layOut(const CompiledModel &model, Body &body) {
  FlatBufferBuilder builder;
  std::vector<Offset<schema::Executable>> tables;
  for (const Executable &executable : model.executables) {
    auto table = buildExecutable(builder, executable, body);
    if (!table)
      return table.failure();
    tables.push_back(*table);
  }
  auto executables = builder.CreateVector(tables);
  auto inputs = buildTensors(builder, model.inputs, &body);
  auto outputs = buildTensors(builder, model.outputs);
  auto ops = buildCounts(builder, model.ops);
  auto fusions = buildCounts(builder, model.fusions);
  auto options = builder.CreateString(model.options);
  auto graph = builder.CreateString(model.graph);
  decltype(inputs) overridable;
  if (!model.overridable.empty())
    overridable = buildTensors(builder, model.overridable);
  decltype(inputs) states;
  if (!model.states.empty())
    states = buildTensors(builder, model.states, &body);
  auto standard = buildProperties(builder, model.metadata.standard);
  auto custom = buildProperties(builder, model.metadata.custom);
  schema::FinishModelBuffer(
      builder, schema::CreateModel(builder, inputs, outputs, ops, fusions,
                                   options, executables, graph, overridable,
                                   states, standard, custom));
  return finishHeader(builder, body.size);
}

} // namespace

Result<> tenon::writeModelFile(const CompiledModel &model,
                               const std::string &path) {
  Body body;
  Result<std::string> header = layOut(model, body);
  if (!header)
    return header.failure();
  Result<OutputFile> file = OutputFile::create(path);
  if (!file)
    return file.failure();
  // Linux caches a file in pages no larger than the writes that made it. Huge
  // ones spare a run that follows most of its page faults and TLB misses.
  constexpr size_t hugePageBytes = size_t{2} << 20;
  std::string page;
  body.ranges.insert(body.ranges.begin(), *header);
  for (std::string_view range : body.ranges)
    while (!range.empty()) {
      std::string_view part = range.substr(0, hugePageBytes - page.size());
      range.remove_prefix(part.size());
      page += part;
      if (page.size() == hugePageBytes) {
        file->write(page);
        page.clear();
      }
    }
  file->write(page);
  return file->commit();
}

Result<MappedBytes>
tenon::writeModelToMemory(const CompiledModel &model,
                          const std::function<void(const char *)> &onCopied) {
  Body body;
  Result<std::string> header = layOut(model, body);
  if (!header)
    return header.failure();
  Result<MappedBytes> bytes = MappedBytes::allocate(header->size() + body.size);
  if (!bytes)
    return bytes;
  char *next = std::ranges::copy(*header, bytes->data()).out;
  std::map<const char *, size_t> uses;
  for (std::string_view range : body.ranges)
    ++uses[range.data()];
  for (std::string_view range : body.ranges) {
    next = std::ranges::copy(range, next).out;
    if (onCopied && --uses[range.data()] == 0)
      onCopied(range.data());
  }
  return bytes;
}
