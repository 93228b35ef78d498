// What `nagle CMD` says on stderr. Without a terminal that is only what the user must know, so that cron sends no mail.
#pragma once

#include "commands/commands.hpp"
#include "summary/summary.hpp"
#include "supervise/supervisor.hpp"

namespace nagle {

class Voice {
 public:
  Voice(const SuperviseOptions& options, const Policy& policy);

  [[nodiscard]] bool talks() const { return talks_; }
  [[nodiscard]] bool may_speak() const { return talks_ || may_lose_json_ || !asked_.empty() || guards_a_limit(); }
  /// Whether the policy limits a rate or a delay, and a transfer that escapes that would be worth a warning.
  [[nodiscard]] bool guards_a_limit() const { return !limits_.empty(); }

  /// Makes the library keep to the same rule.
  void announce(EnvironmentChanges& environment) const;

  void say(const Note& note) const;
  /// Says once that the limits do not hold for a transfer that another process makes.
  void warn_of_escape(const std::optional<Delegate>& delegate);

  /// Notes whether somebody is typing at the command.
  void watch_terminal();
  [[nodiscard]] bool tells_of(const RunSummary& summary) const;

 private:
  const SuperviseOptions& options_;
  bool talks_ = false;
  bool may_lose_json_ = false;
  bool has_terminal_ = false;  ///< for the command's input and output
  std::set<Key> asked_;
  std::vector<std::string> limits_;  ///< as items of a policy
  int looks_ = 0;
  int looks_at_typing_ = 0;
};

}  // namespace nagle
