#include "tune/ssh.hpp"

#include <algorithm>

#include "launch/preload.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "sys/text.hpp"

namespace nagle::tune {
namespace {

constexpr std::string_view kScheme = "ssh://";
constexpr auto kLongestProbe = 15s;
/// ssh's own failures. Any other status is the far command's, or the shell's for an ssh that it cannot start.
constexpr int kSshFailed = 255;

bool mentions(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

/// The rest of the last line that contains `label`. A jump host's lines come before those of the host itself.
std::string_view after_last(std::string_view text, std::string_view label) {
  const std::size_t at = text.rfind(label);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + label.size());
  return take_until(text, "\r\n");
}

std::string_view setting(std::string_view config, std::string_view name) {
  const std::string_view value = after_last(config, fmt::format("\n{} ", name));
  return value == "none" ? std::string_view{} : value;
}

std::vector<std::string> split_list(std::string_view list) {
  std::vector<std::string> items;
  while (!list.empty()) items.emplace_back(take_until(list, ","));
  return items;
}

Captured ask(Command command, Clock::time_point deadline) {
  command.environment.merge(environment_without_library());
  return capture(std::move(command), deadline - Clock::now());
}

std::string cause_and_remedy(const Target& target, std::string_view log, const std::optional<Exit>& exit) {
  const std::string& host = target.host;
  const bool logged_in = mentions(log, "Sending command: ");
  if (logged_in || (exit && exit->succeeded())) {
    return fmt::format(
        "{} accepts the login but does not run `cat` and `echo`: it has a restricted shell or a forced command, such "
        "as `borg serve`. Time the real job instead:\n  nagle measure -p bulk -p lossy -- borg create ...",
        host);
  }
  if (!exit) return fmt::format("{} did not finish the login in time; check that ssh reaches it without asking", host);
  if (exit->status() != kSshFailed) return fmt::format("`{}` ended with {}", target.ssh, exit->describe());
  if (mentions(log, "Host key verification failed")) {
    return fmt::format("the host key of {} is unknown or has changed; log in once by hand to check it", host);
  }
  const std::string_view methods = after_last(log, "Permission denied (");
  if (mentions(methods, "password") || mentions(methods, "keyboard-interactive")) {
    return fmt::format(
        "{} took no key and would ask for a password, but tune logs in many times. Set up a key (ssh-copy-id, "
        "ssh-add), or time a job that has its own way to log in:\n  nagle measure -p bulk -p lossy -- CMD...",
        host);
  }
  if (!methods.empty() || mentions(log, "Too many authentication failures")) {
    return fmt::format(
        "{} refused the login; check the user and the key (--ssh 'ssh -i KEY'), and unlock a key that has a "
        "passphrase with ssh-add",
        host);
  }
  return fmt::format("cannot reach {} with `{}`", host, target.ssh);
}

}  // namespace

Command ssh_command(const Target& target, const std::vector<std::string>& flags, const std::string& remote) {
  Command command = Command::shell(target.ssh + " \"$@\"");
  std::vector<std::string>& words = command.arguments;
  // -S is used in place of -o ControlPath, since ssh takes the first -o for an option, and that may be the user's.
  words.insert(words.end(), {"sh", "-T", "-x", "-a", "-S", "none"});
  for (const char* option :
       {"BatchMode=yes", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no"}) {
    words.insert(words.end(), {"-o", option});
  }
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), {"--", target.host, remote});
  // The ssh for a jump host does not inherit BatchMode, and would wait at its prompt.
  command.environment = {{"SSH_ASKPASS", "false"}, {"SSH_ASKPASS_REQUIRE", "force"}};
  command.own_group = true;
  return command;
}

Target probe(const std::string& ssh, const std::string& host, Clock::time_point deadline) {
  Target target{.ssh = ssh, .host = host};
  const std::string remote = fmt::format("cat /dev/null >/dev/null && echo {}", kReady);
  const Captured login = ask(ssh_command(target, {"-vv", "-o", "ConnectTimeout=5"}, remote),
                             std::min(deadline, Clock::now() + kLongestProbe));
  if (!mentions(login.output, fmt::format("{}\n", kReady)) || mentions(login.output, remote)) {
    throw Failure(
        explain_failed_login(target, login.errors, login.timed_out ? std::nullopt : std::optional(login.exit)));
  }
  target.login = login.elapsed;

  read_config(ask({{"/bin/sh", "-c", ssh + " -G -- \"$1\"", "sh", host}}, deadline).output, target);
  read_ciphers(login.errors, ask(Command::shell("ssh -G -F /dev/null host"), deadline).output, target);
  return target;
}

void read_config(std::string_view config, Target& target) {
  std::string_view hops = setting(config, "proxyjump");
  if (hops.starts_with(kScheme)) hops.remove_prefix(kScheme.size());
  target.jump = parse_destination(fmt::format("{}{}", kScheme, take_until(hops, ","))).alias;
  target.proxied = !target.jump.empty() || !setting(config, "proxycommand").empty();
  target.compresses = setting(config, "compression") == "yes";
  target.shares_connections = !setting(config, "controlpath").empty();
}

void read_ciphers(std::string_view log, std::string_view default_config, Target& target) {
  std::string_view chosen = after_last(log, "kex: client->server cipher: ");
  target.cipher = take_until(chosen, " ");
  // Each end's proposal is logged, the server's second.
  const std::vector<std::string> offered = split_list(after_last(log, "ciphers ctos: "));
  target.ciphers = split_list(setting(default_config, "ciphers"));
  std::erase_if(target.ciphers, [&offered](const std::string& name) { return !contains(offered, name); });
}

std::string errors_in(std::string_view log) {
  constexpr std::size_t kMostBytes = 1000;
  constexpr std::array kDebugLines{"debug", "OpenSSH_", "Authenticated ", "Transferred: ", "Bytes per second: "};
  std::string kept;
  while (!log.empty()) {
    const std::string_view line = trim(take_until(log, "\r\n"));
    if (line.empty() ||
        std::ranges::any_of(kDebugLines, [line](const char* start) { return line.starts_with(start); })) {
      continue;
    }
    kept += fmt::format("\n  {}", line);
  }
  return shortened(kept, kMostBytes);
}

std::string explain_failed_login(const Target& target, std::string_view log, const std::optional<Exit>& exit) {
  const std::string errors = errors_in(log);
  return cause_and_remedy(target, log, exit) + (errors.empty() ? "" : "\nssh said:" + errors);
}

Destination parse_destination(std::string_view text) {
  const bool uri = text.starts_with(kScheme);
  if (uri) text.remove_prefix(kScheme.size());
  Destination destination;
  if (const std::size_t at = text.rfind('@'); at != std::string_view::npos) {
    destination.user = first(text, at);
    text.remove_prefix(at + 1);
  }
  if (text.starts_with('[')) {
    text.remove_prefix(1);
    destination.alias = take_until(text, "]");
    text = skip(text, 1);
  } else {
    destination.alias = take_until(text, uri ? ":/" : "");
  }
  destination.port = take_until(text, "/");
  return destination;
}

}  // namespace nagle::tune
