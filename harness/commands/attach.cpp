// nagle attach: changes the policy of a job, or applies one to any other process tree, once or for as long as it runs.
#include <thread>

#include "commands/commands.hpp"
#include "launch/binding.hpp"
#include "live/job_control.hpp"
#include "monitor/borrow.hpp"
#include "supervise/attachment.hpp"
#include "supervise/supervisor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/process.hpp"

namespace nagle {
namespace {

/// A second supervisor would leave a process that has the library alone.
void print_limits(const Settings& settings, bool has_library) {
  for (const Option& option : kOptions) {
    if (!settings[option.key].is_set() || works_from_outside(option, settings)) continue;
    if (is_watched(option.key)) {
      fmt::print("{} was not applied: it has to be {} all the time. {} for that.\n", option.name,
                 is_steered(option.key) ? "steered" : "watched",
                 has_library ? "Start the program as `nagle CMD`" : "Use `nagle attach --follow`");
    } else {
      fmt::print("{} was not applied: {}. Start the program as `nagle CMD` for that.\n", option.name,
                 obstacle_from_outside(option));
    }
  }
  if (settings[Key::rcvbuf].is_set()) {
    fmt::print("rcvbuf may come too late for its full effect: the window scale was fixed at the handshake.\n");
  }
}

bool is_own(pid_t pid) { return open_sockets(pid).has_value(); }

int change_job(const JobContact& job, std::vector<std::string> policies) {
  for (std::string& policy : policies) std::ranges::replace(policy, '\n', ' ');
  const JobReply reply = ask_job(job, join(policies, "\n"));
  if (reply.is_refusal) {
    const std::string cause = "nothing was changed: " + reply.text;
    reply.status == 2 ? throw WrongCall(cause) : throw Failure(cause);
  }
  fmt::print("{}", printable(reply.text, true));
  for (const std::string& warning : reply.warnings) warn(printable(warning));
  return reply.status;
}

/// Supervises the tree until it has ended, or until a signal asks for an end.
int follow(const AttachOptions& options) {
  PolicyFlags flags = options.policy;
  flags.base = "auto";
  Policy policy;
  load_policy(flags, policy);
  const std::vector<Process> tree = process_tree(options.pid);
  if (tree.empty()) throw Failure(fmt::format("there is no process {}", options.pid));
  check_reach(tree.front());

  if (const std::string binding = binding_for(policy, tree.front().name); !binding.empty()) {
    warn(printable(binding + " cannot work from outside: connections leave by their usual way"));
  }

  catch_interrupts();
  std::signal(SIGPIPE, SIG_IGN);
  Supervisor supervisor(options.pid, policy, nullptr, {.note = [](const Note& note) { warn(printable(note.text)); }});
  if (Programs().of(options.pid).has_driver) {
    warn(
        "the process has the library or another nagle, which keeps its connections; this policy does not apply to "
        "them");
  }
  const std::string& name = tree.front().name;
  JobControl control(listen_for_job(options.pid), supervisor,
                     fmt::format("{} (pid {}), which nagle (pid {}) follows", name, options.pid, getpid()), name);
  fmt::print("Following {} (pid {}) and its descendants.\n", printable(name), options.pid);
  std::fflush(stdout);
  try {
    for (supervisor.step(); supervisor.has_processes(); supervisor.step()) {
      std::this_thread::sleep_for(supervisor.pause());
      throw_if_interrupted();
      control.step();
    }
  } catch (const Interrupted&) {
    // This is the usual end of a service, and so no failure.
  }
  supervisor.finish();
  return 0;
}

}  // namespace

int attach_command(const AttachOptions& options) {
  if (parse_alone(options.policy.policies).binds()) {
    throw Failure(
        "source and interface cannot work from outside, since a connection is bound before it opens; nothing was "
        "changed. Start the program as `nagle CMD` for that");
  }
  const bool has_layer_alone = !options.policy.policies.empty() && options.policy.config.empty();
  // A user's own process may belong to a server that root follows, and can still be set once.
  if (const auto job = has_layer_alone ? find_job(options.pid) : std::nullopt;
      job && (job->is_ours || !job->follows || !is_own(options.pid)))
    return change_job(*job, options.policy.policies);
  if (options.follow) return follow(options);
  if (options.policy.policies.empty()) throw WrongCall("attach needs a policy: nagle attach -p POLICY PID");
  if (!options.policy.config.empty()) throw WrongCall("--config needs --follow; without that, -p stands alone");
  const Settings settings = parse_alone(options.policy.policies);
  const auto is_set = [&settings](const Option& option) { return settings[option.key].is_set(); };
  const auto can_apply = [&settings](const Option& option) { return works_from_outside(option, settings); };
  if (!settings.adaptive && std::ranges::none_of(kOptions, is_set)) {
    throw WrongCall("-p: this policy sets nothing; to undo an attach, give the values that it showed as 'before'");
  }

  const std::vector<Process> tree = process_tree(options.pid);
  if (tree.empty()) throw Failure(fmt::format("there is no process {}", options.pid));
  Attachment attachment(settings, options.pid);
  const bool has_driver = Programs().of(options.pid).has_driver;
  for (const Key key : attachment.keys_without_socket()) {
    const Option& option = option_of(key);
    warn(fmt::format("{} was not applied: there is no {}", option.name,
                     option.timing == Timing::udp ? "UDP socket" : "listener"));
  }
  if (attachment.empty()) {
    throw Failure(
        fmt::format("{} (pid {}) and its descendants have no TCP connection; `nagle status` shows who has "
                    "(under ssh's ControlMaster it is the master process)",
                    tree.front().name, options.pid));
  }
  if (!settings.adaptive && std::ranges::none_of(kOptions, can_apply)) {
    print_limits(settings, has_driver);
    throw Failure(settings.needs_watching() && !has_driver
                      ? "no key of this policy can work without --follow, so nothing was changed"
                      : "no key of this policy can work from outside, so nothing was changed");
  }

  catch_interrupts();
  try {
    attachment.apply();
  } catch (...) {
    attachment.leave();
    attachment.print();  // the user needs the values from before to undo what was done
    throw;
  }
  attachment.leave();
  attachment.print();
  print_limits(settings, has_driver);
  if (settings.adaptive) {
    fmt::print("auto cannot keep adapting from outside: it applied once what each connection called for just now.\n");
  }
  fmt::print("Connections that are opened later are not affected; --follow stays for those.\n");
  for (const std::string& shortfall : attachment.shortfalls()) warn(shortfall);
  return attachment.shortfalls().empty() && attachment.keys_without_socket().empty() ? 0 : 1;
}

}  // namespace nagle
