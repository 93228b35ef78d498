// Puts ceilings on a socket, as its pacing rate and its window clamp, and takes them off again.
//
// The last digits of a steered pacing rate say who set it. That tells it from the program's own, in any process, and is
// how a supervisor takes a connection over from the library: by signing its rate, and changing the sign now and then to
// show that it is still there.
#pragma once

#include "steer/steering.hpp"

namespace nagle {

enum class Signature : std::uint8_t { none = 0, plain = 37, claim = 41, other_claim = 43 };

Signature signature_of(std::int64_t pacing_rate);
inline bool is_claim(Signature signature) {
  return signature == Signature::claim || signature == Signature::other_claim;
}

class Throttle {
 public:
  Throttle() = default;
  explicit Throttle(const Settings& settings)
      : own_rate_(settings.limits(Key::max_rate) ? settings[Key::max_rate].number : kUnlimited) {}

  /// Whether the kernel may have something else in force. It widens the window whenever it tunes the receive buffer.
  [[nodiscard]] bool is_due(const Ceilings& ceilings, const Steering& steering) const;

  /// Returns 0, or the kernel's error. A lower rate that the program or `max_rate` has set stays.
  int apply(int fd, const Ceilings& ceilings, Signature signature = Signature::plain);

  /// The program has just set a pacing rate. It stays only if it is below the ceiling.
  void restore_rate(int fd);

  /// Makes the next apply() replace ceilings that somebody else has put on.
  void take_over() { in_force_ = {0, 0}; }

 private:
  int set_rate(int fd, double rate, Signature signature);

  Ceilings in_force_;
  bool claims_ = false;
  std::int64_t own_rate_ = kUnlimited;  ///< the program's or the policy's
};

}  // namespace nagle
