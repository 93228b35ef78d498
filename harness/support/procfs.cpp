#include "support/procfs.hpp"

#include <dirent.h>

#include <array>
#include <memory>

#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

/// The entries of a directory whose names are numbers. Empty, with errno set, if it cannot be opened.
std::vector<int> numbered_entries(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  std::vector<int> numbers;
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    if (is_digit(entry->d_name[0])) numbers.push_back(static_cast<int>(number_in(entry->d_name)));
  }
  return numbers;
}

/// Empty, with errno set, if it cannot be read.
std::string link_target(const std::string& path) {
  std::array<char, 64> target{};
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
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
    if (field == "Tgid") process.pid = static_cast<pid_t>(number_in(value));
    if (field == "PPid") process.parent = static_cast<pid_t>(number_in(value));
    if (field == "Uid") process.user = static_cast<uid_t>(number_in(value));
  }
  if (process.pid == pid) processes.push_back(std::move(process));
}

/// The kernel's lists of children cost the same however many other processes there are, but not every kernel has them.
void add_children(std::vector<Process>& processes, pid_t parent) {
  if (access("/proc/thread-self/children", R_OK) != 0) {
    std::ranges::copy_if(all_processes(), std::back_inserter(processes),
                         [parent](const Process& process) { return process.parent == parent; });
    return;
  }
  for (const int thread : numbered_entries(fmt::format("/proc/{}/task", parent))) {
    const std::string children = read_proc(fmt::format("/proc/{}/task/{}/children", parent, thread));
    for (std::string_view list = children; !list.empty();) add_process(processes, number_in(take_until(list, " ")));
  }
}

}  // namespace

std::string read_proc(const std::string& path) {
  try {
    return read_file(path);
  } catch (const Failure&) {
    return "";
  }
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

std::vector<Process> process_tree(pid_t root) {
  std::vector<Process> tree;
  add_process(tree, root);
  for (std::size_t at = 0; at < tree.size(); ++at) add_children(tree, tree[at].pid);
  return tree;
}

std::optional<std::vector<OpenSocket>> open_sockets(pid_t pid) {
  constexpr std::string_view kPrefix = "socket:[";
  const std::string directory = fmt::format("/proc/{}", pid);
  errno = 0;
  const std::vector<int> descriptors = numbered_entries(directory + "/fd");
  // A zombie's directory belongs to root, but a zombie has no descriptors, and no memory.
  if (errno == EACCES && read_proc(directory + "/status").find("\nVmSize") != std::string::npos) return std::nullopt;
  std::vector<OpenSocket> sockets;
  for (const int fd : descriptors) {
    const std::string target = link_target(fmt::format("{}/fd/{}", directory, fd));
    if (target.empty() && errno == EACCES) return std::nullopt;
    if (!target.starts_with(kPrefix)) continue;
    sockets.push_back({fd, static_cast<std::uint64_t>(number_in(skip(target, kPrefix.size())))});
  }
  return sockets;
}

std::optional<bool> has_library(pid_t pid) {
  const std::string maps = read_proc(fmt::format("/proc/{}/maps", pid));
  return maps.empty() ? std::nullopt : std::optional(maps.find("/libnagle.so") != std::string::npos);
}

Seconds cpu_used(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) return {};
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

Seconds cpu_of_reaped_children(pid_t pid) {
  // proc(5): after the name in brackets come 13 other fields, then the children's user and system time in ticks.
  const std::string stat = read_proc(fmt::format("/proc/{}/stat", pid));
  const std::string_view fields = skip(stat, stat.rfind(')') + 1);
  return Seconds(number_in(fields, 13) + number_in(fields, 14)) / sysconf(_SC_CLK_TCK);
}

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
