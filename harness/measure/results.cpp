#include "measure/results.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "support/format.hpp"

namespace nagle::measure {
namespace {

/// One of the runs that had the most common limit.
const Run& with_commonest_limit(const std::vector<Run>& runs) {
  const auto cause = [](const Run& run) { return limit_label(run.main_limit()); };
  const auto votes = [&](const Run& run) { return std::ranges::count(runs, cause(run), cause); };
  return *std::ranges::max_element(runs, {}, votes);
}

Summary summary_of(const Trial& trial) {
  Summary summary{trial.variant, trial.failure};
  if (summary.failed()) return summary;
  summary.runs = map_each(trial.runs, &Run::seconds);
  summary.typical = with_commonest_limit(trial.runs);
  summary.typical.seconds = median(summary.runs);
  // Each part's share of all the runs' time, so that the parts add up to the median.
  const double total = std::accumulate(summary.runs.begin(), summary.runs.end(), 0.0);
  const auto share_out = [&](Seconds TimeSpent::*part) {
    Seconds sum{};
    for (const Run& run : trial.runs) sum += run.judgement.time.*part;
    summary.typical.judgement.time.*part = total > 0 ? sum * summary.typical.seconds / total : 0s;
  };
  for (const TimePart& part : kTimeParts) share_out(part.member);
  share_out(&TimeSpent::handshakes);
  for (const auto side : {&Run::command, &Run::server}) {
    for (const UsageField& field : kUsageFields) {
      summary.typical.*side.*field.member =
          median(map_each(trial.runs, [&](const Run& run) { return run.*side.*field.member; }));
    }
  }
  return summary;
}

/// In the counters, a class of traffic that is held back looks like a slow link. It takes a comparison to show it:
/// the same packets, sent in the same way but without the mark, went faster.
bool exposes_marking(const Summary& baseline, const Summary& variant) {
  const Run& before = baseline.typical;
  const Run& after = variant.typical;
  return variant.comparison.verdict == Verdict::faster && before.limit.cause == Cause::link &&
         marks_as_bulk(before.sender.tos) && !marks_as_bulk(after.sender.tos) &&
         before.sender.congestion.view() == after.sender.congestion.view() &&
         after.command.segments_sent >= 0.9 * before.command.segments_sent;
}

/// Tells the judge what the comparisons at one point of the scans have shown.
void weigh_comparisons(std::span<Summary> point) {
  const bool mark_matters =
      std::ranges::any_of(point, [&](const Summary& each) { return exposes_marking(point.front(), each); });
  const bool gained = std::ranges::any_of(point, &Summary::has_gained);
  for (Summary& summary : point) {
    Run& run = summary.typical;
    Trials trials{.something_helped = gained && &summary == &point.front()};
    run.receive_limit = judge(run.receive_limit, trials);
    if (mark_matters && run.limit.cause == Cause::link && marks_as_bulk(run.sender.tos)) trials.cured = Cause::marking;
    run.limit = judge(run.limit, trials);
  }
}

/// A warning if the runs moved different amounts. Warm-ups count too: if one of them did all the work, the timed runs
/// agree with each other but mean nothing.
std::optional<std::string> uneven_work(std::span<const Trial> trials_at_point) {
  std::vector<double> bytes;
  for (const Trial& trial : trials_at_point) {
    for (const auto* runs : {&trial.warmups, &trial.runs}) {
      for (const Run& run : *runs) {
        if (run.command.unfinished_connections == 0) bytes.push_back(run.command.bytes);
      }
    }
  }
  if (bytes.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(bytes);
  if (most <= least * 1.1 + 1024) return std::nullopt;
  const ScanPoint& point = trials_at_point.front().variant.point;
  return fmt::format(
      "the bytes differ between runs{}, from {} to {}, so the times compare unlike work. A repeated rsync or borg "
      "sends almost nothing: undo each run with --prepare. Give a benchmark a size, not a duration.",
      point.empty() ? "" : " at " + describe(point), format_bytes(least), format_bytes(most));
}

std::vector<std::string> warnings_about(const Plan& plan, std::span<const Trial> trials) {
  std::vector<std::string> warnings;
  for (std::size_t first = 0; first < trials.size() && warnings.empty(); first += plan.policies.size()) {
    if (auto warning = uneven_work(trials.subspan(first, plan.policies.size())))
      warnings.push_back(std::move(*warning));
  }
  const auto cut_short = [](const Run& run) { return run.command.unfinished_connections > 0; };
  if (std::ranges::any_of(trials, [&](const Trial& trial) { return std::ranges::any_of(trial.runs, cut_short); })) {
    warnings.emplace_back(
        "the counts may be too low, since a connection's end was not seen: its process was killed or outlived the "
        "command, or was out of the library's reach");
  }
  return warnings;
}

}  // namespace

std::optional<double> Summary::throughput() const {
  return typical.command.bytes > 0 ? std::optional(typical.command.bytes / typical.seconds) : std::nullopt;
}

std::optional<double> Summary::cpu_per_gb(const Usage& usage) const {
  return typical.command.bytes > 0 ? std::optional(usage.cpu_seconds / typical.command.bytes * 1e9) : std::nullopt;
}

bool Results::compared(const Summary& summary) const {
  return !summary.failed() && !variants.at(summary.variant.baseline).failed();
}

std::vector<std::size_t> Results::ranking() const {
  // A scan that only the policies use gives `off` at each point, and those all measure the same thing.
  std::map<std::vector<std::string>, std::vector<std::size_t>> by_work;
  for (std::size_t index = 0; index < variants.size(); ++index) {
    const Variant& variant = variants[index].variant;
    std::vector<std::string> work = fill(std::vector{plan.prepare, plan.serve, plan.input}, variant.point);
    work.insert(work.end(), {variant.policy, shell_join(fill(plan.command, variant.point))});
    if (!variants[index].failed()) by_work[work].push_back(index);
  }
  const auto time = [this](std::size_t index) { return std::pair(variants[index].typical.seconds, index); };
  std::vector<std::size_t> order;
  for (auto& [work, alike] : by_work) {
    std::ranges::sort(alike, {}, time);
    order.push_back(alike[alike.size() / 2]);
  }
  std::ranges::sort(order, {}, time);
  return order;
}

Results summarise(const Plan& plan, const std::vector<Trial>& trials) {
  Results results{.plan = plan, .warnings = warnings_about(plan, trials)};
  const std::size_t comparisons = trials.size() - trials.size() / plan.policies.size();
  for (const Trial& trial : trials) {
    Summary& summary = results.variants.emplace_back(summary_of(trial));
    const Summary& baseline = results.variants.at(trial.variant.baseline);
    if (&summary == &baseline && !summary.failed()) continue;
    summary.comparison = compare(baseline.runs, summary.runs, comparisons);
    if (baseline.failed() && !summary.failed()) summary.comparison.verdict = Verdict::unclear;
  }
  for (std::size_t first = 0; first < trials.size(); first += plan.policies.size()) {
    weigh_comparisons(std::span(results.variants).subspan(first, plan.policies.size()));
  }
  return results;
}

}  // namespace nagle::measure
