// Other processes, as /proc shows them. One may end at any moment, which is never an error here.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nagle {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  uid_t user = 0;
  std::string name;
};

std::vector<Process> all_processes();

/// `root` first, then its descendants. Empty if there is no such process.
std::vector<Process> process_tree(pid_t root);

struct OpenSocket {
  int fd;
  std::uint64_t inode;
};

/// Sockets of every kind. Nothing if this user may not look at the process's descriptors.
std::optional<std::vector<OpenSocket>> open_sockets(pid_t pid);

/// Whether libnagle.so is mapped into the process; nothing if this user may not look.
std::optional<bool> has_library(pid_t pid);

/// How long the process's main thread has run or waited for a core. On a busy machine, waiting is a CPU limit too.
std::chrono::duration<double> cpu_demand(pid_t pid);

/// False only if the process is known to be in another network namespace than this one.
bool shares_our_network(pid_t pid);

/// A small file of /proc, or nothing if it cannot be read.
std::optional<std::string> read_proc(const std::string& path);

}  // namespace nagle
