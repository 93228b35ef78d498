#include "summary/summary.hpp"

#include <fmt/chrono.h>

#include "launch/preflight.hpp"
#include "policy/profiles.hpp"
#include "summary/changes.hpp"
#include "summary/drops.hpp"
#include "summary/time_json.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

std::string what_moved(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  const auto sent = static_cast<double>(totals.bytes_sent - std::min(totals.bytes_queued, totals.bytes_sent));
  const auto queued = static_cast<double>(totals.bytes_queued);
  const auto received = static_cast<double>(totals.bytes_received);
  const std::string_view bound = totals.unfinished > 0 ? "at least " : "";
  return fmt::format("Sent {}{} and received {}{} ({}), over {}{}.{}", bound, format_bytes(sent), bound,
                     format_bytes(received), format_rate(std::max(sent, received) / summary.elapsed.count()),
                     counted(static_cast<double>(totals.connections), "connection"),
                     summary.complete ? "" : " and brief ones that were not counted",
                     queued > sent / 100 ? fmt::format(" {} more is still queued.", format_bytes(queued)) : "");
}

/// Empty where the account of the time has said it all.
std::string what_limits(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  const Diagnosis& diagnosis = totals.judgement.main();
  // A command that failed after a silence has probably timed out, or was interrupted for it.
  if (summary.status != 0 && totals.connections == 1 && diagnosis.cause == Cause::idle) {
    if (std::string silence = explain_silence(totals.last_counters); !silence.empty()) return silence;
  }
  if (std::string gave_way = explain_giving_way(totals.judgement); !gave_way.empty()) return gave_way;
  const bool mostly_moved = totals.judgement.time.moving > summary.elapsed / 2;
  if (diagnosis.cause == Cause::idle)
    return mostly_moved ? "The transfers were too small or too brief to tell what limits them." : "";
  if (diagnosis.sure ? diagnosis.cause == Cause::round_trips : !mostly_moved && !is_wait(diagnosis.cause)) return "";
  if (diagnosis.cause == Cause::loss && !diagnosis.receiving && totals.story && totals.story->kept) {
    return fmt::format("Much of the data left before the switch, while loss held {} back.", totals.story->former);
  }
  // Except for a shared link, a diagnosis has the rate of one connection.
  const bool knows_rate = totals.connections == 1 || diagnosis.sharers > 1;
  return knows_rate ? explain(diagnosis) : explain_without_rate(diagnosis);
}

/// The process that moved more for the command than the command did by itself.
const Delegate* main_delegate(const RunSummary& summary) {
  if (!summary.delegate) return nullptr;
  const auto own = static_cast<double>(summary.totals.bytes_sent + summary.totals.bytes_received);
  return summary.delegate->bytes >= own / 4 ? &*summary.delegate : nullptr;
}

std::string who_moved(const Delegate& delegate) {
  const std::string who = fmt::format("{} (pid {})", delegate.process.name, delegate.process.pid);
  if (delegate.is_ssh_master()) return fmt::format("The command used the shared connection of {}.", who);
  return fmt::format("The command talked to {}, which moved about {} meanwhile, and may have done so for it.", who,
                     format_bytes(delegate.bytes));
}

std::vector<Advice> advice_on_connections(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  if (const Delegate* delegate = main_delegate(summary)) return {remedy_for(*delegate, summary.policies)};
  const Diagnosis& diagnosis = totals.judgement.main();
  if (diagnosis.cause == Cause::loss && diagnosis.sure && !diagnosis.receiving) {
    const auto refusals = shortfalls_here(settings_of({{Key::congestion, Value::named("bbr")}}));
    if (!refusals.empty()) return {{"bbr would help, but " + refusals.begin()->second}};
  }
  Circumstances run{.programs = totals.programs,
                    .in_force = summary.amendments.empty() ? summary.policies : summary.amendments,
                    .connections = totals.connections,
                    .peers = totals.peers.size(),
                    .exchanges = totals.judgement.exchanges(),
                    .at_once = totals.judgement.at_once};
  for (const auto& [change, count] : totals.changes)
    run.in_force.push_back(fmt::format("{}={}", option_of(change.first).name, change.second));
  run.in_force.emplace_back(print_settings(summary.settings).view());
  if (totals.story) run.in_force.emplace_back(kBbr);
  return map_each(remedies_for(diagnosis, run), advice_from);
}

/// The first is for the socket that dropped most.
std::vector<Advice> what_would_help(const RunSummary& summary) {
  std::vector<Advice> advice = advice_on_connections(summary);
  if (!summary.drops.empty()) advice.insert(advice.begin(), advice_on_drops(summary.drops.front()));
  return advice;
}

