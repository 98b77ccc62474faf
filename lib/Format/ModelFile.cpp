// Checks a .tenon file, trusting each part only once the one before it passed.

#include "tenon/Format/ModelFile.h"

#include "tenon/Format/Checksum.h"
#include "tenon/Support/StandIns.h"

#include <cstddef>
#include <cstring>

using namespace tenon;

namespace {

static_assert(sizeof(Preamble) == 32, "stored files depend on this layout");

Failure damaged(std::string_view reason) {
  return Failure("the file is damaged: ", reason);
}

bool hasIdentifier(std::string_view bytes) {
  return bytes.size() >= 8 && bytes.substr(4, 4) == schema::ModelIdentifier();
}

/// Checks what every version of the format has in common.
Result<Preamble> readPreamble(std::string_view bytes) {
  if (bytes.empty())
    return Failure("the file is empty");
  if (std::string what = explainStandIn(bytes, "a model"); !what.empty())
    return Failure("this is ", what);
  if (!hasIdentifier(bytes))
    return Failure("this is not a .tenon file; 'tenon compile' makes one from "
                   "a source model");
  Preamble preamble{};
  if (bytes.size() < sizeof preamble)
    return Failure("the file is truncated: it has only ", bytes.size(),
                   " bytes");
  std::memcpy(&preamble, bytes.data(), sizeof preamble);
  if (preamble.headerBytes < sizeof preamble ||
      preamble.headerBytes > preamble.fileBytes ||
      preamble.headerBytes >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      preamble.headerBytes % segmentAlignment != 0)
    return damaged("its header has an impossible size");
  if (preamble.headerBytes <= bytes.size() &&
      computeHeaderChecksum(bytes.substr(0, preamble.headerBytes)) !=
          preamble.headerChecksum)
    return damaged("the checksum of its header is wrong");
  if (bytes.size() < preamble.fileBytes)
    return Failure("the file is truncated: it has ", bytes.size(), " of ",
                   preamble.fileBytes, " bytes");
  if (bytes.size() > preamble.fileBytes)
    return damaged(joinText("it has ", bytes.size(), " bytes instead of ",
                            preamble.fileBytes));
  return preamble;
}

Result<> verifySegment(std::string_view segments,
                       const schema::Segment &segment, std::string_view what,
                       bool checkContents) {
  if (segment.offset() % segmentAlignment != 0 ||
      segment.offset() > segments.size() || segment.size() > segments.size() ||
      alignSegment(segment.size()) > segments.size() - segment.offset())
    return damaged(joinText("the segment of its ", what, " is misplaced"));
  if (checkContents &&
      crc32c(segments.substr(segment.offset(), alignSegment(segment.size()))) !=
          segment.checksum())
    return damaged(joinText("the checksum of its ", what, " is wrong"));
  return {};
}

bool areValidExtents(const flatbuffers::Vector<int64_t> &extents) {
  // The verifier checks the alignment of a vector's length, not its elements.
  if (extents.size() != 0 &&
      reinterpret_cast<uintptr_t>(extents.Data()) % sizeof(int64_t) != 0)
    return false;
  for (int64_t extent : extents)
    if (extent < -1)
      return false;
  return true;
}

bool hasValidShape(const schema::Tensor &tensor) {
  return areValidExtents(*tensor.shape()) &&
         tensor.shape()->size() == tensor.symbols()->size() &&
         tensor.length_axis() >= -1 &&
         std::cmp_less(tensor.length_axis(), tensor.shape()->size()) &&
         (!tensor.groups() ||
          tensor.groups()->size() == tensor.shape()->size());
}

/// With `areLast`, each tensor after one that has a default needs one too.
Result<> verifyDefaults(
    std::string_view segments,
    const flatbuffers::Vector<flatbuffers::Offset<schema::Tensor>> &tensors,
    bool areLast, bool checkContents) {
  bool needsOne = false;
  for (const schema::Tensor *input : tensors) {
    needsOne = (needsOne && areLast) || input->default_value();
    if (!needsOne)
      continue;
    if (!input->default_value() || !input->default_shape() ||
        !areValidExtents(*input->default_shape()))
      return damaged(joinText("the default of '", input->name()->string_view(),
                              "' is incomplete"));
    if (Result<> checked = verifySegment(segments, *input->default_value(),
                                         "defaults", checkContents);
        !checked)
      return checked;
  }
  return {};
}

Result<> verifyCodeRanges(const schema::Executable &executable) {
  const schema::Device *device = executable.device();
  uint64_t bytes = device ? device->code()->size() : 0;
  for (const schema::Kernel *kernel : *executable.kernels())
    if (kernel->code_size() &&
        (kernel->code_size() > bytes ||
         kernel->code_offset() > bytes - kernel->code_size()))
      return damaged(joinText("the code of kernel '",
                              kernel->name()->string_view(),
                              "' lies outside its device's code"));
  return {};
}

} // namespace

