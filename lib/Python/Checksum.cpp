// Checksums memory on several threads, to notice a change to a model's weights.

#include "tenon/Format/Checksum.h"

#include "Threads.h"

#include <algorithm>
#include <atomic>
#include <future>

using namespace tenon;
using namespace tenon::python;

/// A block takes about 150 us, several times as long as starting a thread.
constexpr size_t blockBytes = 3 << 20;

/// `ranges` has pairs of an address and a size. Gives a CRC for each block.
static nb::bytes checksum(const nb::list &ranges, size_t threads) {
  std::vector<std::string_view> blocks;
  size_t total = 0;
  for (nb::handle range : ranges) {
    std::string_view bytes(
        static_cast<const char *>(PyLong_AsVoidPtr(nb::int_(range[0]).ptr())),
        nb::cast<size_t>(range[1]));
    for (size_t start = 0; start < bytes.size(); start += blockBytes)
      blocks.push_back(bytes.substr(start, blockBytes));
    total += bytes.size();
  }
  std::vector<uint32_t> sums(blocks.size());
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t i = next++; i < blocks.size(); i = next++)
      sums[i] = crc32c(blocks[i]);
  };
  withoutGil([&] {
    // Each future waits for its thread when it is destroyed.
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < std::min(threads, total / blockBytes))
      helpers.push_back(std::async(std::launch::async, work));
    work();
  });
  return nb::bytes(sums.data(), sums.size() * sizeof(uint32_t));
}

void python::bindChecksum(nb::module_ &module) {
  module.def("checksum", checksum);
}
