// All that the library ever says. A line takes kilobytes of stack, so call these through on_spare_stack.
#pragma once

#include <cstdint>
#include <string_view>

#include "policy/options.hpp"

namespace nagle::log {

/// What can go wrong, besides a key that the kernel refuses.
enum class Problem : std::uint8_t {
  no_log = kKeyCount,
  odd_log,
  no_thread,
  // From here on they are said even where `nagle` was asked to be quiet.
  bad_policy,
  lost_bytes,
  idle_cut,
  binding_refused,  ///< the address or the device is not there
  out_of_reach,     ///< the peer cannot be reached from them
  not_bound,        ///< a connection leaves by another way than its policy's
  sandbox,          ///< all later ones do
  count,
};

bool enabled();

/// A line in NAGLE_LOG, if that is set.
void note(std::string_view text);

/// A line on stderr the first time that this process meets a problem, and in the log every time.
void warn(Problem problem, std::string_view text);
inline void warn(Key key, std::string_view text) { warn(static_cast<Problem>(key), text); }

}  // namespace nagle::log
