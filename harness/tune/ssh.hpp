// The user's ssh: how to call it, and what its config and its log tell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/process.hpp"
#include "tune/mss.hpp"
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
  bool shares_connections = false;             ///< through ControlMaster, to the host or a jump host
  std::vector<std::string> overrides{};        ///< options that this ssh knows, and that make it run a command
  std::vector<std::string> allowed_ciphers{};  ///< the list in force, in its order
  std::string cipher{};                        ///< the one that ssh picks
  std::vector<std::string> ciphers{};          ///< the allowed ones that the server offers, but for the weak
  std::string server{};                        ///< as it names itself: "OpenSSH_9.2p1", "dropbear_2022.83"
  std::string first_server{};                  ///< the same of the jump host, if there is one
  double window = kSshWindow;                  ///< the most that the servers let an upload have in flight
  std::optional<LargestMss> mss{};             ///< if larger packets vanish
  Seconds login{};

  /// The variant with what every run needs on this path.
  [[nodiscard]] Variant in_force(Variant variant) const;
};

inline std::string mss_key(int size) { return fmt::format("mss={}", size); }

/// Asks ssh for its settings, without logging in. Throws Failure if this ssh cannot run a command for us.
Target configured_target(const std::string& ssh, const std::string& host, Clock::time_point deadline);

/// Runs `remote` over a connection of its own, with no terminal, no forwardings and no prompts.
Command ssh_command(const Target& target, const std::vector<std::string>& flags, const std::string& remote);

/// Takes in what `ssh -G` prints.
void read_config(std::string_view config, Target& target);
/// Takes in the log of `ssh -vv`, after read_config().
void read_login(std::string_view log, Target& target);

/// Whether a server of this name marks a transfer's packets as bulk, unless its IPQoS says otherwise.
bool marks_by_default(std::string_view server);

inline bool mentions(std::string_view text, std::string_view words) { return text.find(words) != text.npos; }
/// The rest of the last line that contains `label`. A jump host's lines come before those of the host itself.
std::string_view after_last(std::string_view text, std::string_view label);

/// ssh's stderr without its debugging lines.
std::string errors_in(std::string_view log);

struct Destination {
  std::string user;
  std::string alias;  ///< the name that a `Host` line would match
  std::string port;
};
/// Takes "me@box" and "ssh://me@box:2222".
Destination parse_destination(std::string_view text);

}  // namespace nagle::tune
