// NumPy's .npz format: a ZIP archive of .npy files, stored or deflated.

#include "Formats.h"

#include <algorithm>
#include <climits>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

using namespace tenon;
using namespace tenon::tensorio;

namespace {

constexpr uint16_t methodStored = 0, methodDeflated = 8;

/// No deflate stream expands by more than this.
constexpr uint64_t maxExpansion = 1032;

/// The bytes from `offset` on, if a record with that signature and at least
/// that size starts there. Otherwise empty.
std::string_view recordAt(std::string_view archive, uint64_t offset,
                          std::string_view signature, size_t size) {
  if (offset > archive.size() || archive.size() - offset < size ||
      !archive.substr(offset).starts_with(signature))
    return {};
  return archive.substr(offset);
}

struct Directory {
  uint64_t count, offset;
};

std::optional<Directory> findDirectory(std::string_view archive) {
  constexpr size_t endBytes = 22, locatorBytes = 20;
  if (archive.size() < endBytes)
    return std::nullopt;
  size_t end = archive.rfind("PK\5\6", archive.size() - endBytes);
  if (end == std::string_view::npos)
    return std::nullopt;
  // Where a ZIP64 record exists, it has the true values.
  std::string_view locator =
      recordAt(archive, end - locatorBytes, "PK\6\7", locatorBytes);
  std::string_view wide =
      recordAt(archive, readNumber(locator, 8, 8), "PK\6\6", 56);
  if (!wide.empty())
    return Directory{readNumber(wide, 32, 8), readNumber(wide, 48, 8)};
  return Directory{readNumber(archive, end + 10, 2),
                   readNumber(archive, end + 16, 4)};
}

struct Member {
  std::string_view name;
  bool encrypted;
  uint64_t method, checksum, packedBytes, bytes, offset;
};

/// Reads the directory's entry at `offset`, and moves past it.
std::optional<Member> readEntry(std::string_view archive, uint64_t &offset) {
  constexpr size_t fixedBytes = 46;
  std::string_view entry = recordAt(archive, offset, "PK\1\2", fixedBytes);
  size_t nameBytes = readNumber(entry, 28, 2);
  size_t extraBytes = readNumber(entry, 30, 2);
  if (entry.size() < fixedBytes + nameBytes + extraBytes)
    return std::nullopt;
  offset += fixedBytes + nameBytes + extraBytes + readNumber(entry, 32, 2);
  Member member{.name = entry.substr(fixedBytes, nameBytes),
                .encrypted = (readNumber(entry, 8, 2) & 1) != 0,
                .method = readNumber(entry, 10, 2),
                .checksum = readNumber(entry, 16, 4),
                .packedBytes = readNumber(entry, 20, 4),
                .bytes = readNumber(entry, 24, 4),
                .offset = readNumber(entry, 42, 4)};

  // The extra field with tag 1 holds those numbers that did not fit 32 bits.
  std::string_view extra = entry.substr(fixedBytes + nameBytes, extraBytes);
  for (size_t at = 0; at < extra.size(); at += 4 + readNumber(extra, at + 2, 2))
    if (readNumber(extra, at, 2) == 1) {
      size_t next = at + 4;
      for (uint64_t *field :
           {&member.bytes, &member.packedBytes, &member.offset})
        if (*field == UINT32_MAX)
          *field = readNumber(extra, std::exchange(next, next + 8), 8);
      break;
    }
  return member;
}

/// Whether `packed` expands to exactly the size of `out`.
bool inflateInto(std::string_view packed, std::span<char> out) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    return false;
  stream.next_in = reinterpret_cast<const Bytef *>(packed.data());
  stream.next_out = reinterpret_cast<Bytef *>(out.data());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in =
        std::min<size_t>(packed.size() - stream.total_in, UINT_MAX);
    stream.avail_out =
        std::min<size_t>(out.size() - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  bool complete = status == Z_STREAM_END && stream.total_out == out.size();
  inflateEnd(&stream);
  return complete;
}

Result<HostTensor> readMember(std::string_view archive, const Member &member) {
  if (member.encrypted)
    return Failure("it is encrypted");
  if (member.method != methodStored && member.method != methodDeflated)
    return Failure("compression method ", member.method, " is not supported");
  constexpr size_t fixedBytes = 30;
  std::string_view local =
      recordAt(archive, member.offset, "PK\3\4", fixedBytes);
  size_t start =
      fixedBytes + readNumber(local, 26, 2) + readNumber(local, 28, 2);
  if (start > local.size() || member.packedBytes > local.size() - start)
    return Failure("it lies outside the archive");

  std::string_view contents = local.substr(start, member.packedBytes);
  std::unique_ptr<char[]> inflated;
  if (member.method == methodDeflated) {
    if (member.bytes / maxExpansion > contents.size())
      return Failure("its size is impossible");
    // Left uninitialised, a size that is a lie costs no time.
    inflated = std::make_unique_for_overwrite<char[]>(member.bytes);
    if (!inflateInto(contents, {inflated.get(), member.bytes}))
      return Failure("its compressed data is damaged");
    contents = {inflated.get(), member.bytes};
  }
  if (crc32_z(0, reinterpret_cast<const Bytef *>(contents.data()),
              contents.size()) != member.checksum)
    return Failure("its checksum is wrong");
  return readNpy(contents);
}

/// Bounds the memory that the members need, before any of them is read.
Result<std::vector<Member>> listMembers(std::string_view archive) {
  Failure damaged("the .npz archive is truncated or damaged");
  std::optional<Directory> directory = findDirectory(archive);
  if (!directory)
    return damaged;
  std::vector<Member> members;
  // Members that share bytes would let a small archive fill any memory.
  uint64_t unclaimed = archive.size(), allowed = maxInflatedBytes;
  for (uint64_t i = 0; i < directory->count; ++i) {
    std::optional<Member> member = readEntry(archive, directory->offset);
    if (!member || member->packedBytes > unclaimed)
      return damaged;
    unclaimed -= member->packedBytes;
    if (member->method != methodStored) {
      if (member->bytes > allowed)
        return Failure("the archive expands to more than ",
                       maxInflatedBytes >> 30,
                       " GiB; save it without compression");
      allowed -= member->bytes;
    }
    members.push_back(*member);
  }
  if (members.empty())
    return Failure("the .npz archive is empty");
  return members;
}

} // namespace

Result<std::vector<HostTensor>> tensorio::readNpz(std::string_view bytes) {
  Result<std::vector<Member>> members = listMembers(bytes);
  if (!members)
    return members.failure();
  std::vector<HostTensor> tensors;
  for (Member &member : *members) {
    Result<HostTensor> tensor = readMember(bytes, member);
    if (!tensor)
      return Failure("member '", member.name, "': ", tensor.message());
    if (member.name.ends_with(".npy"))
      member.name.remove_suffix(4);
    tensor->name = member.name;
    tensors.push_back(std::move(*tensor));
  }
  return tensors;
}
