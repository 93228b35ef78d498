#include "tune/output.hpp"

#include <algorithm>

#include "html/plots.hpp"
#include "support/json.hpp"
#include "sys/text.hpp"

namespace nagle::tune {
namespace {

constexpr std::string_view kAlignment = "llrrll";

struct Row {
  Variant variant;
  std::string label;
  std::vector<double> rates;  ///< those that count
  Comparison comparison;      ///< with `off`
};

/// Uploads first, each in the order in which it was first tried.
std::vector<Row> rows_of(const Result& result) {
  const std::vector<Run>& runs = result.findings.runs;
  std::vector<Row> rows;
  for (const Run& run : runs) {
    if (std::ranges::find(rows, run.variant, &Row::variant) != rows.end()) continue;
    const Variant plain{.flow = run.variant.flow};
    Row& row = rows.emplace_back(
        Row{run.variant, result.target.in_force(run.variant).label(), counted_rates(runs, run.variant), {}});
    if (run.variant != plain || row.rates.empty())
      row.comparison = compare_rates(counted_rates(runs, plain), row.rates);
  }
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return row.variant.flow; });
  return rows;
}

Rows table_of(const Result& result) {
  Rows table{{"direction", "variant", "rate", "runs", "speed-up", ""}};
  const Findings& findings = result.findings;
  const auto is_recommended = [&](const Variant& variant) {
    if (variant == Variant{} && findings.unconfirmed && result.advice.recommended == Variant{}) return false;
    if (variant.flow == Flow::upload)
      return variant == Variant{.keys = findings.upload.keys, .cipher = findings.cipher};
    return findings.download && !variant.keys.empty() && variant.keys == findings.download->keys;
  };
  for (const auto& [variant, label, rates, comparison] : rows_of(result)) {
    const bool compared = comparison.verdict != Verdict::baseline && comparison.verdict != Verdict::failed;
    table.push_back({std::string(name_of(variant.flow)), label, rates.empty() ? "failed" : format_rate(median(rates)),
                     std::to_string(rates.size()), compared ? format_ratio(comparison.speedup.ratio) + 'x' : "",
                     is_recommended(variant) ? "recommended" : ""});
  }
  return table;
}

std::string summary_of(const Result& result) {
  const Run& plain = result.findings.upload.plain;
  std::vector<std::string> facts;
  if (!plain.evidence.sample.congestion.empty()) {
    facts.push_back("round trip " + format_time(plain.diagnosis.base_rtt));
    facts.push_back(fmt::format("congestion {}", plain.evidence.sample.congestion.view()));
    facts.push_back(fmt::format("tos {:#04x}", plain.evidence.sample.tos));
  }
  if (!result.target.cipher.empty()) facts.push_back("cipher " + result.target.cipher);
  const std::size_t runs = result.findings.runs.size();
  facts.push_back(fmt::format("{} run{} in {}", runs, runs == 1 ? "" : "s", format_time(result.elapsed)));
  return fmt::format("{}: {}", result.target.host, join(facts, ", "));
}

std::string_view ssh_config_heading(const Advice& advice) {
  return advice.ssh_config_suffices ? "ssh can do this alone, with these lines at the top of ~/.ssh/config:"
                                    : "ssh can do a part of this alone, with these lines at the top of ~/.ssh/config:";
}

/// Lines of at most 100 columns, unless a word is longer. A `command` counts as one word.
std::string wrapped(std::string_view text) {
  constexpr std::size_t kColumns = 100;
  std::string lines(text);
  std::size_t start = 0;
  std::size_t space = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    if (lines[at] == '`') quoted = !quoted;
    if (lines[at] == '\n') start = at + 1;
    if (lines[at] == ' ' && !quoted) space = at;
    if (at >= start + kColumns && space > start) {
      lines[space] = '\n';
      start = space + 1;
    }
  }
  return lines + '\n';
}

std::string indented(std::string_view lines) {
  std::string text;
  while (!lines.empty()) text += fmt::format("  {}\n", take_until(lines, "\n"));
  return text;
}

/// An interval without an upper end has `high` null.
Json json_of(const Speedup& speedup) {
  return {{"ratio", speedup.ratio}, {"low", speedup.low}, {"high", speedup.high}};
}

Json json_of(const FlowFindings& flow, const std::vector<Run>& runs, Cause cause) {
  return {{"bytes_per_second", median(counted_rates(runs, flow.plain.variant))},
          {"tuned_bytes_per_second", flow.tuned ? Json(median(counted_rates(runs, flow.tuned->variant))) : Json()},
          {"speedup", json_of(flow.speedup)},
          {"queue_seconds", flow.plain.diagnosis.queue().count()},
          {"cause", cause_word(cause)}};
}

