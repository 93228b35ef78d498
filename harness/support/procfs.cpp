#include "support/procfs.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <memory>

#include "support/descriptor.hpp"
#include "sys/clock.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

/// The fields of /proc/PID/stat that follow the name in brackets, of which the state is the first.
std::string stat_fields(pid_t pid) {
  const std::string stat = read_proc(fmt::format("/proc/{}/stat", pid));
  return std::string(trim(skip(stat, stat.rfind(')') + 1)));
}

/// Empty, with errno set, if it cannot be read.
std::string link_target(const std::string& path, int directory = AT_FDCWD) {
  std::array<char, 64> target{};
  const ssize_t length = readlinkat(directory, path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
}

/// Adds nothing if the process has gone, or if `pid` names one of a process's later threads.
void add_process(std::vector<Process>& processes, std::int64_t pid) {
  const std::string status = read_proc(fmt::format("/proc/{}/status", pid));
  Process process;
  for (std::string_view lines = status; !lines.empty();) {
    std::string_view value = take_until(lines, "\n");
    const std::string_view field = take_until(value, ":");
    if (field == "Name") process.name = trim(value);
    if (field == "State") process.running = trim(value).starts_with('R') || trim(value).starts_with('D');
    if (field == "State") process.zombie = trim(value).starts_with('Z');
    if (field == "Tgid") process.pid = static_cast<pid_t>(number_in(value));
    if (field == "PPid") process.parent = static_cast<pid_t>(number_in(value));
    if (field == "Uid") process.user = static_cast<uid_t>(number_in(value));
    if (field == "Threads") {
      process.zombie = process.zombie && number_in(value) <= 1;  // or else only the main thread has ended
      break;
    }
  }
  if (process.pid == pid) processes.push_back(std::move(process));
}

}  // namespace

std::vector<int> numbered_entries(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  std::vector<int> numbers;
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    if (is_digit(entry->d_name[0])) numbers.push_back(static_cast<int>(number_in(entry->d_name)));
  }
  return numbers;
}

std::string read_proc(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), static_cast<std::size_t>(count));
  }
  return text;
}

std::int64_t number_in(std::string_view line, int index) {
  for (line = trim(line); index > 0; --index) take_until(line, " \t");
  std::int64_t number = 0;
  std::from_chars(line.data(), line.data() + line.size(), number);
  return number;
}

std::vector<Process> all_processes() {
  std::vector<Process> processes;
  for (const pid_t pid : numbered_entries("/proc")) add_process(processes, pid);
  return processes;
}

/// The kernel's lists of children cost the same however many other processes there are, but not every kernel has them.
std::vector<pid_t> children_of(pid_t parent) {
  static const bool has_lists = access("/proc/thread-self/children", R_OK) == 0;
  std::vector<pid_t> children;
  if (!has_lists) {
    for (const Process& process : all_processes()) {
      if (process.parent == parent) children.push_back(process.pid);
    }
    return children;
  }
  for (const int thread : numbered_entries(fmt::format("/proc/{}/task", parent))) {
    const std::string text = read_proc(fmt::format("/proc/{}/task/{}/children", parent, thread));
    for (std::string_view list = text; !list.empty();)
      children.push_back(static_cast<pid_t>(number_in(take_until(list, " "))));
  }
  return children;
}

std::vector<Process> process_tree(pid_t root) {
  std::vector<Process> tree;
  add_process(tree, root);
  for (std::size_t at = 0; at < tree.size(); ++at) {
    for (const pid_t child : children_of(tree[at].pid)) add_process(tree, child);
  }
  return tree;
}

