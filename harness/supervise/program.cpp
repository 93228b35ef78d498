#include "supervise/program.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "drive/job_page.hpp"
#include "launch/preflight.hpp"
#include "support/procfs.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

constexpr std::string_view kSupervisorVariable = "NAGLE_SUPERVISOR";

/// A NUL comes before each variable.
std::string environment_of(pid_t pid) { return '\0' + read_proc(fmt::format("/proc/{}/environ", pid)); }

/// The value is a pid and its start time, since a daemon keeps the variable after its supervisor has ended.
pid_t supervisor_in(const std::string& environment) {
  const std::size_t at = environment.find(fmt::format("{}{}=", '\0', kSupervisorVariable));
  if (at == std::string::npos) return 0;
  const std::string_view value = skip(environment, at + kSupervisorVariable.size() + 2);
  const auto supervisor = static_cast<pid_t>(number_in(value));
  return start_time(supervisor) == number_in(value, 1) ? supervisor : 0;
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
bool is_being_loaded(const std::string& maps) {
  return maps.find("/ld-linux") != std::string::npos && maps.find("/libc") == std::string::npos;
}

/// A server may write its title over its environment. So the variable counts as missing only if LD_PRELOAD is still
/// there, and the page is not among its mappings.
bool was_told_of_shares(const std::string& environment, const std::string& maps) {
  return environment.find(fmt::format("{}{}=", '\0', kSharesVariable)) != std::string::npos ||
         environment.find(fmt::format("{}LD_PRELOAD=", '\0')) == std::string::npos ||
         maps.find("/SYSV00000000") != std::string::npos;
}

}  // namespace

void announce_supervisor(EnvironmentChanges& environment) {
  environment[std::string(kSupervisorVariable)] = fmt::format("{} {}", getpid(), start_time(getpid()));
}

pid_t supervisor_named_by(pid_t pid) { return supervisor_in(environment_of(pid)); }

const Program& Programs::of(pid_t pid) {
  if (Clock::now() > expiry_) {
    known_.clear();
    expiry_ = Clock::now() + 100ms;
  }
  const auto [entry, is_new] = known_.try_emplace(pid);
  if (!is_new) return entry->second;
  if (const std::string maps = read_proc(fmt::format("/proc/{}/maps", pid)); !is_being_loaded(maps)) {
    const std::string environment = environment_of(pid);
    const std::string arguments = read_proc(fmt::format("/proc/{}/cmdline", pid));
    const pid_t supervisor = supervisor_in(environment);
    const bool is_supervised = supervisor != 0 && supervisor != getpid();
    entry->second = {name_of(pid), std::string(base_name(arguments.c_str())), is_supervised || library_reaches(pid),
                     is_supervised, was_told_of_shares(environment, maps)};
  }
  return entry->second;
}

}  // namespace nagle
