#include "tune/advice.hpp"

#include <algorithm>
#include <array>

namespace nagle::tune {
namespace {

struct Cure {
  std::string_view key;
  Cause cause;
  std::string_view cost;
};

constexpr std::string_view kBufferCost = "may take up to 8 MiB of memory for each connection, and ends its autotuning.";
constexpr auto kCures = std::to_array<Cure>({
    {kNoMarking, Cause::marking,
     "makes the transfer compete with calls and browsing instead of yielding to them, and takes the priority mark off "
     "interactive sessions."},
    {kBbr, Cause::loss, "can take more than its share from other connections on a full link, and resends more."},
    {kLargeSendBuffer, Cause::buffer, kBufferCost},
    {kLargeReceiveBuffer, Cause::buffer, kBufferCost},
    {kForceNagle, Cause::packets, "can add 40 ms to each request and reply, as through ssh -L, and to typing."},
});

/// For a cause that the trials bear out, however thin the evidence of one run's counters.
std::string explain_as(Cause cause, Diagnosis diagnosis) {
  diagnosis.cause = cause;
  diagnosis.sure = true;
  return explain(diagnosis);
}

bool saw_tcp(const Run& run) { return !run.evidence.sample.congestion.empty(); }

/// Corrects diagnose(), which sees only this end. If the network has room, a CPU is taken to be the limit when ssh is
/// busy here or another cipher was faster. Otherwise the far end is. Cause::idle stands for a limit that is unknown.
Cause limit_of(const Run& run, const Findings& findings) {
  const Cause seen = run.diagnosis.cause;
  const bool busy = run.evidence.cpu_share >= 0.5 || !findings.cipher.empty();
  if (!saw_tcp(run)) return busy ? Cause::cpu : Cause::idle;
  if (ends_are_the_limit(run)) {
    return busy ? Cause::cpu : run.variant.flow == Flow::upload ? Cause::receiver : Cause::sender;
  }
  if (contains(std::array{Cause::cpu, Cause::program, Cause::receiver, Cause::sender}, seen)) return Cause::loss;
  // An upload that no policy speeds up bears out a doubtful diagnosis. Nothing does so for a download.
  const bool tried = run.variant.flow == Flow::upload && run.connection && !findings.cut_short;
  return run.diagnosis.sure || tried ? seen : Cause::idle;
}

class Adviser {
 public:
  Adviser(const Target& target, const Capabilities& capabilities, const Findings& findings)
      : target_(target),
        capabilities_(capabilities),
        found_(findings),
        chosen_(target.in_force(findings.recommendation())) {}

  Advice advise() && {
    advice_.recommended = chosen_;
    explain_upload();
    if (target_.mss) explain_mtu(*target_.mss);
    if (found_.download) explain_download(*found_.download);
    explain_delay();
    recommend();
    if (chosen_ != Variant{}) {
      write_commands();
      write_ssh_config();
    }
    add_notes();
    return std::move(advice_);
  }

 private:
  void start_paragraph() { advice_.explanation.emplace_back(); }

  void say(std::string_view sentence) {
    std::string& paragraph = advice_.explanation.back();
    paragraph.append(paragraph.empty() ? "" : " ").append(sentence);
  }

  void say_far_end(std::string_view change) {
    advice_.far_end = true;
    say(fmt::format("Only a change at the far end can help: {}.", change));
  }

  void say_if_refused(const std::string& key) {
    if (!capabilities_.refused.contains(key)) return;
    tried_all_ = false;
    say(fmt::format("The likely cure could not be tried, since {}", capabilities_.refused.at(key)) +
        " (then tune again).");
  }

  void blame(Cause cause, std::string_view sentence) {
    add_once(advice_.causes, cause);
    say(sentence);
  }

