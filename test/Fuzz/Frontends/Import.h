// What the frontends' fuzz targets do with an input.

#ifndef TENON_TEST_FUZZ_FRONTENDS_IMPORT_H
#define TENON_TEST_FUZZ_FRONTENDS_IMPORT_H

#include "../Fuzz.h"

#include <vector>

namespace tenon::fuzz {

/// Imports a model and infers its shapes, and returns whether it was accepted.
/// A refusal with no error is a finding, and so is an error with no refusal.
bool importBytes(const std::string &format, std::string_view model,
                 const std::string &weightsPath = "");

/// The ops that have a parser in `format`.
std::vector<std::string> getOpNames(std::string_view format);

} // namespace tenon::fuzz

#endif // TENON_TEST_FUZZ_FRONTENDS_IMPORT_H
