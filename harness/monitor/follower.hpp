// Follows the TCP connections of a process tree for long, in steps that each do a bounded amount of work. So among
// thousands of connections a step reads only some, and the busy ones most often.
#pragma once

#include <functional>
#include <unordered_set>

#include "monitor/registry.hpp"

namespace nagle {

class Follower {
 public:
  struct Listener {
    std::function<void(Connection&)> read;  ///< it is new, or has a new reading
    std::function<void(Connection&)> ended;
    /// The process's connections cannot be seen, for the reason given.
    std::function<void(const Process&, const std::string&)> hidden;
    bool wants_final_counters = false;
  };

  /// What is found at once, and not within a second.
  enum class Vigilance : std::uint8_t {
    connections,
    forks,        ///< also those that a new process has inherited
    all_sockets,  ///< also listeners and UDP sockets
  };

  Follower(pid_t root, Listener listener) : registry_(root), listener_(std::move(listener)) {}

  /// Of several processes that have a socket, the first is its owner until it closes it: a child may have inherited it
  /// by accident. Throws Failure.
  void step(Vigilance vigilance);
  /// Makes sure of the final counters of the connections so far that have no library to report them. On a machine where
  /// sockets close fast, other programs pay for that.
  void insist_on_final_counters();
  /// Reads every connection once more, and ends it for the listener.
  void finish();

  [[nodiscard]] Registry& registry() { return registry_; }
  [[nodiscard]] bool has_processes() const { return !registry_.finder().is_empty(); }

 private:
  void read_some(std::list<Connection>& queue, std::size_t most);
  void find_new();
  void take_final_counters();

  Registry registry_;
  Listener listener_;
  std::optional<DestroyedSockets> destroyed_;
  std::list<Connection> busy_;
  std::list<Connection> idle_;
  std::unordered_set<std::uint64_t> unconnected_;  ///< the inodes that the last search found, but no listing did
  // These three are of CPU time. The kernel cannot be asked for one inode, so it lists all the machine's sockets.
  Allowance search_seconds_{0.03, 0.05};
  Allowance listing_seconds_{0.03, 0.25};   ///< for a socket that is new
  Allowance relisting_seconds_{0.01, 0.1};  ///< for one that was unconnected
  Allowance new_connections_{500, 20'000};
  Time last_thorough_search_ = now();
};

}  // namespace nagle
