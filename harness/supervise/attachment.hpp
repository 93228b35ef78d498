// Changes the sockets that a process tree has at one moment, and remembers each option's value before and after.
#pragma once

#include <map>

#include "diagnose/diagnose.hpp"
#include "monitor/monitor.hpp"
#include "supervise/bound_driver.hpp"

namespace nagle {

class Attachment {
 public:
  /// `settings` must outlive it. Throws Failure unless the whole tree is in reach.
  Attachment(const Settings& settings, pid_t root);

  /// Whether there is neither a connection, nor a listener or UDP socket for which the settings have a key.
  [[nodiscard]] bool empty() const { return found_.empty() && bound_.empty(); }
  /// The keys of listeners and UDP sockets for which there is no such socket.
  [[nodiscard]] std::vector<Key> keys_without_socket() const;
  /// What the kernel refused or clamped.
  [[nodiscard]] const std::vector<std::string>& shortfalls() const { return shortfalls_; }

  void apply();
  /// Takes back what would need watching.
  void leave();
  void print() const;

 private:
  struct Record {
    OutsideDriver driver;
    Diagnosis diagnosis{};
    bool lost_bbr = false;
  };

  /// Returns whether any connection needs more time than has `passed`.
  bool advance_drivers(Seconds passed);
  void print_changes(std::span<const Change> changes) const;

  const Settings& settings_;
  Monitor monitor_;
  Verdicts verdicts_;
  CeilingGuard guard_;
  const OutsideDriver::Access access_;
  std::vector<Connection> found_;
  std::map<std::uint64_t, Record> records_;  ///< by cookie
  std::vector<std::pair<BoundSocket, BoundDriver>> bound_;
  std::vector<std::string> shortfalls_;
};

}  // namespace nagle
