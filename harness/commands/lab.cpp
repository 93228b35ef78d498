#include <sys/prctl.h>
#include <sys/wait.h>

#include "commands/commands.hpp"
#include "lab/emulator.hpp"
#include "lab/files.hpp"
#include "lab/isolation.hpp"
#include "lab/link.hpp"
#include "lab/network.hpp"
#include "lab/servers.hpp"
#include "support/failure.hpp"
#include "support/reaper.hpp"

namespace nagle {
namespace {

Child start_on(const lab::NetworkNamespace& host, const Command& command) {
  const lab::NamespaceGuard inside(host);
  return Child(command);
}

/// This process stays between the two hosts, in a third namespace, and carries their packets.
Exit run_in_lab(const lab::Link& link, const LabOptions& options) {
  lab::set_up_files(lab::isolate());
  const lab::NetworkNamespace near;
  const lab::NetworkNamespace far;
  const Reaper reaper([&](const Descriptor& process) { return near.contains(process) || far.contains(process); });
  lab::set_up_host(near, lab::kNear, link);
  lab::set_up_host(far, lab::kFar, link);
  lab::Emulator emulator(link, lab::kNear.port, lab::kFar.port);

  const std::unique_ptr<Child> sshd = lab::start_sshd(far);
  const std::unique_ptr<Child> script = options.far.empty() ? nullptr : lab::start_far_script(far, options.far);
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
  const Exit exit = run_in_lab(lab::parse_link(options.link), options);
  while (waitpid(-1, nullptr, WNOHANG) > 0) {
  }
  exit_like(exit);
}

}  // namespace nagle
