// Finds a daemon or an ssh master that makes a command's transfer for it, where no policy of the command reaches.
#pragma once

#include <map>
#include <set>

#include "monitor/monitor.hpp"

namespace nagle {

struct Delegate {
  Process process;
  double bytes = 0;       ///< that its own connections moved while the command talked to it
  bool over_tcp = false;  ///< the command reaches it through loopback, and not through a Unix socket
  bool has_library = false;

  [[nodiscard]] bool has_moved_much() const { return bytes >= 4 * kLeastBytes; }
  /// ssh listens on a Unix socket for those who share its connection.
  [[nodiscard]] bool is_ssh_master() const { return process.name == "ssh" && !over_tcp; }
};

/// It looks at the descendants of this process.
class Delegates {
 public:
  /// The sockets that this process has now are not the command's doing.
  Delegates();

  void read(const Connection& connection);
  /// It looks often at first and then once a second, within a small share of a core. It throws nothing.
  void step();
  /// A last look at those that were found.
  void finish();

  /// The one that moved most, if that was more than chatter.
  [[nodiscard]] std::optional<Delegate> busiest() const;

 private:
  struct Watched {
    Delegate delegate;
    std::string address;
    Monitor monitor;
    Time last_look{};
    Time last_but_one_look{};
  };

  /// Notes that the command talks to a server. Returns whether that is a new one.
  bool meet(const std::string& address);
  void find_unix_servers();
  void find_loopback_servers();
  void watch_holder_of(std::uint64_t inode, const std::string& address, bool over_tcp);
  void count_bytes();

  std::set<std::uint64_t> inherited_;
  std::map<std::string, Time> last_met_;  ///< the servers, by address
  std::vector<Endpoint> new_servers_;
  std::map<pid_t, Watched> watched_;
  Time start_ = now();
  Time next_look_{};
  Allowance seconds_{0.002, 0.05};  ///< of CPU time
};

}  // namespace nagle
