// The user's ssh: how to call it, and what a first login tells of it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/process.hpp"
#include "tune/run.hpp"

namespace nagle::tune {

/// What the far end prints once it runs our command. Nothing is sent before, so a forced command is never fed.
inline constexpr std::string_view kReady = "nagle-tune-ready";

struct Target {
  std::string ssh = "ssh";  ///< a shell command
  std::string host{};
  std::string jump{};  ///< ProxyJump's first hop
  bool proxied = false;
  bool compresses = false;
  bool shares_connections = false;     ///< through ControlMaster
  std::string cipher{};                ///< the one that ssh picks
  std::vector<std::string> ciphers{};  ///< those of ssh's default list that the server offers
  Seconds login{};
};

/// Logs in once. Throws Failure, with what would work, unless the host runs our commands without asking anything.
Target probe(const std::string& ssh, const std::string& host, Clock::time_point deadline);

/// Runs `remote` over a connection of its own, with no terminal, no forwardings and no prompts.
Command ssh_command(const Target& target, const std::vector<std::string>& flags, const std::string& remote);

/// Takes in what `ssh -G` prints.
void read_config(std::string_view config, Target& target);
/// Takes in the log of `ssh -vv`, and what `ssh -G` prints when it has no config.
void read_ciphers(std::string_view log, std::string_view default_config, Target& target);

/// ssh's stderr without its debugging lines.
std::string errors_in(std::string_view log);

/// Why a login did not lead to kReady, and what to do. `exit` is empty if ssh was still waiting.
std::string explain_failed_login(const Target& target, std::string_view log, const std::optional<Exit>& exit);

struct Destination {
  std::string user;
  std::string alias;  ///< the name that a `Host` line would match
  std::string port;
};
/// Takes "me@box" and "ssh://me@box:2222".
Destination parse_destination(std::string_view text);

}  // namespace nagle::tune
