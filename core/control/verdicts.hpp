// What the connections of one owner have learnt of the path to each peer.
#pragma once

#include <array>
#include <atomic>

#include "control/ceiling.hpp"
#include "control/crowding.hpp"
#include "control/path_loss.hpp"
#include "control/policer.hpp"
#include "policy/address.hpp"

namespace nagle {

struct PathVerdict {
  PathLoss loss;
  Ceiling ceiling;
  Crowding crowding;
  Policer policer;
  bool needs_bbr = false;
  Time time{};  ///< of the last evidence
};

/// It remembers the few peers that were last heard of. Nobody waits for it: a thread or a signal handler that finds it
/// in use goes without.
class Verdicts {
 public:
  /// A laptop may be on another network by then.
  static constexpr std::chrono::seconds kLife{60};

  [[nodiscard]] std::optional<PathVerdict> find(const Address& peer, Time time);
  void store(const Address& peer, const PathVerdict& verdict);

  /// Whether any peer may have a verdict for bbr. It takes no lock.
  [[nodiscard]] bool any_needs_bbr(Time time) const {
    return seconds_of(time) < bbr_until_.load(std::memory_order_relaxed);
  }
  /// For the child of a fork, where another thread may have left it half written.
  void restart_in_child();

 private:
  struct Entry {
    Address peer;
    PathVerdict verdict;
  };

  static std::uint32_t seconds_of(Time time) {
    return static_cast<std::uint32_t>(time.time_since_epoch() / std::chrono::seconds{1});
  }

  std::array<Entry, 16> entries_{};
  std::atomic<bool> is_in_use_{false};
  std::atomic<std::uint32_t> bbr_until_{0};
};

}  // namespace nagle
