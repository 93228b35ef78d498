// Runs `upload`, `download` and `max_delay` for one connection, inside its process.
#pragma once

#include <atomic>

#include "socket/socket.hpp"
#include "steer/throttle.hpp"

namespace nagle::steer {

/// Its socket's lock guards it.
class Steerer {
 public:
  Steerer(const Settings& policy, const Throttle& throttle, bool inherits_ceilings);

  /// What a step has found that is to be told, which cannot be done under the lock.
  struct News {
    int error = 0;  ///< the kernel refused a ceiling
    std::optional<Shortcoming> falls_short{};
    std::optional<bool> gives_way{};     ///< it has begun or ceased to
    std::optional<bool> is_claimed{};    ///< a supervisor has taken the connection over, or has gone
    std::optional<Key> is_busy_under{};  ///< a limit that has covered this connection alone for a while
  };
  /// Takes a sample and acts on it.
  News step(int fd, const Settings& policy, const LockGuard& guard);
  /// Leaves only what is harmless with nobody steering.
  void leave(int fd, const Settings& policy, const LockGuard& guard);
  void restore_rate(int fd, const LockGuard& /*guard*/) { throttle_.restore_rate(fd); }

  [[nodiscard]] const Throttle& throttle() const { return throttle_; }
  [[nodiscard]] Time last_traffic() const { return last_traffic_; }
  [[nodiscard]] bool is_claimed() const { return is_claim(claim_); }

 private:
  [[nodiscard]] bool follow_claim(int fd);
  [[nodiscard]] RateLimits limits();

  Steering steering_;
  std::optional<RateLimit> upload_;
  std::optional<RateLimit> download_;
  Throttle throttle_;
  Time last_traffic_ = now();
  Time busy_since_ = now();  ///< with no supervisor

  Signature claim_ = Signature::none;  ///< the supervisor's, while it is there
  Span traffic_since_claim_{};
};

}  // namespace nagle::steer
