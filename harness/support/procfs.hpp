// Other processes, as /proc shows them. A process may end at any moment, which is never an error here.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/time.hpp"

namespace nagle {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  uid_t user = 0;
  std::string name;
  bool running = false;  ///< its main thread is on a core, or waits for one or for a disk
  bool zombie = false;
};

std::vector<Process> all_processes();

/// `root` first, then its descendants. Empty if there is no such process.
std::vector<Process> process_tree(pid_t root);

std::vector<pid_t> children_of(pid_t parent);

struct OpenSocket {
  int fd;
  std::uint64_t inode;
};

/// Sockets of every kind. Nothing if this user may not look at the process's descriptors.
/// `next_wanted` gives the first number, from its argument on, that is to be looked at.
std::optional<std::vector<OpenSocket>> open_sockets(pid_t pid, const std::function<int(int)>& next_wanted = nullptr);

/// "TCP", "UNIX-STREAM" and so on. Empty if that cannot be read.
std::string protocol_of(pid_t pid, int fd);

/// Whether the process still has the socket at that descriptor.
bool holds(pid_t pid, const OpenSocket& socket);

/// Tells a process from a later one with the same pid. 0 if there is none.
std::int64_t start_time(pid_t pid);
bool is_stopped(pid_t pid);
/// 0 if there is no such process.
pid_t parent_of(pid_t pid);
std::string name_of_process(pid_t pid);

/// The entries of a directory whose names are numbers. Empty if it cannot be opened.
std::vector<int> numbered_entries(const std::string& path);

/// False if /proc is not mounted, or shows the pids of another namespace.
bool has_own_proc();

/// This process's descriptors, and perhaps one that has just been closed. It works without /proc too.
std::vector<int> own_descriptors();
/// For a helper process after its fork: closes them all but one.
void keep_only_as_stdin(int kept);

/// The folder beside the library for its filter, an empty libnagle.so that a musl program maps too.
inline constexpr std::string_view kFilterFolder = "nagle-filter";

/// Whether the library itself is mapped into the process; nothing if this user may not look.
std::optional<bool> has_library(pid_t pid);

/// The CPU time of all the process's threads, and that of the children that it has waited for.
Seconds cpu_used(pid_t pid);
Seconds cpu_of_reaped_children(pid_t pid);

/// The CPU time of this thread.
Seconds own_cpu();

/// How long the process's threads have run or waited for a core. On a busy machine, waiting is a CPU limit too.
Seconds cpu_demand(pid_t pid);

/// False only if the process is known to be in another network namespace than this one.
bool shares_our_network(pid_t pid);

/// A small file of /proc. Empty if it cannot be read.
std::string read_proc(const std::string& path);

/// The number that comes after `index` others in a line of /proc; 0 if there is none.
std::int64_t number_in(std::string_view line, int index = 0);

}  // namespace nagle
