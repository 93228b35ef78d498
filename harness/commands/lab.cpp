#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>

#include "commands/commands.hpp"
#include "lab/emulator.hpp"
#include "lab/files.hpp"
#include "lab/isolation.hpp"
#include "lab/link.hpp"
#include "lab/network.hpp"
#include "lab/servers.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/reaper.hpp"

namespace nagle {
namespace {

Child start_on(const lab::NetworkNamespace& host, const Command& command) {
  const lab::NamespaceGuard inside(host);
  return Child(command);
}

/// The far end gets the policy that was given for it and no other, whatever this end's environment and files say.
EnvironmentChanges far_environment(const std::vector<std::string>& policies) {
  if (policies.empty()) return environment_without_library();
  Policy parsed;
  for (const std::string& policy : policies) {
    if (policy.find_first_not_of(", \t\r\n") == std::string::npos) throw WrongCall("--far-policy: the policy is empty");
    if (const auto error = parsed.add_string(policy, "--far-policy")) throw WrongCall(error->c_str());
  }
  EnvironmentChanges environment = standalone_environment(join(policies, ","));
  environment.merge(environment_without_library());
  return environment;
}

/// Under a policy the script runs as `nagle CMD` does, since the server may be one that the library cannot reach.
Command far_command(const LabOptions& options, const EnvironmentChanges& environment) {
  Command command{Command::shell(options.far).arguments, environment};
  if (options.far_policies.empty()) return command;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  command.arguments.insert(command.arguments.begin(),
                           {self, "-q", "-p", "off", "-p", join(options.far_policies, ","), "--"});
  return command;
}

/// This process stays between the two hosts, in a third namespace, and carries their packets.
Exit run_in_lab(const lab::Schedule& schedule, const LabOptions& options) {
  const EnvironmentChanges environment = far_environment(options.far_policies);
  lab::set_up_files(lab::isolate());
  const lab::NetworkNamespace near;
  const lab::NetworkNamespace far;
  const Reaper reaper([&](const Descriptor& process) { return near.contains(process) || far.contains(process); });
  lab::set_up_host(near, lab::kNear, schedule.first);
  lab::set_up_host(far, lab::kFar, schedule.first);
  lab::Emulator emulator(schedule, lab::kNear.port, lab::kFar.port);

  const std::unique_ptr<Child> sshd = lab::start_sshd(far, environment);
  const std::unique_ptr<Child> script =
      options.far.empty() ? nullptr : lab::start_far_script(far, far_command(options, environment));
  emulator.start_schedule();
  const Exit exit = start_on(near, {options.command}).wait_forwarding_signals();
  // From now on this process reaps the orphans, since in a container init may never do so.
  prctl(PR_SET_CHILD_SUBREAPER, 1UL);

  if (const auto ended = script ? script->wait_for({}) : std::nullopt; ended && !ended->succeeded()) {
    warn("the --far command ended early, with " + ended->describe());
  }
  if (const auto warning = emulator.stop().warning()) warn(*warning);
  return exit;
}

}  // namespace

std::string link_help() { return lab::describe_links(); }

int lab_command(const LabOptions& options) {
  const Exit exit = run_in_lab(lab::parse_schedule(options.link), options);
  while (waitpid(-1, nullptr, WNOHANG) > 0) {
  }
  exit_like(exit);
}

}  // namespace nagle
