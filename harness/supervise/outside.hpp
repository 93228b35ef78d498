// The outside of the driver in core/drive: one connection of a process that the library does not reach.
//
// While its socket is borrowed, the program's close neither frees the port nor ends its epoll events. So the driver is
// answered from sock_diag wherever that knows, and the socket is borrowed only for a change.
#pragma once

#include <functional>
#include <span>

#include "drive/driver.hpp"
#include "drive/idle_watch.hpp"
#include "drive/steerer.hpp"
#include "monitor/connection.hpp"
#include "supervise/ceiling_guard.hpp"

namespace nagle {

/// Why a key can do nothing from outside; empty if it can.
std::string_view obstacle_from_outside(const Option& option);
/// Whether the settings give this key, and it can work.
bool works_from_outside(const Option& option, const Settings& settings);

/// What try_window_clamp finds, the first time.
WindowClamp window_clamp_here();

struct Change {
  Key key;
  Value before;  ///< what the program had
  Value after;   ///< what the kernel granted
};

using ChangesFromOutside = std::span<const Change>;

class OutsideDriver {
 public:
  struct Access {
    /// Empty if the connection has gone. Throws Unreachable.
    std::function<Descriptor(Connection&)> borrow;
    /// Hears what the kernel refused or clamped.
    std::function<void(Key, const std::string&)> warn;
    Verdicts& verdicts;
    CeilingGuard& guard;
  };

  enum class Part : std::uint8_t {
    owner,
    stand_in,  ///< for the library, which will enforce the options itself; so this sets each only once
  };

  /// Both must outlive it.
  OutsideDriver(const Settings& settings, const Access& access, Part part = Part::owner)
      : settings_(&settings), access_(&access), part_(part), is_shared_(part == Part::stand_in) {}

  /// Acts on the connection's last reading. It steers, and keeps `idle_timeout`, only if it is given `shares`. Throws
  /// Unreachable.
  void advance(Connection& connection, const std::optional<Shares>& shares = std::nullopt);
  /// Takes back its ceilings and a trial that is in progress, since nobody will judge them. Throws Unreachable.
  void leave(Connection& connection);
  /// The same, but a rate within `upload` stays for the next driver to replace. Throws Unreachable.
  void hand_over(Connection& connection);
  /// The keys of the new settings are applied at the next advance(). Throws Unreachable.
  void change_settings(Connection& connection, const Settings& settings);
  /// Another driver has the socket for now, so a rate that is found on it later is not the program's. That driver would
  /// never lift `auto`'s ceiling, so this does, and only then calls `borrow`. Throws Unreachable.
  void note_other_driver(const Connection& connection, const std::function<Descriptor()>& borrow);

  /// Each option that was to be set, even if the program had the same value or the kernel refused.
  [[nodiscard]] std::span<const Change> changes() const { return changes_; }
  [[nodiscard]] bool in_trial() const { return controller_ && controller_->in_trial(); }
  [[nodiscard]] bool has_chosen_bbr() const { return controller_ && controller_->path().has_chosen_bbr(); }

 private:
  class Loan;
  /// When a buffer last changed its size.
  struct BufferHistory {
    std::uint32_t size = 0;
    Time since{};
  };

  [[nodiscard]] bool check_is_due(const Connection& connection) const;
  bool seems_in_force(const Change& change, Loan& loan, const Sample& sample, bool may_borrow) const;
  void enforce(Loan& loan, const Connection& connection);
  void watch_idleness(Loan& loan, const Connection& connection);
  Sample with_fixed_buffers_guessed(Sample sample);

  const Settings* settings_;
  const Access* access_;
  std::unique_ptr<AutoController> controller_;  ///< it is large, and most connections never give it work
  std::unique_ptr<drive::Steerer> steerer_;
  drive::IdleWatch idle_;
  std::vector<Change> changes_;
  std::array<BufferHistory, 2> buffers_{};
  Time start_{};
  Time last_check_{};
  Part part_;
  bool is_shared_;
  bool has_enforced_ = false;  ///< under the present settings
};

}  // namespace nagle
