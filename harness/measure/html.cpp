#include <algorithm>
#include <functional>

#include "html/plots.hpp"
#include "measure/present.hpp"

namespace nagle::measure {
namespace {

using Figure = std::function<std::optional<double>(const Summary&)>;

/// A command line that measures the same again.
std::string invocation(const Plan& plan) {
  std::string text = "nagle measure";
  for (std::size_t at = 1; at < plan.policies.size(); ++at) text += " -p " + shell_quote(plan.policies[at]);
  text += fmt::format(" --runs {}", plan.runs);
  if (plan.warmup > 0) text += fmt::format(" --warmup {}", plan.warmup);
  for (const Scan& scan : plan.scans) text += " --scan " + shell_quote(print_scan(scan));
  if (!plan.input.empty()) text += " --input " + shell_quote(plan.input);
  if (!plan.prepare.empty()) text += " \\\n  --prepare " + shell_quote(plan.prepare);
  if (!plan.serve.empty()) text += " \\\n  --serve " + shell_quote(plan.serve);
  return text + " \\\n  -- " + shell_join(plan.command);
}

/// The first scan is the axis. There is a line for each policy at each point of the other scans.
std::vector<html::Series> series_of(const Results& results, const Figure& figure) {
  const std::vector<std::string>& policies = results.plan.policies;
  std::vector<html::Series> series(results.variants.size() / results.plan.scans.front().values.size());
  for (std::size_t index = 0; index < results.variants.size(); ++index) {
    const Summary& summary = results.variants[index];
    const ScanPoint others(summary.variant.point.begin() + 1, summary.variant.point.end());
    html::Series& line = series[index % series.size()];
    line.label = Variant{policies[index % policies.size()], others}.label();
    line.colour = index % policies.size();
    line.pattern = index % series.size() / policies.size();
    line.values.push_back(summary.failed() ? std::nullopt : figure(summary));
  }
  return series;
}

void add_scan(html::Page& page, const Results& results) {
  const Scan& axis = results.plan.scans.front();
  const auto plot = [&](std::string_view caption, const html::Format& format, const Figure& figure) {
    if (std::ranges::none_of(results.variants, [&](const Summary& each) { return figure(each) > 0; })) return;
    page.heading(fmt::format("{} by {}", caption, axis.name));
    page.figure(html::plot_scan(axis.values, series_of(results, figure), format), "");
  };
  plot("Time", format_seconds, [](const Summary& each) { return each.typical.seconds; });
  plot("Throughput", format_rate, &Summary::throughput);
  plot("Segments sent", format_count, [](const Summary& each) { return each.typical.command.segments_sent; });
  plot("Retransmits", format_count, [](const Summary& each) { return each.typical.command.retransmits; });
  plot("CPU per GB", format_seconds, [](const Summary& each) { return each.cpu_per_gb(each.typical.command); });
  plot("Server CPU per GB", format_seconds, [](const Summary& each) { return each.cpu_per_gb(each.typical.server); });
}

void add_time(html::Page& page, const Results& results) {
  std::vector<html::Row> rows;
  for (const Summary& summary : results.variants) {
    const auto seconds = [&](const TimePart& part) { return (summary.typical.judgement.time.*part.member).count(); };
    if (!summary.failed()) rows.push_back({summary.variant.label(), map_each(kTimeParts, seconds), summary.comparison});
  }
  if (rows.empty()) return;
  page.heading("Where the time went");
  page.figure(html::plot_parts(rows, map_each(kTimeParts, &TimePart::label), format_seconds),
              "Each bar is the median time, divided as the time of all the variant's runs was.");
}

}  // namespace

std::string as_html(const Results& results) {
  html::Page page("nagle measure");
  page.code(invocation(results.plan));
  for (const std::string& warning : results.warnings) page.warning("Warning: " + warning);
  const Table table = table_of(results);
  page.table(table.rows, table.alignment);
  for (const std::string& sentence : conclusions_of(results)) page.paragraph(sentence);

  std::vector<html::Row> speedups;
  std::vector<html::Row> runs;
  for (const Summary& summary : results.variants) {
    runs.push_back({summary.variant.label(), summary.runs, summary.comparison});
    if (summary.failed()) page.warning(fmt::format("{}: {}", runs.back().label, summary.failure));
    if (results.compared(summary) && summary.comparison.verdict != Verdict::baseline) speedups.push_back(runs.back());
  }
  if (!speedups.empty()) {
    page.heading("Speed-up over off");
    page.figure(html::plot_speedups(speedups), "Each line is a 95% interval. The shaded band is within 5% of off.");
  }
  add_time(page, results);
  page.heading("Every run");
  page.figure(html::plot_runs(runs, format_seconds), "Each dot is a run; the bar is the median.");
  if (!results.plan.scans.empty()) add_scan(page, results);
  return page.render();
}

}  // namespace nagle::measure
