// Finds the TCP sockets that a process tree has opened since the last look, through /proc.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "support/descriptor.hpp"
#include "support/procfs.hpp"

namespace nagle {

struct HeldSocket {
  Process process;
  OpenSocket socket;
};

/// A process stays in the tree until it ends, even if its parent ends first. If the root is this process, the tree also
/// gains an orphan that was never seen with its parent, but whose environment names this process as its supervisor.
class SocketFinder {
 public:
  /// With no root, it looks at every process.
  explicit SocketFinder(std::optional<pid_t> root);

  /// Leaves a process and its descendants out of the tree.
  void exclude(pid_t pid) { excluded_.insert(pid); }

  /// Whether a search may find something. This is far cheaper than the search.
  [[nodiscard]] bool is_worth_a_search();
  /// Whether any process on the machine has started since the last search. It may have inherited a socket.
  [[nodiscard]] bool has_new_pids() const;

  /// The TCP sockets that have not been remembered, parents' before children's. Unless `thorough`, it does not look
  /// again at the descriptors of a process's connections if there are many, so forget() must tell it when one ends.
  /// It then also passes over this process, and those that have not run since the last search.
  std::vector<HeldSocket> search(bool thorough);
  /// The UDP sockets that the last search was the first to find.
  [[nodiscard]] const std::vector<HeldSocket>& new_udp() const { return new_udp_; }
  void remember(const HeldSocket& held, bool is_connection);
  void forget(pid_t pid, const OpenSocket& socket);

  /// Those who had the socket open at the last search, less the process `except`.
  [[nodiscard]] std::vector<HeldSocket> holders_of(std::uint64_t inode, pid_t except = 0) const;
  /// The processes whose descriptors the last search could not read.
  [[nodiscard]] const std::vector<Process>& unreadable() const { return unreadable_; }
  [[nodiscard]] bool has_member(pid_t pid) const { return members_.contains(pid); }
  /// Whether every process but this one has ended.
  [[nodiscard]] bool is_empty() const;

  /// From so many connections in one process on, looking at each in every search costs too much.
  static constexpr std::size_t kMany = 64;

 private:
  struct Slot {
    int fd;
    std::uint64_t inode;
    bool is_connection;
  };
  struct Member {
    Process process;
    std::int64_t start_time = 0;
    std::size_t rank = 0;             ///< a parent's is below its children's
    std::vector<Slot> slots{};        ///< sorted by descriptor; every search walks them, which is too slow in a tree
    std::vector<OpenSocket> fresh{};  ///< what its last search found, whether or not that has been remembered since
    Seconds cpu{-1};                  ///< at the last search
    bool may_have_changed = true;
  };

  /// The slot of `fd`, or else the place where it belongs.
  static std::vector<Slot>::iterator slot_from(std::vector<Slot>& slots, int fd);
  /// Whether any process has started since the last call.
  bool note_new_pids();
  [[nodiscard]] bool has_grown() const;
  void update_members();
  void find_orphans();
  void search_member(Member& member, bool thorough, std::vector<HeldSocket>& found);

  bool whole_machine_;
  Descriptor snmp_;  ///< stays open, since opening it costs more than reading it
  std::map<pid_t, Member> members_;
  std::set<pid_t> excluded_;
  std::vector<Process> unreadable_;
  std::vector<HeldSocket> new_udp_;
  bool spans_networks_ = false;
  std::int64_t opens_ = -1;
  pid_t newest_pid_;
  std::string mark_;                ///< in the environment of this process's descendants; empty for another root
  std::map<pid_t, int> newcomers_;  ///< pids that may be orphans, with the tries that each has left
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_open_{};
  Clock::time_point last_search_{};
  Clock::time_point last_walk_{};
};

}  // namespace nagle
