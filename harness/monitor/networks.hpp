// Finds a process's socket in sock_diag, whichever network namespace it is in.
#pragma once

#include <map>
#include <memory>

#include "monitor/sockets.hpp"
#include "support/procfs.hpp"

namespace nagle {

class Networks {
 public:
  [[nodiscard]] const std::shared_ptr<SockDiag>& own() const { return own_; }
  /// Null if the process is in another one that this user may not enter.
  std::shared_ptr<SockDiag> of(pid_t pid);
  /// To see into a namespace keeps it alive, so this lets go of those in which no connection is being followed.
  void drop_unused();

 private:
  std::shared_ptr<SockDiag> own_ = std::make_shared<SockDiag>();
  std::map<ino_t, std::shared_ptr<SockDiag>> others_;
  Clock::time_point next_drop_{};
};

struct Listed {
  TcpSocket socket;
  std::shared_ptr<SockDiag> network;
};

/// The sockets that there are at one search. Listing them is costly, so it is done once, and only if one is asked for.
class Listings {
 public:
  explicit Listings(Networks& networks) : networks_(networks) { networks.drop_unused(); }

  /// Nothing unless the socket listens or has begun to connect. Throws Failure.
  std::optional<Listed> find(const Process& holder, std::uint64_t inode);
  /// The same in one network.
  std::optional<Listed> find_in(const std::shared_ptr<SockDiag>& network, std::uint64_t inode);
  /// The inodes of a user's connections in this process's network. Throws Failure.
  std::vector<std::uint64_t> connections_of(uid_t user);
  /// The CPU time that listing has taken.
  [[nodiscard]] Seconds cost() const { return cost_; }
  /// Those that were asked for, and whose network cannot be seen.
  [[nodiscard]] const std::map<pid_t, Process>& out_of_sight() const { return out_of_sight_; }

 private:
  const SocketsByInode& listing(SockDiag& network, int family);

  Networks& networks_;
  std::map<pid_t, std::shared_ptr<SockDiag>> network_of_;
  std::map<std::pair<const SockDiag*, int>, SocketsByInode> listed_;  ///< by family
  std::map<pid_t, Process> out_of_sight_;
  Seconds cost_{};
};

/// A new socket in the process's network namespace. Empty if this user may not enter that.
Descriptor socket_beside(pid_t pid, int domain, int type);

/// Says that a process is out_of_sight, and what would work.
std::string explain_other_network(const Process& process);

}  // namespace nagle