  /// It goes before what limits the upload once that works at all.
  void explain_mtu(const LargestMss& mss) {
    const std::optional<SshConnection>& connection = found_.upload.plain.connection;
    const int mtu = mss.size + (connection && mentions(connection->address, ":") ? 60 : 40);
    advice_.causes.insert(advice_.causes.begin(), Cause::mtu);
    advice_.explanation.insert(
        advice_.explanation.begin(),
        fmt::format("Small packets get through, but full-size ones vanish, as is common with a VPN, so plain ssh "
                    "hangs. The largest segment that passed is {} bytes, so the path's MTU is {}{}. Every run "
                    "has that mss.",
                    mss.size, mss.exact ? "" : "at least ", mtu));
    advice_.notes.push_back(fmt::format(
        "Other programs hang on this path too. To cure them all, give the tunnel or the route an MTU of {}.", mtu));
    if (!mss.exact) advice_.notes.emplace_back("A larger mss may work too; a larger --budget allows more trials.");
  }

  void explain_delay() {
    const Run& upload = found_.upload.final_run();
    Seconds delay = delays_the_line(upload) ? upload.diagnosis.queue() : Seconds{};
    if (found_.download && delays_the_line(found_.download->final_run()))
      delay = std::max(delay, found_.download->final_run().diagnosis.queue());
    if (delay == Seconds{} || found_.unconfirmed) return;
    Variant polite = chosen_;
    polite.keys.insert(polite.keys.begin(), kBackground);
    start_paragraph();
    say(fmt::format("A transfer delays calls and typing on the same line by {}, and a longer one may add more.",
                    format_time(delay)));
    say(fmt::format("The profile background is made to keep that short: `nagle -p {} CMD`.", polite.policy()));
    const std::optional<Run>& trial = found_.background;
    advises_background_ = !trial || trial->diagnosis.queue() < 0.75 * upload.diagnosis.queue();
    if (!trial) return;
    say(fmt::format("{} it added {} in place of {}, at {}.",
                    advises_background_ ? "In one upload" : "One short upload did not bear that out:",
                    format_time(trial->diagnosis.queue()), format_time(upload.diagnosis.queue()),
                    format_rate(trial->diagnosis.rate)));
  }

  void explain_window(const Diagnosis& figures) {
    constexpr double kMiB = 1024 * 1024;
    if (figures.window == kSshWindow) {
      say(explain_as(Cause::ssh_window, figures));
      return say("No socket option lifts that; several connections side by side do.");
    }
    const bool dropbear = target_.server.starts_with("dropbear") || target_.first_server.starts_with("dropbear");
    say(fmt::format("{} lets ssh keep only {} in flight, which over a round trip of {} allows {} at best.",
                    dropbear ? "Dropbear" : "The far end's server", format_bytes(figures.window),
                    format_time(figures.base_rtt), format_rate(figures.window / figures.base_rtt.count())));
    if (!dropbear) return say_far_end("give its ssh server a larger window");
    // Dropbear takes up to 1 MiB, and from 2022 on up to 10.
    if (figures.window >= 10 * kMiB) return say("No socket option lifts that; several connections side by side do.");
    say_far_end(fmt::format("start it with a larger window, as `dropbear -W {:.0f}`",
                            figures.window < kMiB ? kMiB : 10 * kMiB));
  }

  void explain_upload() {
    start_paragraph();
    const auto& [plain, tuned, keys, speedup] = found_.upload;
    for (const Cure& cure : kCures) {
      // bbr also wins where nothing is lost, by starting faster. Then loss is not to blame.
      if (!contains(keys, cure.key) || (cure.cause == Cause::loss && plain.diagnosis.loss == 0)) continue;
      blame(cure.cause, explain_as(cure.cause, plain.diagnosis));
    }
    if (advice_.causes.empty()) {
      if (found_.cut_short) say("The search was cut short, so this rests on the connection's counters alone.");
      explain_limit(plain);
    }

    const bool lacks_sack = plain.connection && (plain.evidence.sample.info.tcpi_options & TCPI_OPT_SACK) == 0;
    if (lacks_sack && (advice_.causes.front() == Cause::loss || advice_.causes.front() == Cause::sack)) {
      if (advice_.causes.front() == Cause::loss) blame(Cause::sack, explain_as(Cause::sack, plain.diagnosis));
      say("Both ends need net.ipv4.tcp_sack=1, and no firewall between them may strip the option.");
    }
    if (tuned && !keys.empty()) {
      const Cause next = limit_of(*tuned, found_);
      if (next == Cause::ssh_window && tuned->diagnosis.window != kSshWindow) {
        say(fmt::format("With {}:", tuned->variant.policy()));
        explain_window(tuned->diagnosis);
      } else if (next == Cause::link || next == Cause::ssh_window || next == Cause::cpu) {
        say(fmt::format("With {}: {}", tuned->variant.policy(), explain_as(next, tuned->diagnosis)));
      }
    }
    if (found_.ciphers_compared && found_.cipher.empty() && !found_.unconfirmed) {
      say(fmt::format("No cipher that your ssh allows is clearly faster than {}.", target_.cipher));
    }
  }

