// What a fuzz target defines, and what it may use. See docs/fuzzing.md.

#ifndef TENON_TEST_FUZZ_FUZZ_H
#define TENON_TEST_FUZZ_FUZZ_H

#include <string>
#include <string_view>

namespace tenon::fuzz {

/// Each target defines this. Returns whether Tenon accepted the input.
bool tryInput(std::string_view bytes);

/// Ends the process with a finding, unless `holds`.
void require(bool holds, std::string_view promise);

/// Writes a file into a folder that only this process uses, and that it removes
/// at its exit. Returns the path.
std::string writeScratchFile(std::string_view name, std::string_view bytes);

} // namespace tenon::fuzz

#endif // TENON_TEST_FUZZ_FUZZ_H