Json json_of(const Run& run, const Target& target) {
  Json json{{"direction", name_of(run.variant.flow)},
            {"policy", target.in_force(run.variant).policy()},
            {"cipher", text_or_null(run.variant.cipher)},
            {"proxy_command", json_if(run.variant.through_nc, "nc")},
            {"confirming", run.confirming},
            {"failure", text_or_null(run.failure)}};
  if (!run.failure.empty()) return json;
  json.update({{"bytes_per_second", run.diagnosis.rate},
               {"rtt_seconds", run.diagnosis.rtt.count()},
               {"min_rtt_seconds", run.diagnosis.base_rtt.count()},
               {"loss", run.diagnosis.loss},
               {"cpu_share", run.evidence.cpu_share},
               {"limit", limit_word(run.diagnosis)},
               {"settled", run.steady}});
  return json;
}

}  // namespace

std::string as_text(const Result& result) {
  const Advice& advice = result.advice;
  std::string text = fmt::format("{}\n\n{}\n{}\n{}", summary_of(result), format_table(table_of(result), kAlignment),
                                 join(map_each(advice.explanation, wrapped), "\n"), wrapped(advice.verdict));
  for (const std::string& cost : advice.costs) text += wrapped("Cost: " + cost);
  if (!advice.commands.empty()) text += '\n' + indented(join(advice.commands, "\n"));
  if (!advice.ssh_config.empty())
    text += fmt::format("\n{}\n\n{}", ssh_config_heading(advice), indented(advice.ssh_config));
  for (const std::string& note : advice.notes) text += '\n' + wrapped(note);
  return printable(text, true);
}

std::string as_json(const Result& result) {
  const auto& [target, findings, advice, elapsed, saved_to] = result;
  Json json{{"format", 1},
            {"host", target.host},
            {"policy", advice.recommended.policy()},
            {"mss", target.mss ? Json(target.mss->size) : Json()},
            {"cipher", text_or_null(findings.cipher)},
            {"speedup", json_of(advice.speedup)},
            {"causes", map_each(advice.causes, cause_word)},
            {"conclusive", !findings.cut_short && (!target.mss || target.mss->exact)},
            {"far_end", advice.far_end},
            {"upload", json_of(findings.upload, findings.runs, advice.causes.front())},
            {"download", nullptr},
            {"explanation", join(advice.explanation, " ")},
            {"costs", advice.costs},
            {"commands", advice.commands},
            {"ssh_config", text_or_null(advice.ssh_config)},
            {"notes", advice.notes},
            {"saved_to", text_or_null(saved_to)},
            {"seconds", elapsed.count()},
            {"runs", map_each(findings.runs, [&result](const Run& run) { return json_of(run, result.target); })}};
  if (findings.download && advice.download_cause) {
    json["download"] = json_of(*findings.download, findings.runs, *advice.download_cause);
  }
  return print_json(json);
}

std::string as_html(const Result& result) {
  const Advice& advice = result.advice;
  html::Page page("nagle tune " + result.target.host);
  page.paragraph(summary_of(result));
  for (const std::string& paragraph : advice.explanation) page.prose(paragraph);
  page.heading("What to do").paragraph(advice.verdict);
  for (const std::string& cost : advice.costs) page.paragraph("Cost: " + cost);
  if (!advice.commands.empty()) page.code(join(advice.commands, "\n"));
  if (!advice.ssh_config.empty()) page.paragraph(ssh_config_heading(advice)).code(advice.ssh_config);
  for (const std::string& note : advice.notes) page.warning(note);

  std::vector<html::Row> runs;
  std::vector<html::Row> speedups;
  for (const auto& [variant, label, rates, comparison] : rows_of(result)) {
    if (rates.empty()) continue;
    runs.push_back({fmt::format("{}: {}", name_of(variant.flow), label), rates, comparison});
    if (comparison.verdict != Verdict::baseline) speedups.push_back(runs.back());
  }
  page.heading("What was tried").table(table_of(result), kAlignment);
  page.figure(html::plot_runs(runs, format_rate),
              "The rate of each run in the table, without its login. Further right is faster.");
  if (!speedups.empty()) {
    page.figure(html::plot_speedups(speedups), "Speed-up over off, with a 95% interval where there were several runs.");
  }
  return page.render();
}

}  // namespace nagle::tune