std::optional<std::vector<OpenSocket>> open_sockets(pid_t pid, const std::function<int(int)>& next_wanted) {
  constexpr std::string_view kPrefix = "socket:[";
  const Descriptor directory(open(fmt::format("/proc/{}/fd", pid).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A zombie's directory belongs to root, but a zombie has no descriptors, and no memory.
  const auto refused = [pid] {
    return errno == EACCES && read_proc(fmt::format("/proc/{}/status", pid)).find("\nVmSize") != std::string::npos;
  };
  if (!directory && refused()) return std::nullopt;
  std::vector<OpenSocket> sockets;
  // The kernel works for each entry that it lists, so the batches are small, and each starts at a wanted number.
  alignas(dirent64) std::array<char, 1024> batch{};
  for (int next = 0;;) {
    if (next_wanted) next = next_wanted(next);
    lseek(directory.get(), next + 2, SEEK_SET);  // after . and ..
    const long length = syscall(SYS_getdents64, directory.get(), batch.data(), batch.size());
    if (length <= 0) return sockets;
    for (const char* at = batch.data(); at < batch.data() + length;
         at += reinterpret_cast<const dirent64*>(at)->d_reclen) {
      const char* name = at + offsetof(dirent64, d_name);
      const auto fd = static_cast<int>(number_in(name));
      if (fd < next) continue;
      next = next_wanted ? next_wanted(fd) : fd;
      if (next != fd) continue;
      ++next;
      const std::string target = link_target(name, directory.get());
      if (target.empty() && refused()) return std::nullopt;
      if (!target.starts_with(kPrefix)) continue;
      sockets.push_back({fd, static_cast<std::uint64_t>(number_in(skip(target, kPrefix.size())))});
    }
  }
}

std::string protocol_of(pid_t pid, int fd) {
  std::array<char, 32> name{};
  getxattr(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  return name.data();
}

bool holds(pid_t pid, const OpenSocket& socket) {
  struct stat status {};
  return stat(fmt::format("/proc/{}/fd/{}", pid, socket.fd).c_str(), &status) == 0 && status.st_ino == socket.inode;
}

std::int64_t start_time(pid_t pid) { return number_in(stat_fields(pid), 19); }

bool is_stopped(pid_t pid) { return stat_fields(pid).starts_with('T'); }

pid_t parent_of(pid_t pid) { return static_cast<pid_t>(number_in(stat_fields(pid), 1)); }

std::string name_of_process(pid_t pid) { return std::string(trim(read_proc(fmt::format("/proc/{}/comm", pid)))); }

std::optional<bool> has_library(pid_t pid) {
  const std::string maps = read_proc(fmt::format("/proc/{}/maps", pid));
  if (maps.empty()) return std::nullopt;
  constexpr std::string_view kName = "/libnagle.so";
  for (std::size_t at = maps.find(kName); at != std::string::npos; at = maps.find(kName, at + 1)) {
    if (base_name(first(maps, at)) != kFilterFolder) return true;
  }
  return false;
}

bool has_own_proc() { return number_in(link_target("/proc/self")) == getpid(); }

std::vector<int> own_descriptors() {
  std::vector<int> descriptors = numbered_entries("/proc/self/fd");
  if (!descriptors.empty()) return descriptors;
  // Each number has to be tried, and a container's limit may be a billion.
  constexpr long kMostTried = 4096;
  for (int fd = 0; fd < kMostTried; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) descriptors.push_back(fd);
  }
  return descriptors;
}

void keep_only_as_stdin(int kept) {
  dup2(kept, STDIN_FILENO);
  for (const int fd : own_descriptors()) {
    if (fd != STDIN_FILENO) close(fd);
  }
}

Seconds cpu_used(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) return {};
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

Seconds cpu_of_reaped_children(pid_t pid) {
  // proc(5): 13 other fields come before the children's user and system time in ticks.
  const std::string fields = stat_fields(pid);
  return Seconds(number_in(fields, 13) + number_in(fields, 14)) / sysconf(_SC_CLK_TCK);
}

Seconds own_cpu() { return read_clock(CLOCK_THREAD_CPUTIME_ID).time_since_epoch(); }

Seconds cpu_demand(pid_t pid) {
  Seconds demand = cpu_used(pid);
  for (const int thread : numbered_entries(fmt::format("/proc/{}/task", pid))) {
    demand += std::chrono::nanoseconds(number_in(read_proc(fmt::format("/proc/{}/task/{}/schedstat", pid, thread)), 1));
  }
  return demand;
}

bool shares_our_network(pid_t pid) {
  const std::string theirs = link_target(fmt::format("/proc/{}/ns/net", pid));
  return theirs.empty() || theirs == link_target("/proc/self/ns/net");
}

}  // namespace nagle
