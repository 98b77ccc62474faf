// The limits on a session's state. Standalone libraries share them with the
// compiler, so they are apart from Limits.h, which needs the C++ library.

#ifndef TENON_SUPPORT_STATELIMITS_H
#define TENON_SUPPORT_STATELIMITS_H

namespace tenon {

inline constexpr int mostStateAxes = 8;

} // namespace tenon

#endif // TENON_SUPPORT_STATELIMITS_H