  void explain_limit(const Run& run) {
    const Cause cause = limit_of(run, found_);
    if (cause == Cause::idle) {
      return blame(cause, saw_tcp(run) ? explain(run.diagnosis)
                                       : fmt::format("Uploads run at {}. What limits them cannot be seen from here.",
                                                     format_rate(run.diagnosis.rate)));
    }
    if (cause == Cause::ssh_window) {
      add_once(advice_.causes, cause);
      return explain_window(run.diagnosis);
    }
    if (cause == Cause::receiver) {
      blame(cause,
            fmt::format("The network would take more than {}, but the far end{} takes no more.",
                        format_rate(run.diagnosis.rate), target_.proxied ? ", or the path behind the proxy," : ""));
      return say_far_end("`nagle status` there shows what it waits for");
    }
    if (cause == Cause::link && found_.unconfirmed) {
      return blame(cause, fmt::format("At {} the link looks full, but so does one that holds some packets back.",
                                      format_rate(run.diagnosis.rate)));
    }
    blame(cause, explain_as(cause, run.diagnosis));
    if (cause == Cause::loss) say_if_refused(kBbr);
    if (cause == Cause::buffer && run.diagnosis.far_end) say_far_end("raise the last value of its net.ipv4.tcp_rmem");
    if (cause == Cause::buffer && !run.diagnosis.far_end) {
      say("Its ceiling is the last value of net.ipv4.tcp_wmem.");
      say_if_refused(kLargeSendBuffer);
    }
    if (cause == Cause::cpu && target_.compresses) say("Compression is on, and costs more CPU than any cipher.");
  }

  void explain_download(const FlowFindings& download) {
    start_paragraph();
    const Diagnosis& figures = download.plain.diagnosis;
    const std::string opening = fmt::format("Downloads run at {}", format_rate(figures.rate));
    Cause cause = limit_of(download.plain, found_);
    // The far end's marking cannot be seen from here. A download as slow as the marked upload suggests it.
    const double best_rate = download.final_run().diagnosis.rate;
    const bool far_end_marks = marks_by_default(target_.first_server);
    const std::string sshd_config = target_.jump.empty() ? "its sshd_config" : "the sshd_config of " + target_.jump;
    if (far_end_marks && contains(found_.upload.keys, kNoMarking) && cause != Cause::loss &&
        best_rate < 1.5 * found_.upload.plain.diagnosis.rate) {
      cause = Cause::marking;
    }
    advice_.download_cause = cause;
    switch (cause) {
      case Cause::marking:
        say(opening + ", probably because sshd marks its packets too.");
        return say_far_end("`IPQoS none` in " + sshd_config);
      case Cause::loss:
        say(opening + " and lose packets on the way; the sender's congestion control decides what that costs.");
        return say_far_end(
            "bbr, if it is not in use yet. Run `sudo nagle attach --follow PID` there for its ssh server, or "
            "`sudo sysctl net.ipv4.tcp_congestion_control=bbr` for every program");
      case Cause::buffer:
        if (!download.keys.empty()) return blame(cause, opening + ", held back by this end's receive buffer.");
        say(opening + ", held back by this end's receive buffer (net.ipv4.tcp_rmem).");
        return say_if_refused(kLargeReceiveBuffer);
      case Cause::sender:
        // The upload's verdict has said where to look.
        if (contains(advice_.causes, Cause::receiver)) return say(opening + ", and the far end sends no more.");
        return say(opening + ". The network would carry more than the far end sends; `nagle status` there shows why.");
      case Cause::ssh_window: return say(opening + ", limited by ssh's window.");
      case Cause::cpu: return say(opening + ", limited by the CPU.");
      case Cause::link:
        say(opening + " and fill the link" +
            (delays_the_line(download.plain) ? ", where a queue adds " + format_time(figures.queue()) : "") + '.');
        if (!far_end_marks || 3 * best_rate > found_.upload.plain.diagnosis.rate) return;
        return say("Unless the link is built to be slower that way, try `IPQoS none` in the far end's sshd_config.");
      default: return say(opening + '.');
    }
  }

