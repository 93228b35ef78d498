// Puts ceilings on a socket, as its pacing rate and its window clamp, and takes them off again.
#pragma once

#include "drive/socket.hpp"
#include "steer/steering.hpp"

namespace nagle::drive {

class Throttle {
 public:
  /// `found` is the socket's pacing rate before it is steered.
  Throttle(const Settings& policy, std::int64_t found, bool is_shared);

  /// Whether the kernel may have something else in force. It widens the window whenever it tunes the receive buffer.
  [[nodiscard]] bool is_due(const Ceilings& ceilings, const Steering& steering, const Sample& sample) const;

  /// Returns 0, or the kernel's error. A lower rate that the program or `max_rate` has set stays.
  int apply(DrivenSocket& socket, const Ceilings& ceilings);

  /// The program has just set a pacing rate. It stays only if it is below the ceiling.
  void program_set_rate(DrivenSocket& socket);

 private:
  /// How the rate that holds without steering is known.
  enum class Source : std::uint8_t {
    policy,
    program,
    guess,  ///< it was on a socket that came from another process, which may have been steering
  };

  int set_rate(DrivenSocket& socket, double ceiling);

  Ceilings in_force_;
  Source source_;
  std::int64_t own_rate_;
  std::int64_t last_rate_;  ///< as the kernel was last known to have it
};

}  // namespace nagle::drive
