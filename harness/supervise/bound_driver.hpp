// Sets the keys of listeners and UDP sockets from outside. Such a socket is borrowed only if a policy names one of
// them.
#pragma once

#include "monitor/registry.hpp"
#include "supervise/outside.hpp"

namespace nagle {

/// Whether the key is one for this kind of socket.
constexpr bool is_key_for(BoundKind kind, const Option& option) {
  return option.timing == (kind == BoundKind::udp ? Timing::udp : Timing::listener);
}
constexpr bool is_bound_key(const Option& option) {
  return is_key_for(BoundKind::listener, option) || is_key_for(BoundKind::udp, option);
}

class BoundDriver {
 public:
  using Warn = std::function<void(Key, const std::string&)>;

  /// Sets each key that is new to this socket, or that the program has since replaced. Throws Unreachable.
  void enforce(const BoundSocket& socket, const Settings& settings, const SocketFinder& finder, const Warn& warn);

  /// As OutsideDriver::changes().
  [[nodiscard]] std::span<const Change> changes() const { return changes_; }

 private:
  std::vector<Change> changes_;
  std::map<Key, Value> wanted_;  ///< when each was last set
};

}  // namespace nagle
