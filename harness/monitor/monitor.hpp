// Follows the TCP connections of other processes as they come and go.
#pragma once

#include <functional>
#include <list>
#include <set>
#include <unordered_map>

#include "diagnose/diagnose.hpp"
#include "monitor/borrow.hpp"
#include "monitor/finder.hpp"
#include "monitor/sockets.hpp"
#include "policy/match.hpp"
#include "support/allowance.hpp"

namespace nagle {

/// One connection at one moment.
struct Reading {
  Sample sample{};
  Seconds cpu{};  ///< the owner's cpu_demand(); step() does not read it
  Trace trace{};  ///< of all the connection's samples up to this one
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

  /// Nothing if this user may not see it. Of several, poll() takes the last to get it, and step() the first, until
  /// that one closes it: a child may have inherited it by accident.
  std::optional<Process> owner{};
  OpenSocket descriptor{};  ///< in the owner
  Reading first{};
  Reading last{};
  Time last_traffic{};
  std::uint16_t timeouts = 0;  ///< as in Report
  State state = State::open;
  bool borrowed = false;  ///< it has been, so the samples know whether its buffers are fixed
  bool listed = true;     ///< by sock_diag; if not, it is borrowed for each reading
  Steered steered{};      ///< whoever drives it, or knows its policy, says so here

  /// Since the first reading.
  [[nodiscard]] Evidence evidence() const;
  /// Whether a stall is suspected, and more time since the first reading would show whether it recurs.
  [[nodiscard]] bool needs_longer_period() const;
};

/// It reads through sock_diag where it can and keeps no socket open, so it never delays a connection's end.
class Monitor {
 public:
  /// Follows `root` and its descendants or, with no root, all the connections that this user may see.
  explicit Monitor(std::optional<pid_t> root) : finder_(root), whole_machine_(!root) {}

  void exclude(pid_t pid) { finder_.exclude(pid); }

  /// Reads every connection again, adds the new ones at the end and drops the closed ones. Throws Failure.
  std::list<Connection>& poll();

  /// Between two polls, reads the busy connections again, which fills their traces. It does a bounded amount of work.
  void glance();

  /// In place of the first poll(), finds the connections by borrowing each socket for a moment. That also reaches what
  /// sock_diag does not list, such as another network namespace. Throws Unreachable unless every socket can be
  /// borrowed.
  std::list<Connection>& borrow_each();

  struct Listener {
    std::function<void(Connection&)> read;  ///< it is new, or has a new reading
    std::function<void(Connection&)> ended;
    std::function<void(const Process&, const Unreachable&)> refused;
    bool wants_final_counters = false;
  };

  /// In place of poll(), for following a tree for long. A step does a bounded amount of work, so among thousands of
  /// connections it reads only some, and the busy ones most often.
  void step(const Listener& listener);
  /// Reads every connection once more, and ends it for the listener.
  void finish(const Listener& listener);

  /// Calls `action` with a copy of the socket, then reads its options again and closes the copy. Returns false if the
  /// connection has gone. Throws Unreachable.
  bool with_socket(Connection& connection, const std::function<void(int)>& action);

  /// Finds the next owner if this one has closed the socket. Throws Unreachable.
  void update_owner(Connection& connection);

  [[nodiscard]] Direction direction_of(const Connection& connection) const;
  [[nodiscard]] bool has_processes() const { return !finder_.is_empty(); }

 private:
  using Place = std::list<Connection>::iterator;
  /// What sock_diag lists, by inode.
  using Listing = std::unordered_map<std::uint64_t, TcpSocket>;

  Connection* adopt(const HeldSocket& held, const Listing* listing);
  Connection& add(Connection connection);
  void find_new(const Listener& listener);
  void read(Connection& connection);
  void read_some(std::list<Connection>& queue, std::size_t most, const Listener& listener);
  void take_final_counters();
  void set_state(Connection& connection, Connection::State state);
  void remove(std::list<Connection>& queue, Place place);

  SocketFinder finder_;
  SocketLookup lookup_;
  std::optional<DestroyedSockets> destroyed_;
  bool whole_machine_;
  bool borrows_ = false;
  bool steps_ = false;
  std::size_t glances_ = 0;
  std::list<Connection> connections_;
  std::list<Connection> idle_;  ///< only step() moves connections here
  std::unordered_map<std::uint64_t, Connection*> by_inode_;
  std::unordered_map<std::uint64_t, Connection*> by_cookie_;
  std::set<std::uint16_t> listening_ports_;
  Allowance search_seconds_{0.02, 0.05};  ///< of CPU time
  Allowance new_connections_{500, 20'000};
  Time last_thorough_search_ = now();
};

}  // namespace nagle
