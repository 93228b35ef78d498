#include "tune/advice.hpp"

#include <algorithm>

#include "diagnose/judge.hpp"

namespace nagle::tune {
namespace {

bool saw_tcp(const Run& run) { return !run.evidence.sample.congestion.empty(); }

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

  /// What the search has shown of a run, besides any cure.
  [[nodiscard]] Trials trials_of(const Run& run) const {
    const bool is_upload = run.variant.flow == Flow::upload;
    return {.something_helped = is_upload && found_.unconfirmed,
            .nothing_helped = is_upload && run.connection && !found_.cut_short && !found_.unconfirmed,
            .other_cipher_helped = !found_.cipher.empty(),
            .endless = &run.evidence};
  }

  /// The remedies that no run could try, since they are not policies for this end.
  void say_remedies(const Diagnosis& limit) {
    const Circumstances run{
        .far_end_marks = marks_by_default(target_.first_server),
        .is_dropbear = target_.server.starts_with("dropbear") || target_.first_server.starts_with("dropbear")};
    for (const Remedy& remedy : remedies_for(limit, run)) {
      if (remedy.means != Remedy::Means::command) continue;
      say(sentence_for(remedy));
      advice_.far_end = advice_.far_end || (limit.far_end && limit.cause != Cause::sender);
    }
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

  void explain_upload() {
    start_paragraph();
    const auto& [plain, tuned, keys, speedup] = found_.upload;
    for (const Cure& cure : cures()) {
      const Diagnosis limit = judge(plain.diagnosis, {.cured = cure.cause});
      if (contains(keys, cure.key) && limit.cause == cure.cause) blame(limit.cause, explain(limit));
    }
    if (advice_.causes.empty()) {
      if (found_.cut_short) say("The search was cut short, so this rests on the connection's counters alone.");
      explain_limit(plain);
    }

    const bool lacks_sack = plain.connection && (plain.evidence.sample.info.tcpi_options & TCPI_OPT_SACK) == 0;
    if (lacks_sack && advice_.causes.front() == Cause::loss) {
      const Diagnosis slow_repair = judge(plain.diagnosis, {.cured = Cause::sack});
      blame(Cause::sack, explain(slow_repair));
      say_remedies(slow_repair);
    }
    if (tuned && !keys.empty()) {
      const Diagnosis next = judge(tuned->diagnosis, trials_of(*tuned));
      if (next.sure && (next.cause == Cause::link || next.cause == Cause::ssh_window || next.cause == Cause::cpu)) {
        say(fmt::format("With {}: {}", tuned->variant.policy(), explain(next)));
        say_remedies(next);
      }
    }
    if (found_.ciphers_compared && found_.cipher.empty() && !found_.unconfirmed) {
      say(fmt::format("No cipher that your ssh allows is clearly faster than {}.", target_.cipher));
    }
  }

  void explain_limit(const Run& run) {
    const Diagnosis limit = judge(run.diagnosis, trials_of(run));
    const std::string rate = format_rate(limit.rate);
    if (!saw_tcp(run) && limit.cause == Cause::idle)
      return blame(Cause::idle, fmt::format("Uploads run at {}. What limits them cannot be seen from here.", rate));
    if (limit.cause == Cause::link && found_.unconfirmed) {
      return blame(Cause::link,
                   fmt::format("At {} the link looks full, but so does one that holds some packets back.", rate));
    }
    blame(limit.sure ? limit.cause : Cause::idle, explain(limit));
    if (limit.cause == Cause::receiver && target_.proxied) say("A slow path behind the proxy would look the same.");
    say_remedies(limit);
    if (!limit.sure) return;
    if (limit.cause == Cause::loss) say_if_refused(kBbr);
    if (limit.cause == Cause::buffer && !limit.far_end) say_if_refused(kLargeSendBuffer);
    if (limit.cause == Cause::cpu && target_.compresses) say("Compression is on, and costs more CPU than any cipher.");
  }

  void explain_download(const FlowFindings& download) {
    start_paragraph();
    const double best_rate = download.final_run().diagnosis.rate;
    const double upload_rate = found_.upload.plain.diagnosis.rate;
    Trials trials = trials_of(download.plain);
    trials.resembles_marked_upload = marks_by_default(target_.first_server) &&
                                     contains(found_.upload.keys, kNoMarking) && best_rate < 1.5 * upload_rate;
    const Diagnosis limit = judge(download.plain.diagnosis, trials);
    const Cause cause = limit.sure ? limit.cause : Cause::idle;
    advice_.download_cause = cause;
    say(fmt::format("Downloads run at {}.", format_rate(limit.rate)));
    if (cause == Cause::idle) return;
    say(cause == Cause::marking ? "Probably sshd marks its packets too." : explain_without_rate(limit));
    if (cause == Cause::link && delays_the_line(download.plain))
      say(fmt::format("There a queue adds {}.", format_time(limit.queue())));
    if (cause == Cause::buffer && !download.keys.empty()) return add_once(advice_.causes, cause);
    // The upload's verdict has said where to look. A link is suspect only if it is much slower this way.
    if (cause == Cause::sender && contains(advice_.causes, Cause::receiver)) return;
    if (cause == Cause::link && 3 * best_rate > upload_rate) return;
    say_remedies(limit);
    if (cause == Cause::marking && !target_.jump.empty()) say(fmt::format("The far end is {} here.", target_.jump));
    if (cause == Cause::buffer) say_if_refused(kLargeReceiveBuffer);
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
    for (const Cure& cure : cures()) {
      if (contains(chosen_.keys, cure.key)) advice_.costs.push_back(fmt::format("{} {}", cure.key, cure.cost));
    }
    if (!cipher.empty()) {
      advice_.costs.push_back(
          chosen_.cipher +
          " is one that your ssh already allows, but may be slower on other CPUs: set it for this host only.");
    }
  }

  void write_commands() {
    const std::string run = chosen_.keys.empty() ? "" : fmt::format("nagle -p {} ", chosen_.policy());
    const std::string ssh = target_.ssh + (chosen_.cipher.empty() ? "" : " -c " + chosen_.cipher);
    // rsync and borg end the host at a colon, so a URI's port goes to ssh, and an IPv6 address into brackets.
    const Destination to = parse_destination(target_.host);
    const std::string rsh = ssh + (to.port.empty() ? "" : " -p " + to.port);
    const std::string place = (to.user.empty() ? "" : to.user + '@') +
                              (to.alias.find(':') == std::string::npos ? to.alias : '[' + to.alias + ']');
    const auto through = [&rsh](std::string_view flag) {
      return rsh == "ssh" ? "" : fmt::format(" {} {}", flag, shell_quote(rsh));
    };
    // A shell command such as `A=1 ssh` is no program that `nagle` could start.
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
    if (const Seconds rtt = found_.upload.plain.diagnosis.base_rtt; rtt >= 20ms) {
      notes.push_back(fmt::format(
          "These were long transfers. A job of many small files is limited by {} instead, at {} each; `nagle CMD` says "
          "what helps its program.",
          cause_word(Cause::round_trips), format_time(rtt)));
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
