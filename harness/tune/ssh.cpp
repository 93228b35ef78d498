#include "tune/ssh.hpp"

#include <algorithm>
#include <charconv>

#include "launch/preload.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "sys/text.hpp"
#include "tune/proxy_shell.hpp"

namespace nagle::tune {
namespace {

constexpr std::string_view kScheme = "ssh://";
constexpr auto kLongestQuestion = 5s;
constexpr int kMostHops = 8;

/// A setting that can keep ssh from running a command on our input. One before OpenSSH 8.7 refuses these names.
struct Obstacle {
  std::string_view name;  ///< as `ssh -G` prints it
  std::string_view option;
  std::string_view harmless;
  std::string_view flag;
};
// -f sets StdinNull too, so it comes first.
constexpr auto kObstacles = std::to_array<Obstacle>({
    {"forkafterauthentication", "ForkAfterAuthentication", "no", "-f"},
    {"stdinnull", "StdinNull", "no", "-n"},
    {"sessiontype", "SessionType", "default", "-N or -s"},
});

std::string_view value_of(std::string_view config, std::string_view name) {
  return after_last(config, fmt::format("\n{} ", name));
}

std::string_view setting(std::string_view config, std::string_view name) {
  const std::string_view value = value_of(config, name);
  return value == "none" ? std::string_view{} : value;
}

std::vector<std::string> split_list(std::string_view list) {
  std::vector<std::string> items;
  while (!list.empty()) items.emplace_back(take_until(list, ","));
  return items;
}

/// Runs the user's ssh with words that make it print something and end.
Captured ask(const std::string& ssh, const std::vector<std::string>& words, Clock::time_point deadline) {
  Command command = Command::shell(fmt::format("{} {}", ssh, shell_join(words)));
  command.environment = environment_without_library();
  command.own_group = true;
  return capture(std::move(command), std::min<Seconds>(kLongestQuestion, deadline - Clock::now()));
}

std::string config_of(const Target& target, const std::string& host, Clock::time_point deadline) {
  // Without a command, ssh refuses ForkAfterAuthentication before it prints anything.
  std::vector<std::string> words{"-G", "-o", "RemoteCommand=none"};
  for (const std::string& option : target.overrides) words.insert(words.end(), {"-o", option});
  words.insert(words.end(), {"--", host, "true"});
  return ask(target.ssh, words, deadline).output;
}

const Obstacle* obstacle_in(std::string_view config) {
  for (const Obstacle& obstacle : kObstacles) {
    const std::string_view value = value_of(config, obstacle.name);
    if (!value.empty() && value != obstacle.harmless) return &obstacle;
  }
  return nullptr;
}

/// The number that `text` starts with, or 0.
int leading_number(std::string_view text) {
  int number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

/// The rest of each line that contains `label`.
std::vector<std::string_view> after_each(std::string_view text, std::string_view label) {
  std::vector<std::string_view> rests;
  while (!text.empty()) {
    const std::string_view line = take_until(text, "\r\n");
    if (mentions(line, label)) rests.push_back(after_last(line, label));
  }
  return rests;
}

}  // namespace

std::string_view after_last(std::string_view text, std::string_view label) {
  const std::size_t at = text.rfind(label);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + label.size());
  return take_until(text, "\r\n");
}

Variant Target::in_force(Variant variant) const {
  if (mss) variant.keys.insert(variant.keys.begin(), mss_key(mss->size));
  return variant;
}

Command ssh_command(const Target& target, const std::vector<std::string>& flags, const std::string& remote) {
  Command command = Command::shell(target.ssh + " \"$@\"");
  std::vector<std::string>& words = command.arguments;
  // -S is used in place of -o ControlPath, since ssh takes the first -o for an option, and that may be the user's.
  words.insert(words.end(), {"sh", "-T", "-x", "-a", "-S", "none"});
  for (const char* option :
       {"BatchMode=yes", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no"}) {
    words.insert(words.end(), {"-o", option});
  }
  for (const std::string& option : target.overrides) words.insert(words.end(), {"-o", option});
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), {"--", target.host, remote});
  // An ssh that a proxy's script starts does not inherit BatchMode, and would wait at its prompt.
  command.environment = {{"SSH_ASKPASS", "false"}, {"SSH_ASKPASS_REQUIRE", "force"}};
  if (target.proxied) command.environment.merge(proxy_shell());
  command.own_group = true;
  return command;
}

