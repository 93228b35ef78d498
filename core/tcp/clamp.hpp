// TCP_WINDOW_CLAMP, by which a receiver slows its peer. Kernels give it three meanings, and their version does not tell
// which, since distributions pick their fixes.
#pragma once

#include <cstdint>
#include <string_view>

namespace nagle {

enum class WindowClamp : std::uint8_t {
  untried,
  works,
  ignored,  ///< the call succeeds, and an open connection's window stays as it is
  hangs,    ///< it also caps the window at its present size, so one that is shut never opens again
  unknown,  ///< the trial could not be made
};

/// Finds out, on a connection from a socket to itself over loopback. That takes well under a millisecond, and 100 ms if
/// a firewall drops the packets.
WindowClamp try_window_clamp();
/// Why it cannot be used.
std::string_view explain_clamp(WindowClamp clamp);

/// Call these only where it works. They return 0 or the error number.
int clamp_window(int fd, int bytes);
int lift_window_clamp(int fd);

}  // namespace nagle
