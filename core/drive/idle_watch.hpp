// The key `idle_timeout`, under either owner.
//
// An idle connection is ended with connect(AF_UNSPEC). The peer gets a reset, a call that waits is woken with an error,
// and every later read fails too. shutdown() would give both ends a clean end of file, and so would a read that follows
// one of the kernel's own timeouts.
#pragma once

#include "drive/socket.hpp"
#include "tcp/sample.hpp"

namespace nagle::drive {

class IdleWatch {
 public:
  /// Whether nothing has moved for `limit`, by the samples so far. Each must say how much is unread.
  bool has_expired(const Sample& sample, Duration limit);

  /// A connection that is looked at so often ends at most a quarter of its limit late.
  static Duration interval(Duration limit) { return std::min<Duration>(limit / 8, std::chrono::seconds{1}); }

 private:
  /// The kernel's own times would not do: they are old when a slow reader has just emptied a full buffer.
  struct Progress {
    std::uint64_t received = 0;
    std::uint64_t delivered = 0;
    std::uint32_t unread = 0;
    bool has_output = false;

    bool operator==(const Progress&) const = default;
  };

  Progress last_;
  Time since_{};
};

inline Duration idle_limit(const Settings& policy) {
  return std::chrono::microseconds{policy[Key::idle_timeout].number};
}

/// Ends the connection, and warns either way. Returns whether it did.
bool cut_idle_connection(DrivenSocket& socket, const Settings& policy, const Endpoint& peer);

}  // namespace nagle::drive
