#include "inspect/processes.hpp"

#include <dirent.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <charconv>
#include <map>
#include <memory>

#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

/// The number that `text` starts with, after blanks; 0 if there is none.
template <class Number>
Number leading_number(std::string_view text) {
  text = trim(text);
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// The entries of a directory whose names are numbers. Nothing, with errno set, if it cannot be opened.
std::optional<std::vector<int>> numbered_entries(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return std::nullopt;
  std::vector<int> numbers;
  while (const dirent* entry = readdir(directory.get())) {
    if (is_digit(entry->d_name[0])) numbers.push_back(leading_number<int>(entry->d_name));
  }
  return numbers;
}

/// Empty, with errno set, if it cannot be read.
std::string link_target(const std::string& path) {
  std::array<char, 64> target{};
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
}

std::optional<Process> read_process(pid_t pid) {
  const std::optional<std::string> status = read_proc(fmt::format("/proc/{}/status", pid));
  if (!status) return std::nullopt;
  Process process;
  process.pid = pid;
  for (std::string_view lines = *status; !lines.empty();) {
    std::string_view value = take_until(lines, "\n");
    const std::string_view field = take_until(value, ":");
    if (field == "Name") process.name = trim(value);
    if (field == "PPid") process.parent = leading_number<pid_t>(value);
    if (field == "Uid") process.user = leading_number<uid_t>(value);
  }
  return process;
}

}  // namespace

std::optional<std::string> read_proc(const std::string& path) {
  try {
    return read_file(path);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

std::vector<Process> all_processes() {
  std::vector<Process> processes;
  for (const pid_t pid : numbered_entries("/proc").value_or(std::vector<int>{})) {
    if (auto process = read_process(pid)) processes.push_back(std::move(*process));
  }
  return processes;
}

std::vector<Process> process_tree(pid_t root) {
  std::vector<Process> tree;
  std::multimap<pid_t, Process> by_parent;
  for (const Process& process : all_processes()) {
    if (process.pid == root) {
      tree.push_back(process);
    } else {
      by_parent.emplace(process.parent, process);
    }
  }
  for (std::size_t at = 0; at < tree.size(); ++at) {
    for (auto [child, end] = by_parent.equal_range(tree[at].pid); child != end; ++child) tree.push_back(child->second);
  }
  return tree;
}

std::optional<std::vector<OpenSocket>> open_sockets(pid_t pid) {
  constexpr std::string_view kPrefix = "socket:[";
  std::vector<OpenSocket> sockets;
  const auto descriptors = numbered_entries(fmt::format("/proc/{}/fd", pid));
  if (!descriptors) {
    // A zombie's directory belongs to root, but it holds nothing.
    const bool refused = errno == EACCES;
    const bool alive =
        read_proc(fmt::format("/proc/{}/status", pid)).value_or("").find("\nVmSize") != std::string::npos;
    return refused && alive ? std::nullopt : std::optional(sockets);
  }
  for (const int fd : *descriptors) {
    const std::string path = fmt::format("/proc/{}/fd/{}", pid, fd);
    const std::string target = link_target(path);
    if (target.empty() && errno == EACCES) return std::nullopt;
    if (target.starts_with(kPrefix))
      sockets.push_back({fd, leading_number<std::uint64_t>(skip(target, kPrefix.size()))});
  }
  return sockets;
}

std::optional<bool> has_library(pid_t pid) {
  const std::optional<std::string> maps = read_proc(fmt::format("/proc/{}/maps", pid));
  if (!maps) return std::nullopt;
  return maps->find("/libnagle.so") != std::string::npos;
}

std::chrono::duration<double> cpu_demand(pid_t pid) {
  const std::string line = read_proc(fmt::format("/proc/{}/schedstat", pid)).value_or("");
  std::string_view fields = line;
  const auto running = leading_number<std::int64_t>(take_until(fields, " "));
  return std::chrono::nanoseconds(running + leading_number<std::int64_t>(fields));
}

bool shares_our_network(pid_t pid) {
  const std::string theirs = link_target(fmt::format("/proc/{}/ns/net", pid));
  return theirs.empty() || theirs == link_target("/proc/self/ns/net");
}

}  // namespace nagle
