#include <algorithm>

#include "measure/present.hpp"
#include "remedy/remedy.hpp"

namespace nagle::measure {
namespace {

struct Cell {
  std::string heading;
  char alignment;
  std::string text;
};

std::vector<Cell> cells_of(const Results& results, const Summary& summary) {
  const Run& run = summary.typical;
  std::vector<Cell> cells;
  const auto word = [&cells](std::string heading, std::string_view text) {
    cells.push_back({std::move(heading), 'l', std::string(text)});
  };
  const auto figure = [&](std::string heading, auto format, std::optional<double> value, bool known = true) {
    cells.push_back({std::move(heading), 'r', value && known && !summary.failed() ? format(*value) : "-"});
  };
  const auto cpu = [&](std::string heading, const Usage& usage) {
    figure(std::move(heading), format_seconds, usage.cpu_seconds);
    // Below a megabyte it would only say how long the program takes to start.
    figure("per GB", format_seconds, summary.cpu_per_gb(usage), run.command.bytes >= 1e6);
  };
  const auto& [speedup, verdict] = summary.comparison;
  const bool connected = run.command.connections > 0;

  for (const auto& [name, value] : summary.variant.point) word(name, value);
  word("policy", summary.variant.policy);
  figure("time", format_seconds, run.seconds);
  word("speed-up (95%)", verdict == Verdict::baseline ? "" : results.compared(summary) ? format_speedup(speedup) : "-");
  word("verdict", name_of(verdict));
  figure("throughput", format_rate, summary.throughput());
  figure("segments", format_count, run.command.segments_sent, connected);
  figure("retransmits", format_count, run.command.retransmits, connected);
  if (results.counts_timeouts) figure("timeouts", format_count, run.command.timeouts, connected);
  cpu("CPU", run.command);
  if (!results.plan.serve.empty()) cpu("server CPU", run.server);
  const Diagnosis limit = run.main_limit();
  word("limit", limit.cause == Cause::idle ? "-" : limit_label(limit));
  return cells;
}

void name_the_best(const Results& results, std::vector<std::string>& sentences) {
  const std::vector<std::size_t> ranking = results.ranking();
  if (ranking.size() < 2) return;
  const Summary& best = results.variants[ranking[0]];
  const Summary& next = results.variants[ranking[1]];
  const bool clear = compare(next.runs, best.runs, ranking.size() - 1).verdict == Verdict::faster;
  sentences.push_back(fmt::format("Best of all: {}, in {}, {} ahead of {}.", best.variant.label(),
                                  format_seconds(best.typical.seconds), clear ? "clearly" : "but not clearly",
                                  next.variant.label()));

  // A scan may change the amount of work, and then the quickest is merely the smallest.
  const auto rate = [](const Summary& summary) { return summary.throughput().value_or(0); };
  const Summary& fastest =
      results.variants[std::ranges::max(ranking, {}, [&](std::size_t index) { return rate(results.variants[index]); })];
  if (rate(fastest) > 1.1 * rate(best)) {
    sentences.push_back(
        fmt::format("Highest throughput: {}, at {}.", fastest.variant.label(), format_rate(rate(fastest))));
  }
}

void explain_baseline(const Results& results, std::vector<std::string>& sentences) {
  const Run& run = results.variants.front().typical;
  const Diagnosis limit = run.main_limit();
  const bool gained = std::ranges::any_of(results.variants, &Summary::has_gained);
  if (run.command.connections == 0) return;
  const bool has_reason = limit.cause != Cause::idle && (limit.sure || !gained);
  sentences.push_back(
      fmt::format("Under off: {}{}", explain_time(run.judgement), has_reason ? ' ' + explain_without_rate(limit) : ""));
  if (gained) return;
  Circumstances circumstances{.programs = run.programs,
                              .connections = static_cast<std::uint64_t>(run.command.connections),
                              .exchanges = run.judgement.exchanges(),
                              .at_once = run.judgement.at_once};
  // What was measured, and did not help, is no advice.
  circumstances.in_force = results.plan.policies;
  for (const Remedy& remedy : remedies_for(limit, circumstances)) sentences.push_back(sentence_for(remedy));
}

}  // namespace

Table table_of(const Results& results) {
  const std::vector<Cell> columns = cells_of(results, results.variants.front());
  Table table{{map_each(columns, &Cell::heading)}, join(map_each(columns, &Cell::alignment), "")};
  for (const Summary& summary : results.variants)
    table.rows.push_back(map_each(cells_of(results, summary), &Cell::text));
  return table;
}

std::vector<std::string> conclusions_of(const Results& results) {
  std::vector<std::string> sentences;
  if (results.variants.size() > 2) name_the_best(results, sentences);
  if (results.plan.scans.empty()) explain_baseline(results, sentences);
  const auto unclear = [&](const Summary& each) {
    return each.comparison.verdict == Verdict::unclear && results.compared(each);
  };
  if (std::ranges::any_of(results.variants, unclear)) {
    sentences.emplace_back("Where it says unclear, chance could explain the difference: try more --runs.");
  }
  return sentences;
}

std::string as_text(const Results& results) {
  const Table table = table_of(results);
  std::string text = format_table(table.rows, table.alignment);
  const std::vector<std::string> sentences = conclusions_of(results);
  if (!sentences.empty()) text += '\n';
  for (const std::string& sentence : sentences) text += printable(sentence) + '\n';
  return text;
}

}  // namespace nagle::measure