  void recommend() {
    if (chosen_ == Variant{} && found_.unconfirmed) {
      advice_.verdict = "No recommendation. Nothing was confirmed to help.";
      return;
    }
    if (chosen_ == Variant{}) {
      advice_.verdict = "Recommended: off. ";
      advice_.verdict += !tried_all_           ? "Nothing was shown to help."
                         : advises_background_ ? "Nothing at this end is faster, but background keeps the line usable."
                                               : "Nothing at this end helps.";
      return;
    }
    if (found_.recommendation() == Variant{}) {
      advice_.verdict = fmt::format("Recommended: {}. Without it, ssh hangs.", chosen_.policy());
      return;
    }
    const bool for_upload = found_.upload.tuned || !found_.download;
    advice_.speedup = for_upload ? found_.upload.speedup : found_.download->speedup;
    const std::string cipher = chosen_.cipher.empty() ? "" : "the cipher " + chosen_.cipher;
    const std::string what = chosen_.keys.empty() ? cipher + ", and the policy off"
                                                  : chosen_.policy() + (cipher.empty() ? "" : " and " + cipher);
    // A wide gap also counts as confirmed, and then an interval from so few scattered runs says nothing.
    const std::string gain =
        advice_.speedup.low > 1
            ? format_speedup(advice_.speedup) + " as fast"
            : fmt::format("about {}x as fast: too scattered for an interval, but over twofold in most pairs of runs",
                          format_ratio(advice_.speedup.ratio));
    advice_.verdict = fmt::format("Recommended: {}. In fresh runs, {}s were {}{}.", what,
                                  name_of(for_upload ? Flow::upload : Flow::download), gain,
                                  target_.mss ? " as with the mss alone" : "");
    for (const Cure& cure : kCures) {
      if (contains(chosen_.keys, cure.key)) advice_.costs.push_back(fmt::format("{} {}", cure.key, cure.cost));
    }
    if (!cipher.empty()) {
      advice_.costs.push_back(
          chosen_.cipher +
          " is one that your ssh already allows, but may be slower on other CPUs: set it for this host only.");
    }
  }

  void write_commands() {
    const std::string run = chosen_.keys.empty() ? "" : fmt::format("nagle run -p {} -- ", chosen_.policy());
    const std::string ssh = target_.ssh + (chosen_.cipher.empty() ? "" : " -c " + chosen_.cipher);
    // rsync and borg end the host at a colon, so a URI's port goes to ssh, and an IPv6 address into brackets.
    const Destination to = parse_destination(target_.host);
    const std::string rsh = ssh + (to.port.empty() ? "" : " -p " + to.port);
    const std::string place = (to.user.empty() ? "" : to.user + '@') +
                              (to.alias.find(':') == std::string::npos ? to.alias : '[' + to.alias + ']');
    const auto through = [&rsh](std::string_view flag) {
      return rsh == "ssh" ? "" : fmt::format(" {} {}", flag, shell_quote(rsh));
    };
    // A shell command such as `A=1 ssh` is no program that `nagle run` could start.
    const bool assigns = ssh.find('=') < ssh.find(' ');
    advice_.commands = {
        fmt::format("{}{}{} {}", run, assigns ? "env " : "", ssh, shell_quote(target_.host)),
        fmt::format("{}rsync -a{} DIR {}", run, through("-e"), shell_quote(place + ":DIR")),
        fmt::format("{}borg create{} {} DIR", run, through("--rsh"), shell_quote(place + ":REPO::NAME"))};
  }

