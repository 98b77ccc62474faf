// The layout of a .tenon file, and the checks that one must pass before use.
// Library TenonFormat, which the writer and the runtime share.

#ifndef TENON_FORMAT_MODELFILE_H
#define TENON_FORMAT_MODELFILE_H

#include "tenon/Format/Model_generated.h"
#include "tenon/Support/Result.h"

#include <string_view>
#include <vector>

namespace tenon {

inline constexpr uint32_t formatVersion = 1;
inline constexpr uint64_t segmentAlignment = 64;

constexpr uint64_t alignSegment(uint64_t size) {
  return (size + segmentAlignment - 1) & ~(segmentAlignment - 1);
}

/// The start of a file. The first two fields are those of any FlatBuffer; the
/// others lie in bytes that its root offset skips, so that they can be checked
/// before the buffer is read.
struct Preamble {
  uint32_t rootOffset;
  char identifier[4];
  uint32_t version;
  uint32_t headerChecksum;
  /// With the preamble and the padding.
  uint64_t headerBytes;
  uint64_t fileBytes;
};

/// The checksum of every byte of a header but those that store it.
uint32_t computeHeaderChecksum(std::string_view header);

/// A file whose structure and checksums are sound.
class ModelFile {
public:
  /// The bytes may have any alignment, and must outlive the result.
  static Result<ModelFile> verify(std::string_view bytes, bool checkWeights);

  /// Whether `verify` refuses these bytes for coming from a later release.
  static bool isTooNew(std::string_view bytes);

  const schema::Model &root() const { return *schema::GetModel(header.data()); }

  std::string_view contents(const schema::Segment &segment) const {
    return segments.substr(segment.offset(), segment.size());
  }

private:
  /// A copy, which is aligned for FlatBuffers.
  std::vector<uint64_t> header;
  std::string_view segments;
};

} // namespace tenon

#endif // TENON_FORMAT_MODELFILE_H
