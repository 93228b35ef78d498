#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "measure/present.hpp"
#include "support/format.hpp"

namespace nagle::measure {
namespace {

struct Column {
  std::string heading;
  char alignment;
  std::function<std::string(const Summary&)> cell;
};

/// A column of a figure that a variant may lack.
template <class Figure>
Column figures(std::string heading, std::string (*format)(double), Figure figure) {
  return {std::move(heading), 'r', [=](const Summary& summary) {
            const std::optional<double> value = figure(summary);
            return value && !summary.failed() ? format(*value) : "-";
          }};
}

Column counts(std::string heading, double Usage::*member) {
  return figures(std::move(heading), format_count, [member](const Summary& summary) {
    const Usage& usage = summary.typical.command;
    return usage.connections > 0 ? std::optional(usage.*member) : std::nullopt;
  });
}

void add_cpu(std::vector<Column>& columns, std::string heading, Usage Run::*side) {
  columns.push_back(figures(std::move(heading), format_seconds,
                            [side](const Summary& each) { return (each.typical.*side).cpu_seconds; }));
  columns.push_back(figures("per GB", format_seconds, [side](const Summary& each) {
    // Below a megabyte it would only say how long the program takes to start.
    return each.typical.command.bytes >= 1e6 ? each.cpu_per_gb(each.typical.*side) : std::nullopt;
  }));
}

std::vector<Column> columns_of(const Results& results) {
  std::vector<Column> columns;
  for (std::size_t scan = 0; scan < results.plan.scans.size(); ++scan) {
    columns.push_back(
        {results.plan.scans[scan].name, 'l', [scan](const Summary& each) { return each.variant.point[scan].second; }});
  }
  columns.push_back({"policy", 'l', [](const Summary& each) { return each.variant.policy; }});
  columns.push_back(figures("time", format_seconds, [](const Summary& each) { return each.typical.seconds; }));
  columns.push_back({"speed-up (95%)", 'l', [&results](const Summary& each) {
                       if (each.comparison.verdict == Verdict::baseline) return std::string();
                       return results.compared(each) ? format_speedup(each.comparison.speedup) : "-";
                     }});
  columns.push_back(
      {"verdict", 'l', [](const Summary& each) { return std::string(name_of(each.comparison.verdict)); }});
  columns.push_back(figures("throughput", format_rate, [](const Summary& each) { return each.throughput(); }));
  columns.push_back(counts("segments", &Usage::segments_sent));
  columns.push_back(counts("retransmits", &Usage::retransmits));
  if (results.counts_timeouts) columns.push_back(counts("timeouts", &Usage::timeouts));
  add_cpu(columns, "CPU", &Run::command);
  if (!results.plan.serve.empty()) add_cpu(columns, "server CPU", &Run::server);
  columns.push_back({"limit", 'l', [](const Summary& each) {
                       const Cause cause = each.typical.limit.cause;
                       return std::string(cause == Cause::idle ? "-" : cause_word(cause));
                     }});
  return columns;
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
  const Summary& widest = *std::ranges::max_element(results.variants, {}, rate);
  if (rate(widest) > 1.1 * rate(best)) {
    sentences.push_back(
        fmt::format("Highest throughput: {}, at {}.", widest.variant.label(), format_rate(rate(widest))));
  }
}

}  // namespace

Table table_of(const Results& results) {
  Table table{Rows(results.variants.size() + 1), ""};
  for (const Column& column : columns_of(results)) {
    table.alignment += column.alignment;
    auto row = table.rows.begin();
    row->push_back(column.heading);
    for (const Summary& summary : results.variants) (++row)->push_back(column.cell(summary));
  }
  return table;
}

std::vector<std::string> conclusions_of(const Results& results) {
  std::vector<std::string> sentences;
  if (results.variants.size() > 2) name_the_best(results, sentences);
  const Diagnosis& limit = results.variants.front().typical.limit;
  const auto gained = [](const Summary& each) { return each.comparison.speedup.ratio > 1.2; };
  // A link that a policy got more out of was not simply full.
  const bool refuted = limit.cause == Cause::link && std::ranges::any_of(results.variants, gained);
  if (results.plan.scans.empty() && limit.cause != Cause::idle && !refuted)
    sentences.push_back("Under off: " + explain_without_rate(limit));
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