std::vector<std::string> findings_on_connections(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  const Delegate* delegate = main_delegate(summary);
  const std::string elapsed = format_time(summary.elapsed);
  if (totals.connections > 0) {
    return {explain_time(totals.judgement), what_moved(summary), what_changed(totals, summary.bound_settings),
            what_bbr_did(totals), delegate != nullptr ? who_moved(*delegate) : what_limits(summary)};
  }
  if (totals.judgement.main().cause == Cause::unreachable)
    return {fmt::format("No connection was made in {}.", elapsed), what_limits(summary)};
  if (!summary.bound_settings.empty() || !summary.drops.empty())
    return {fmt::format("No TCP connection was seen in {}.", elapsed), what_changed(totals, summary.bound_settings)};
  std::string reason = delegate != nullptr ? who_moved(*delegate) : explain_no_connection(summary.command, true) + '.';
  if (delegate == nullptr) reason.front() = 'N';
  return {fmt::format("Nothing was changed in {}.", elapsed), reason};
}

std::vector<std::string> findings_of(const RunSummary& summary) {
  std::vector<std::string> findings = findings_on_connections(summary);
  if (!summary.amendments.empty()) {
    findings.push_back(fmt::format("`nagle attach` changed the policy on the way, in the end to {}.",
                                   print_settings(summary.settings).view()));
  }
  if (!summary.drops.empty()) findings.push_back(explain_drops(summary.drops.front()));
  return findings;
}

}  // namespace

bool was_slow(const RunSummary& summary, bool interactive) {
  const Totals& totals = summary.totals;
  const Diagnosis& limit = totals.judgement.main();
  if ((is_wait(limit.cause) && limit.sure) || !summary.drops.empty()) return true;
  if (interactive) return false;
  // A program that is busy with other things, and moves next to nothing, has no use for a faster network.
  const bool moves = static_cast<double>(totals.bytes_sent + totals.bytes_received) >= 4 * kLeastBytes;
  return summary.elapsed - (moves || summary.status != 0 ? 0s : totals.judgement.time.program) >= 1s;
}

Advice remedy_for(const Delegate& delegate, const std::vector<std::string>& policies) {
  const bool is_master = delegate.is_ssh_master();
  if (delegate.has_library) {
    return is_master ? Advice{"It keeps the policy that it was started with. To end it:", "ssh -O exit HOST"}
                     : Advice{"It keeps the policy that it was started with, so start it again under this one."};
  }
  std::vector<std::string> words{"nagle", "attach", "--follow"};
  for (const std::string& policy : policies) words.insert(words.end(), {"-p", policy});
  words.push_back(std::to_string(delegate.process.pid));
  return {is_master ? "Give ssh -o ControlPath=none for a connection of its own, or reach the master:" : "To reach it:",
          shell_join(words)};
}

std::string summary_text(const RunSummary& summary, std::size_t columns) {
  constexpr std::string_view kName = "nagle: ";
  std::string text;
  const auto add = [&](std::string_view first, std::string_view paragraph) {
    if (paragraph.empty()) return;
    const std::string indent(first.size(), ' ');
    text += first;
    text +=
        join(wrapped(printable(paragraph), std::max(columns, first.size() + 20) - first.size()), '\n' + indent) + '\n';
  };
  for (const std::string& finding : findings_of(summary)) add(kName, finding);
  for (const Advice& advice : what_would_help(summary)) {
    add(kName, advice.text);
    add(std::string(kName.size() + 2, ' '), advice.command);
  }
  return text;
}

Json summary_json(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  const Judgement& judgement = totals.judgement;
  Json changes = Json::array();
  for (const auto& [change, count] : totals.changes) {
    changes.push_back({{"key", option_of(change.first).name}, {"value", change.second}, {"connections", count}});
  }
  for (const auto& [key, value] : summary.bound_settings)
    changes.push_back(
        {{"key", option_of(key).name}, {"value", print_value(option_of(key), value).view()}, {"connections", 0}});
  std::vector<std::string> advice = map_each(what_would_help(summary), &Advice::sentence);
  if (const Delegate* delegate = main_delegate(summary)) advice.insert(advice.begin(), who_moved(*delegate));
  return {{"format", 1},
          {"started", fmt::format("{:%FT%TZ}", fmt::gmtime(summary.started))},
          {"command", base_name(summary.command.front())},
          {"status", summary.status},
          {"seconds", summary.elapsed.count()},
          {"time", json_of_time(judgement.time)},
          {"bytes_sent", totals.bytes_sent},
          {"bytes_received", totals.bytes_received},
          {"connections", totals.connections},
          {"peers", totals.peers},
          {"complete", summary.complete && totals.unreported == 0 && totals.unfinished == 0},
          {"changes", changes},
          {"limit", limit_word(judgement.limits.sending)},
          {"receive_limit", limit_word(judgement.limits.receiving)},
          {"queue_seconds", judgement.main().queue().count()},
          {"rtt_seconds", totals.rtt ? Json(totals.rtt->count()) : Json()},
          {"loss", value_or_null(totals.loss)},
          {"drops", json_of_drops(summary.drops, /*is_running=*/false)},
          {"advice", advice}};
}

}  // namespace nagle
