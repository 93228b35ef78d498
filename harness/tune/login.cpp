#include "tune/login.hpp"

#include <algorithm>

#include "diagnose/judge.hpp"
#include "support/failure.hpp"
#include "tune/session.hpp"

namespace nagle::tune {
namespace {

constexpr Seconds kLongestProbe = 15s;
/// ssh's own failures. Any other status is the far command's, or the shell's for an ssh that it cannot start.
constexpr int kSshFailed = 255;
/// More than a jumbo frame, and within TCP's first window.
constexpr std::uint64_t kEchoBytes = 10'000;
/// These fit the least MTU of IPv6, and the packet that every IPv4 host must take.
constexpr std::array kSmallSizes{1200, 536};
/// The most that TCP_MAXSEG takes.
constexpr int kMostMss = 32767;

/// One login, followed by an echo.
struct Attempt {
  std::string log;
  std::optional<Exit> exit;  ///< if ssh ended by itself
  bool ready = false;        ///< the far end ran our command
  bool passed = false;       ///< and the echo came back
  bool vanishing = false;    ///< the counters say that full-size packets vanish
  int full_mss = 0;          ///< what this end takes the path to carry; 0 if no TCP connection was made
  Seconds login{};
  Seconds elapsed{};

  [[nodiscard]] bool hung() const { return !passed && (!exit || mentions(log, " timed out")); }
  [[nodiscard]] bool sent_command() const { return mentions(log, "Sending command: "); }
};

void read_connections(Session& session, Attempt& attempt) {
  for (const Connection& connection : session.connections()) {
    const tcp_info& info = connection.last.sample.info;
    if (TcpState{info.tcpi_state} != TcpState::established) continue;
    // tcpi_advmss leaves out the timestamps, which TCP_MAXSEG counts.
    const int timestamps = (info.tcpi_options & TCPI_OPT_TIMESTAMPS) != 0 ? 12 : 0;
    attempt.full_mss = std::min(static_cast<int>(info.tcpi_advmss) + timestamps, kMostMss);
    const Limits limits = judge(connection.evidence());
    for (const Diagnosis& each : {limits.sending, limits.receiving}) {
      attempt.vanishing |= each.cause == Cause::mtu && each.sure;
    }
  }
}

Attempt log_in(const Target& target, const Variant& variant, Clock::time_point deadline) {
  const auto start = Clock::now();
  const std::string remote = fmt::format("cat /dev/null >/dev/null && echo {} && cat", kReady);
  Session session(ssh_command(target, {"-vv", "-o", "ConnectTimeout=5"}, remote), variant.policy());
  Attempt attempt;
  std::optional<Clock::time_point> command_sent;
  std::uint64_t echo = kEchoBytes;
  while (!attempt.passed && !attempt.vanishing && !session.ended() && Clock::now() < deadline) {
    const auto tick = Clock::now() + kTick;
    if (!attempt.ready) {
      attempt.ready = session.await_login(tick);
      attempt.login = Clock::now() - start;
      attempt.log = session.log();
      if (!command_sent && attempt.sent_command()) command_sent = Clock::now();
      // A forced command that waits for input ends when there is none.
      if (!attempt.ready && command_sent && Clock::now() > *command_sent + 3s) {
        session.close_input();
        echo = 0;
      }
    }
    if (attempt.ready) session.pump_until(Clock::now() + kTick / 4, echo);
    attempt.passed = attempt.ready && session.received() >= echo;
    if (!session.ended()) read_connections(session, attempt);
  }
  attempt.elapsed = Clock::now() - start;
  if (session.ended()) attempt.exit = session.wait_for(2s);
  attempt.log = session.log();
  if (!attempt.exit) session.end(Clock::now());
  return attempt;
}

Clock::time_point within(Seconds time, Clock::time_point deadline) {
  return std::min(deadline, Clock::now() + std::chrono::duration_cast<Clock::duration>(time));
}

/// After a login that hung, sees whether smaller packets cure that, and sets the target's mss if so. Returns an attempt
/// that passed.
std::optional<Attempt> try_smaller_packets(Target& target, const Attempt& plain, Clock::time_point deadline,
                                           const std::function<void(int)>& on_trial) {
  const auto attempt_with = [&](int size, Seconds timeout) {
    on_trial(size);
    return log_in(target, {.keys = {mss_key(size)}}, within(timeout, deadline));
  };
  for (const int small : kSmallSizes) {
    if (small >= plain.full_mss) continue;
    const Attempt attempt = attempt_with(small, kLongestProbe / 2);
    if (attempt.hung() && attempt.vanishing) continue;
    if (!attempt.passed) break;

    // A third of the time is left for measuring.
    const auto latest = deadline - (deadline - Clock::now()) / 3;
    const Seconds timeout = 2 * attempt.elapsed + 1s;
    target.mss = largest_mss(small, plain.full_mss, [&](int size) {
      if (Clock::now() + timeout > latest) return Trial::not_made;
      const Attempt trial = attempt_with(size, timeout);
      return trial.passed ? Trial::passed : trial.hung() ? Trial::hung : Trial::not_made;
    });
    return attempt;
  }
  return std::nullopt;
}

std::string cause_and_remedy(const Target& target, std::string_view log, const std::optional<Exit>& exit) {
  const std::string& host = target.host;
  if (mentions(log, "Sending command: ") || (exit && exit->succeeded())) {
    return fmt::format(
        "{} accepts the login but does not run `cat` and `echo`: it has a restricted shell or a forced command, such "
        "as `borg serve`. Time the real job instead:\n  nagle measure -p bulk -p lossy -- borg create ...",
        host);
  }
  if (!exit) return fmt::format("{} did not finish the login in time; check that ssh reaches it without asking", host);
  if (exit->status() != kSshFailed) return fmt::format("`{}` ended with {}", target.ssh, exit->describe());
  const std::string either = target.proxied ? host + " or a jump host before it" : host;
  if (mentions(log, "Host key verification failed")) {
    return fmt::format("the host key of {} is unknown or has changed; log in once by hand to check it", either);
  }
  const std::string_view methods = after_last(log, "Permission denied (");
  if (mentions(methods, "password") || mentions(methods, "keyboard-interactive")) {
    return fmt::format(
        "{} took no key and would ask for a password, but tune logs in many times. Set up a key (ssh-copy-id, "
        "ssh-add), or time a job that has its own way to log in:\n  nagle measure -p bulk -p lossy -- CMD...",
        either);
  }
  if (!methods.empty() || mentions(log, "Too many authentication failures")) {
    return fmt::format(
        "{} refused the login; check the user and the key (--ssh 'ssh -i KEY'), and unlock a key that has a "
        "passphrase with ssh-add",
        either);
  }
  return fmt::format("cannot reach {} with `{}`", host, target.ssh);
}

std::string with_errors(const std::string& message, std::string_view log) {
  const std::string errors = errors_in(log);
  return message + (errors.empty() ? "" : "\nssh said:" + errors);
}

std::string explain_failure(const Target& target, const Attempt& attempt) {
  const std::string& host = target.host;
  if (attempt.vanishing) {
    return fmt::format(
        "full-size packets seem to vanish on the path to {}, but no login with a smaller mss got through in time; "
        "check the path with ping, or give a larger --budget",
        host);
  }
  const bool in_key_exchange = after_last(attempt.log, "debug1: ").starts_with("expecting SSH2_MSG_KEX") ||
                               after_last(attempt.log, "debug1: ") == "SSH2_MSG_KEXINIT sent";
  if (!attempt.ready && !(attempt.hung() && in_key_exchange))
    return explain_failed_login(target, attempt.log, attempt.exit);
  const char* what = !attempt.hung() ? "the connection broke off" : "then the connection hung";
  const char* hint = attempt.hung() && target.proxied
                         ? ". Full-size packets may vanish behind the proxy, where no policy here reaches: run "
                           "nagle tune from there"
                         : "";
  return with_errors(
      fmt::format("{} {}, but {}{}", host, attempt.ready ? "accepted the login" : "answered", what, hint), attempt.log);
}

}  // namespace

Target probe(const std::string& ssh, const std::string& host, Clock::time_point deadline,
             const std::function<void(int)>& on_trial) {
  Target target = configured_target(ssh, host, deadline);
  Attempt attempt = log_in(target, {}, within(kLongestProbe, deadline));
  const bool ignores_command = attempt.sent_command() && !attempt.ready && !attempt.vanishing;
  if (attempt.hung() && !ignores_command) {
    attempt = try_smaller_packets(target, attempt, deadline, on_trial).value_or(attempt);
  }
  if (!attempt.passed) throw Failure(explain_failure(target, attempt));
  target.login = attempt.login;
  read_login(attempt.log, target);
  return target;
}

std::string explain_failed_login(const Target& target, std::string_view log, const std::optional<Exit>& exit) {
  return with_errors(cause_and_remedy(target, log, exit), log);
}

}  // namespace nagle::tune
