// Another process's TCP connection, as sock_diag shows it.
#pragma once

#include <memory>

#include "diagnose/diagnose.hpp"
#include "monitor/sockets.hpp"
#include "support/procfs.hpp"

namespace nagle {

/// One connection at one moment.
struct Reading {
  Sample sample{};
  Seconds cpu{};  ///< the owner's cpu_demand(); a Follower does not read it
  Trace trace{};  ///< of all the connection's samples up to this one
  Turns turns{};  ///< the same
};

/// What happened on a connection of `program` between two readings.
Evidence evidence_between(const Reading& earlier, const Reading& later, std::string_view program);

struct Connection : SocketId {
  enum class State : std::uint8_t {
    open,
    draining,   ///< the program has closed it, and the kernel goes on sending
    gone,       ///< it can no longer be read
    destroyed,  ///< and the last reading has its final counters
  };

  std::shared_ptr<SockDiag> network{};
  /// Nothing if this user may not see it.
  std::optional<Process> owner{};
  OpenSocket descriptor{};  ///< in the owner
  Reading first{};
  Reading last{};
  Time last_traffic{};
  std::uint16_t timeouts = 0;  ///< as in Report
  State state = State::open;
  Steered steered{};              ///< whoever drives it, or knows its policy, says so here
  bool has_auto = false;          ///< whether `auto` may set its pacing rate; the same
  bool has_other_driver = false;  ///< the library or a nearer supervisor, as the supervisor last found

  /// Makes `sample` the last reading.
  void take(const Sample& sample);
  /// Since the first reading.
  [[nodiscard]] Evidence evidence() const;
  /// Where the policy is known, a pacing ceiling that moves under bbr and that no key steers is `auto`'s.
  [[nodiscard]] bool has_autos_ceiling() const;
  /// Whether a stall is suspected, and more time since the first reading would show whether it recurs.
  [[nodiscard]] bool needs_longer_period() const;
  /// Whether the owner still has it at that descriptor.
  [[nodiscard]] bool is_with_owner() const;
};

}  // namespace nagle
