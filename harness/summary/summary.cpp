#include "summary/summary.hpp"

#include "diagnose/remedy.hpp"
#include "launch/preflight.hpp"
#include "policy/profiles.hpp"
#include "support/format.hpp"
#include "support/json.hpp"

namespace nagle {
namespace {

/// A hang or a stall, or else the limit of the direction that moved more.
const Diagnosis& main_limit(const Totals& totals) {
  if (is_wait(totals.limits.main().cause)) return totals.limits.main();
  return totals.bytes_received > totals.bytes_sent ? totals.limits.receiving : totals.limits.sending;
}

std::string what_moved(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  const auto sent = static_cast<double>(totals.bytes_sent - std::min(totals.bytes_queued, totals.bytes_sent));
  const auto queued = static_cast<double>(totals.bytes_queued);
  const auto received = static_cast<double>(totals.bytes_received);
  return fmt::format("Sent {} and received {} in {} ({}), over {}{}.{}", format_bytes(sent), format_bytes(received),
                     format_time(summary.elapsed), format_rate(std::max(sent, received) / summary.elapsed.count()),
                     counted(static_cast<double>(totals.connections), "connection"),
                     summary.complete ? "" : " and brief ones that were not counted",
                     queued > sent / 100 ? fmt::format(" {} more is still queued.", format_bytes(queued)) : "");
}

std::string what_changed(const Totals& totals) {
  std::vector<std::string> parts;
  for (const auto& [change, count] : totals.changes) {
    const std::string share = count == totals.connections ? "" : fmt::format(" (on {})", count);
    parts.push_back(fmt::format("{}={}{}", option_of(change.first).name, change.second, share));
  }
  const std::string known = parts.empty() ? "" : fmt::format("Set {}.", join(parts, ", "));
  if (totals.unreported == 0) return parts.empty() ? "Nothing was changed." : known;
  return fmt::format("{}{}What was set on {} was not reported.", known, parts.empty() ? "" : " ",
                     counted(static_cast<double>(totals.unreported), "connection"));
}

std::string what_bbr_did(const Totals& totals) {
  if (!totals.story) return "";
  const auto& [former, loss, before, after, kept, was_held_back] = *totals.story;
  if (!kept) return fmt::format("bbr was tried, and taken back in favour of {}.", former);
  // A shorter stretch is a round trip or two, which gives no rate.
  const auto is_rate = [](const Stretch& stretch) { return stretch.time >= 100ms && stretch.bytes > 0; };
  const char* subject = totals.connections == 1 ? "the upload" : "the busiest connection";
  if (!is_rate(after)) return "";
  const std::string rate = format_rate(after.rate()) + (was_held_back ? ", paced to leave others room" : "");
  if (!is_lossy(loss)) return fmt::format("{} left the path idle; under bbr {} ran at {}.", former, subject, rate);
  if (!is_rate(before)) {
    return fmt::format("The path loses {:.1f}% of packets, which slows {}; under bbr {} ran at {}.", loss * 100, former,
                       subject, rate);
  }
  // A short stretch still has the speed of slow start, so its rate is not the one that would have lasted.
  return fmt::format("With {:.1f}% of packets lost, {} held {} at {} for {}; bbr took it to {}.", loss * 100, former,
                     subject, format_rate(before.rate()), format_time(before.time), rate);
}

std::string what_limits(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  const Diagnosis& diagnosis = main_limit(totals);
  // A command that failed after a silence has probably timed out, or was interrupted for it.
  if (summary.status != 0 && totals.connections == 1 && diagnosis.cause == Cause::idle) {
    if (std::string silence = explain_silence(totals.last_counters); !silence.empty()) return silence;
  }
  if (diagnosis.cause == Cause::idle) return "The transfers were too small or too brief to tell what limits them.";
  // Except for a shared link, a diagnosis has the rate of one connection.
  const bool knows_rate = totals.connections == 1 || diagnosis.sharers > 1;
  return knows_rate ? explain(diagnosis) : explain_without_rate(diagnosis);
}

std::string what_would_help(const Totals& totals) {
  const Diagnosis& diagnosis = main_limit(totals);
  if (diagnosis.cause == Cause::loss && diagnosis.sure && !diagnosis.receiving) {
    const auto refusals = shortfalls_here(settings_of({{Key::congestion, Value::named("bbr")}}));
    if (!refusals.empty()) return "bbr would help, but " + refusals.begin()->second;
    if (totals.story && !totals.story->kept) return "";
  }
  return advice_for_next_run(diagnosis);
}

}  // namespace

std::string summary_text(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  std::vector<std::string> lines{what_moved(summary), what_changed(totals), what_bbr_did(totals), what_limits(summary),
                                 what_would_help(totals)};
  if (totals.connections == 0 && main_limit(totals).cause == Cause::unreachable) {
    lines = {fmt::format("No connection was made in {}.", format_time(summary.elapsed)), what_limits(summary),
             what_would_help(totals)};
  } else if (totals.connections == 0) {
    lines = {fmt::format("Nothing was changed in {}.", format_time(summary.elapsed)),
             explain_no_connection(summary.command, true) + '.'};
    lines.back().front() = 'N';
  }
  std::string text;
  for (const std::string& line : lines) text += line.empty() ? "" : "nagle: " + printable(line) + '\n';
  return text;
}

std::string summary_json(const RunSummary& summary) {
  const Totals& totals = summary.totals;
  Json changes = Json::array();
  for (const auto& [change, count] : totals.changes) {
    changes.push_back({{"key", option_of(change.first).name}, {"value", change.second}, {"connections", count}});
  }
  return print_json({{"format", 1},
                     {"status", summary.status},
                     {"seconds", summary.elapsed.count()},
                     {"bytes_sent", totals.bytes_sent},
                     {"bytes_received", totals.bytes_received},
                     {"connections", totals.connections},
                     {"complete", summary.complete && totals.unreported == 0},
                     {"changes", changes},
                     {"limit", limit_word(totals.limits.sending)},
                     {"receive_limit", limit_word(totals.limits.receiving)},
                     {"queue_seconds", main_limit(totals).queue().count()}});
}

}  // namespace nagle