  void write_ssh_config() {
    // The marking is set by the ssh that holds the connection: behind ProxyJump, the jump host's.
    const bool unmarks = contains(chosen_.keys, kNoMarking) && (!target_.proxied || !target_.jump.empty());
    std::string& text = advice_.ssh_config;
    const std::string host = fmt::format("Host {}\n", parse_destination(target_.host).alias);
    if (unmarks) text = (target_.jump.empty() ? host : fmt::format("Host {}\n", target_.jump)) + "    IPQoS none\n";
    if (!chosen_.cipher.empty()) {
      // `Ciphers ^NAME` would start from ssh's built-in list, and bring back all that the config files exclude.
      std::vector<std::string> ciphers = target_.allowed_ciphers;
      std::stable_partition(ciphers.begin(), ciphers.end(),
                            [this](const std::string& name) { return name == chosen_.cipher; });
      text += fmt::format("{}    Ciphers {}\n", text.starts_with(host) ? "" : host, join(ciphers, ","));
    }
    advice_.ssh_config_suffices = chosen_.keys.size() == (unmarks ? 1 : 0);
  }

  void add_notes() {
    std::vector<std::string>& notes = advice_.notes;
    const std::optional<SshConnection>& connection = found_.upload.plain.connection;
    if (!connection) {
      notes.emplace_back(
          "No policy was tried, since the library saw no TCP connection: ssh or its proxy is linked statically, is "
          "written in Go, or uses another process's connection. `nagle status` and `nagle attach` reach those.");
    } else if (target_.proxied) {
      notes.push_back(fmt::format("ssh goes through a proxy, so a policy governs only the first leg: {} to {}.",
                                  connection->program,
                                  connection->host.empty() ? connection->address : connection->host));
    }
    if (target_.shares_connections && chosen_ != Variant{}) {
      notes.emplace_back(
          "Your ssh shares connections (ControlMaster), so the change counts from the next master on; `ssh -O exit` "
          "ends the present one.");
    }
    const std::vector<double> plain = rates_of(found_.runs, {});
    if (const auto [least, most] = std::ranges::minmax(plain); most > 1.3 * least) {
      notes.push_back(fmt::format(
          "Over all runs, plain uploads varied from {} to {}, so a row with few runs is only a rough guide.",
          format_rate(least), format_rate(most)));
    }
    if (found_.unconfirmed) {
      notes.push_back(fmt::format(
          "{} looked faster, but {}.", found_.unconfirmed->label(),
          found_.cut_short ? "too few fresh runs were made to confirm it" : "fresh runs did not confirm it"));
    }
    if (!found_.download) notes.emplace_back("Downloads were not measured.");
    const auto failed = std::ranges::find_if(found_.runs, [](const Run& run) { return !run.failure.empty(); });
    if (failed != found_.runs.end()) {
      notes.push_back(fmt::format("A run ({}, {}) failed, as happens where a firewall limits logins: {}",
                                  name_of(failed->variant.flow), failed->variant.label(), failed->failure));
    } else if (found_.cut_short) {
      notes.emplace_back("The budget ran out before the answer was clear; give a larger --budget.");
    } else if (!found_.upload.plain.steady && chosen_ == Variant{}) {
      notes.emplace_back("The rate was still changing when the upload ended; a larger --budget allows longer runs.");
    }
  }

  const Target& target_;
  const Capabilities& capabilities_;
  const Findings& found_;
  Variant chosen_;
  bool advises_background_ = false;
  bool tried_all_ = !found_.cut_short && !found_.unconfirmed && found_.upload.plain.connection;
  Advice advice_;
};

}  // namespace

Advice advise(const Target& target, const Capabilities& capabilities, const Findings& findings) {
  return Adviser(target, capabilities, findings).advise();
}

}  // namespace nagle::tune
