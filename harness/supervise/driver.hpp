// Applies a policy to one connection from outside its process, and runs `auto` for it.
#pragma once

#include "control/auto.hpp"
#include "monitor/monitor.hpp"

namespace nagle {

/// Why a key can do nothing from outside; empty if it can.
std::string_view obstacle_from_outside(const Option& option);
/// Whether the settings give this key, and it can work.
bool works_from_outside(const Option& option, const Settings& settings);

struct Change {
  Key key;
  Value before;  ///< what the program had
  Value after;   ///< what the kernel granted
};

/// Nothing for a connection that another driver has.
using ChangesFromOutside = std::optional<std::span<const Change>>;

class Driver {
 public:
  /// Hears what the kernel refused or clamped.
  using Shortfall = std::function<void(Key, const std::string&)>;

  /// `settings` must outlive it.
  explicit Driver(const Settings& settings) : settings_(&settings) {}

  /// Acts on the connection's last reading. Throws Unreachable.
  void advance(Monitor& monitor, Connection& connection, const Shortfall& shortfall);
  /// Takes back a trial that is in progress, since nobody will judge it. Throws Unreachable.
  void leave(Monitor& monitor, Connection& connection);
  /// The keys of the new settings are applied at the next advance().
  void change_settings(const Settings& settings);

  /// Each option that was set, even if the program had the same value.
  [[nodiscard]] std::span<const Change> changes() const { return changes_; }
  [[nodiscard]] bool in_trial() const { return controller_.in_trial(); }

 private:
  [[nodiscard]] bool is_automatic(Key key) const;
  [[nodiscard]] bool check_is_due(const Connection& connection) const;
  void enforce(int fd, const Shortfall& shortfall);
  void set(int fd, Key key, const Value& value, const Shortfall& shortfall);

  const Settings* settings_;
  AutoController controller_;
  std::vector<Change> changes_;
  Time start_{};
  Time last_check_{};
};

}  // namespace nagle