uint32_t tenon::computeHeaderChecksum(std::string_view header) {
  return crc32c(header.substr(offsetof(Preamble, headerBytes)),
                crc32c(header.substr(0, offsetof(Preamble, headerChecksum))));
}

bool ModelFile::isTooNew(std::string_view bytes) {
  Result<Preamble> preamble = readPreamble(bytes);
  return preamble && preamble->version > formatVersion;
}

Result<ModelFile> ModelFile::verify(std::string_view bytes, bool checkWeights) {
  Result<Preamble> preamble = readPreamble(bytes);
  if (!preamble)
    return preamble.failure();
  if (preamble->version == 0)
    return damaged("its format version is 0");
  if (preamble->version > formatVersion)
    return Failure("the file has format version ", preamble->version,
                   ", but Tenon " TENON_VERSION " reads up to version ",
                   formatVersion);

  ModelFile file;
  size_t headerBytes = preamble->headerBytes;
  file.header.resize(headerBytes / sizeof(uint64_t));
  std::memcpy(file.header.data(), bytes.data(), headerBytes);
  file.segments = bytes.substr(headerBytes);

  flatbuffers::Verifier::Options limits;
  limits.max_tables = headerBytes;
  flatbuffers::Verifier verifier(
      reinterpret_cast<const uint8_t *>(file.header.data()), headerBytes,
      limits);
  if (!schema::VerifyModelBuffer(verifier))
    return damaged("its header does not follow the schema");

  std::vector lists{file.root().inputs(), file.root().outputs()};
  for (const auto *list : {file.root().overridable(), file.root().states()})
    if (list)
      lists.push_back(list);
  for (const schema::Executable *executable : *file.root().executables())
    for (const schema::Kernel *kernel : *executable->kernels())
      if (const schema::CustomCall *call = kernel->custom())
        lists.insert(lists.end(), {call->inputs(), call->outputs()});
  for (const auto *tensors : lists)
    for (const schema::Tensor *tensor : *tensors)
      if (!hasValidShape(*tensor))
        return damaged(joinText("'", tensor->name()->string_view(),
                                "' has an impossible shape"));
  for (const auto *list : {file.root().inputs(), file.root().states()})
    if (Result<> checked =
            list ? verifyDefaults(file.segments, *list,
                                  list == file.root().inputs(), checkWeights)
                 : Result<>();
        !checked)
      return checked.failure();

  for (const schema::Executable *executable : *file.root().executables()) {
    auto verifyBoth = [&](const auto *table) {
      Result<> code =
          verifySegment(file.segments, *table->code(), "code", true);
      return code ? verifySegment(file.segments, *table->weights(), "weights",
                                  checkWeights)
                  : code;
    };
    Result<> checked = verifyBoth(executable);
    if (checked && executable->device())
      checked = verifyBoth(executable->device());
    if (checked)
      checked = verifyCodeRanges(*executable);
    if (!checked)
      return checked.failure();
  }
  return file;
}
