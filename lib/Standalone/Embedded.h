// The files that go into libraries and their headers.

#ifndef TENON_LIB_STANDALONE_EMBEDDED_H
#define TENON_LIB_STANDALONE_EMBEDDED_H

#include <string_view>

namespace tenon::standalone {

/// The folder Host, as an object file.
std::string_view getX86Host();
std::string_view getArmHost();

std::string_view getHeaderTemplate();
std::string_view getRuntimeHeader();

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_EMBEDDED_H