Target configured_target(const std::string& ssh, const std::string& host, Clock::time_point deadline) {
  // dbclient skips the options that it does not know, and would take one of their values for the host.
  if (const Captured version = ask(ssh, {"-V"}, deadline); mentions(version.errors + version.output, "Dropbear")) {
    throw Failure(fmt::format(
        "`{0}` is Dropbear's client, and tune needs OpenSSH's; the server may be either. Its window is only 24 KiB, so "
        "for slow downloads try `{0} -W 1048576`. To compare policies:\n  nagle measure -p bulk -p lossy -- {0} ...",
        ssh));
  }
  Target target{.ssh = ssh, .host = host};
  const std::string config = config_of(target, host, deadline);
  read_config(config, target);
  // Our options outrank the config files, but not those that the command itself has.
  if (const Obstacle* left =
          obstacle_in(config) != nullptr ? obstacle_in(config_of(target, host, deadline)) : nullptr) {
    throw WrongCall(fmt::format("--ssh: leave out {} and {}, since tune must run a command and send it data",
                                left->flag, left->option));
  }
  for (int hops = 0; hops < kMostHops && !target.jump.empty(); ++hops) {
    Target hop;
    read_config(config_of(target, target.jump, deadline), hop);
    target.shares_connections |= hop.shares_connections;
    if (hop.jump.empty()) break;
    target.jump = hop.jump;
  }
  return target;
}

void read_config(std::string_view config, Target& target) {
  std::string_view hops = setting(config, "proxyjump");
  if (hops.starts_with(kScheme)) hops.remove_prefix(kScheme.size());
  target.jump = parse_destination(fmt::format("{}{}", kScheme, take_until(hops, ","))).alias;
  target.proxied = !target.jump.empty() || !setting(config, "proxycommand").empty();
  target.compresses = setting(config, "compression") == "yes";
  target.shares_connections = !setting(config, "controlpath").empty();
  target.allowed_ciphers = split_list(setting(config, "ciphers"));
  for (const Obstacle& obstacle : kObstacles) {
    if (!value_of(config, obstacle.name).empty())
      target.overrides.push_back(fmt::format("{}={}", obstacle.option, obstacle.harmless));
  }
}

void read_login(std::string_view log, Target& target) {
  std::string_view chosen = after_last(log, "kex: client->server cipher: ");
  target.cipher = take_until(chosen, " ");
  // Each end's proposal is logged, the server's second.
  const std::vector<std::string> offered = split_list(after_last(log, "ciphers ctos: "));
  target.ciphers = target.allowed_ciphers;
  // A list may allow a weak cipher for the sake of some old server. Speed is no reason to prefer it.
  std::erase_if(target.ciphers, [&offered](const std::string& name) {
    return !contains(offered, name) ||
           !(mentions(name, "-gcm") || mentions(name, "-ctr") || mentions(name, "poly1305"));
  });

  if (const auto servers = after_each(log, "remote software version "); !servers.empty()) {
    target.first_server = servers.front();
    target.server = servers.back();
  }
  // OpenSSH opens a session with no window, and gives the whole of it once the command runs.
  const std::vector<double> windows = map_each(after_each(log, "open confirm rwindow "), [](std::string_view rest) {
    return leading_number(rest) > 0 ? leading_number(rest) : kSshWindow;
  });
  if (!windows.empty()) target.window = std::ranges::min(windows);
}

bool marks_by_default(std::string_view server) {
  if (take_until(server, "_") != "OpenSSH") return false;
  const int major = leading_number(take_until(server, "."));
  return major > 0 && std::pair(major, leading_number(server)) < std::pair(10, 1);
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
