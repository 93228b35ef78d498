// Reads all the TCP connections of other processes at once, whenever it is asked.
#pragma once

#include "monitor/registry.hpp"

namespace nagle {

class Monitor {
 public:
  /// Follows `root` and its descendants or, with no root, all the connections that this user may see.
  explicit Monitor(std::optional<pid_t> root) : registry_(root), whole_machine_(!root) {}

  /// Reads every connection again, adds the new ones at the end and drops the closed ones. Of several processes that
  /// have one, the last to get it is its owner. Throws Failure.
  std::list<Connection>& poll();

  /// Between two polls, reads the busy connections again, which fills their traces. It does a bounded amount of work.
  void glance();

  [[nodiscard]] Registry& registry() { return registry_; }
  [[nodiscard]] bool has_processes() const { return !registry_.finder().is_empty(); }
  /// The processes whose network the last poll could not see.
  [[nodiscard]] const std::map<pid_t, Process>& out_of_sight() const { return out_of_sight_; }

 private:
  Registry registry_;
  bool whole_machine_;
  std::size_t glances_ = 0;
  std::list<Connection> connections_;
  std::map<pid_t, Process> out_of_sight_;
};

}  // namespace nagle
