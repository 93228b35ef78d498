#include "supervise/program.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "launch/preflight.hpp"
#include "support/procfs.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

constexpr std::string_view kSupervisorVariable = "NAGLE_SUPERVISOR";

/// The value is a pid and its start time, since a daemon keeps the variable after its supervisor has ended.
bool has_other_supervisor(pid_t pid) {
  const std::string environment = '\0' + read_proc(fmt::format("/proc/{}/environ", pid));
  const std::size_t at = environment.find(fmt::format("{}{}=", '\0', kSupervisorVariable));
  if (at == std::string::npos) return false;
  const std::string_view value = skip(environment, at + kSupervisorVariable.size() + 2);
  const auto supervisor = static_cast<pid_t>(number_in(value));
  return supervisor != getpid() && start_time(supervisor) == number_in(value, 1);
}

/// The kernel keeps only the start of the name that was executed.
std::string name_of(pid_t pid) {
  constexpr std::size_t kKept = 15;
  std::error_code ignored;
  const std::string start(trim(read_proc(fmt::format("/proc/{}/comm", pid))));
  const std::string file = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), ignored).filename();
  return start.size() == kKept && file.starts_with(start) ? file : start;
}

/// A Go program may load the library, but its sockets do not go through libc.
bool library_reaches(pid_t pid) {
  return !is_go_program(fmt::format("/proc/{}/exe", pid)) && has_library(pid).value_or(false);
}

/// glibc's loader maps the preloaded libraries before libc.
bool is_being_loaded(pid_t pid) {
  const std::string maps = read_proc(fmt::format("/proc/{}/maps", pid));
  return maps.find("/ld-linux") != std::string::npos && maps.find("/libc") == std::string::npos;
}

}  // namespace

void announce_supervisor(EnvironmentChanges& environment) {
  environment[std::string(kSupervisorVariable)] = fmt::format("{} {}", getpid(), start_time(getpid()));
}

const Program& Programs::of(pid_t pid) {
  if (Clock::now() > expiry_) {
    known_.clear();
    expiry_ = Clock::now() + 100ms;
  }
  const auto [entry, is_new] = known_.try_emplace(pid);
  if (is_new && !is_being_loaded(pid)) {
    const std::string arguments = read_proc(fmt::format("/proc/{}/cmdline", pid));
    const bool is_supervised = has_other_supervisor(pid);
    entry->second = {name_of(pid), std::string(base_name(arguments.c_str())), is_supervised || library_reaches(pid),
                     is_supervised};
  }
  return entry->second;
}

}  // namespace nagle
