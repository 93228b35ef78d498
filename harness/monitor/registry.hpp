// The connections of a process tree: which there are, who holds each, and their latest readings. It only looks, through
// /proc and sock_diag, and holds no reference to any socket.
#pragma once

#include <list>
#include <set>
#include <unordered_map>

#include "monitor/bound.hpp"
#include "monitor/connection.hpp"
#include "monitor/finder.hpp"
#include "monitor/networks.hpp"
#include "policy/match.hpp"

namespace nagle {

class Registry {
 public:
  /// With no root, it looks at every process.
  explicit Registry(std::optional<pid_t> root) : finder_(root) {}

  [[nodiscard]] SocketFinder& finder() { return finder_; }
  [[nodiscard]] const SocketFinder& finder() const { return finder_; }
  [[nodiscard]] std::size_t size() const { return by_cookie_.size(); }
  /// Null if it has none such.
  [[nodiscard]] Connection* with_cookie(std::uint64_t cookie) const;
  [[nodiscard]] Connection* with_inode(std::uint64_t inode) const;

  [[nodiscard]] std::vector<Connection*> all() const;

  /// As SocketFinder::search, and it takes the UDP sockets in.
  std::vector<HeldSocket> search(bool thorough);
  /// Takes in a socket that a search has found. Returns its connection, which is added to `list` if it is new, or null
  /// if it is none or has gone. Throws Failure.
  Connection* enter(const HeldSocket& held, Listings& listings, std::list<Connection>& list);
  Connection& add(const Listed& listed, std::list<Connection>& list);
  void remove(std::list<Connection>& list, std::list<Connection>::iterator place);

  /// Takes a new reading.
  void read(Connection& connection);
  void set_state(Connection& connection, Connection::State state);

  /// Finds the next owner if this one has moved or closed its descriptor. False if nobody has it.
  bool locate(Connection& connection);
  /// Those of the tree, besides the owner and this process, that had it at the last search and still do.
  [[nodiscard]] std::vector<pid_t> other_holders(const Connection& connection) const;
  [[nodiscard]] Direction direction_of(const Connection& connection) const;

  [[nodiscard]] Networks& networks() { return networks_; }
  [[nodiscard]] const BoundSockets& bound() const { return bound_; }
  void read_bound() { bound_.read(networks_, finder_); }

 private:
  SocketFinder finder_;
  Networks networks_;
  BoundSockets bound_;
  std::unordered_map<std::uint64_t, Connection*> by_inode_;
  std::unordered_map<std::uint64_t, Connection*> by_cookie_;
  std::set<std::uint16_t> listening_ports_;
  Allowance search_seconds_{0.01, 0.05};  ///< of CPU time, for sockets that have moved
};

}  // namespace nagle
