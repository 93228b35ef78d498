// nagle measure: times a command with and without policies.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "commands/commands.hpp"
#include "launch/preflight.hpp"
#include "measure/present.hpp"
#include "monitor/reports.hpp"
#include "supervise/outside.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/progress.hpp"
#include "support/reaper.hpp"

namespace nagle::measure {
namespace {

Plan plan_of(const MeasureOptions& options) {
  Plan plan = options.plan;
  plan.scans = parse_scans(options.scans);
  if (plan.policies.empty()) plan.policies = {"bulk", "auto"};
  plan.policies.emplace(plan.policies.begin(), kOff.name);
  return plan;
}

/// Checked at the start, so that an hour of runs is not lost.
void require_writable(const std::string& path) {
  namespace fs = std::filesystem;
  if (path.empty() || path == "-") return;
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw Failure(fmt::format("cannot write {}: it is a directory", path));
  const fs::path target = fs::exists(path, ignored) ? fs::path(path) : fs::absolute(path).parent_path() / ".";
  const std::string what = "write " + path;
  checked(access(target.c_str(), W_OK), what);
}

/// Throws if the variants cannot run, and gives the reasons why one may not get its policy.
std::vector<std::string> preflight(const Plan& plan, const std::vector<Variant>& variants) {
  std::vector<std::string> warnings;
  for (const Variant& variant : variants) {
    for (const auto& [key, shortfall] : shortfalls_here(parse_alone(variant.policy))) add_once(warnings, shortfall);
    if (const auto obstacle = preload_obstacle(fill(plan.command.front(), variant.point))) {
      if (obstacle->kind == Obstacle::Kind::privileged) add_once(warnings, obstacle->fact);
      for (const Option& option : kOptions) {
        if (!parse_alone(variant.policy)[option.key].is_set() || obstacle_from_outside(option).empty()) continue;
        add_once(warnings, fmt::format("{}, and {} cannot work from outside: {}", obstacle->fact, option.name,
                                       obstacle_from_outside(option)));
      }
    }
    if (plan.prepare.empty()) open_input(fill(plan.input, variant.point));
  }
  if (struct stat input{}; plan.input.empty() && fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode)) {
    add_once(warnings,
             "the command does not get this stdin, since every run needs it afresh; name the file with --input");
  }
  find_library();
  return warnings;
}

std::vector<Trial> run_trials(const Plan& plan, const std::vector<Variant>& variants) {
  std::vector<Trial> trials = map_each(variants, [](const Variant& variant) { return Trial{variant}; });
  const std::vector<std::size_t> order = interleave(variants.size(), plan.warmup + plan.runs, std::random_device{}());
  Progress progress;
  for (std::size_t step = 0; step < order.size(); ++step) {
    Trial& trial = trials[order[step]];
    if (!trial.failure.empty()) continue;
    const bool warming = std::ssize(trial.warmups) < plan.warmup;
    std::vector<Run>& runs = warming ? trial.warmups : trial.runs;
    progress.show(static_cast<double>(step) / static_cast<double>(order.size()),
                  fmt::format("{} {} of {}: {}", warming ? "warm-up" : "run", runs.size() + 1,
                              warming ? plan.warmup : plan.runs, trial.variant.label()));
    try {
      runs.push_back(run_once(plan, trial.variant));
    } catch (const Failure& failure) {
      trial.failure = failure.what();
      progress.clear();
      fmt::print(stderr, "nagle: under {}: {}\n", printable(trial.variant.label()), printable(trial.failure, true));
    }
  }
  throw_if_interrupted();
  return trials;
}

/// Ctrl-C does not end a process that ignores SIGINT or has left the terminal's group.
std::vector<Trial> run_trials_or_clean_up(const Plan& plan, const std::vector<Variant>& variants) {
  const Descendants descendants;
  try {
    return run_trials(plan, variants);
  } catch (const Interrupted&) {
    descendants.end_all();
    throw;
  }
}

}  // namespace

int command(const MeasureOptions& options) {
  if (!options.json.empty() && options.json == options.html) throw WrongCall("--json and --html need a file each");
  const Plan plan = plan_of(options);
  const std::vector<Variant> variants = variants_of(plan);
  const std::vector<std::string> early_warnings = preflight(plan, variants);
  require_writable(options.json);
  require_writable(options.html);
  for (const std::string& warning : early_warnings) warn(printable(warning));

  catch_interrupts();
  Results results = summarise(plan, run_trials_or_clean_up(plan, variants));
  results.counts_timeouts = kernel_counts_timeouts();
  const auto unseen = std::ranges::find_if(results.variants, [](const Summary& summary) {
    return !summary.failed() && summary.typical.command.connections == 0;
  });
  if (unseen != results.variants.end()) {
    results.warnings.push_back(explain_no_connection(fill(plan.command, unseen->variant.point), true));
  }

  if (options.json != "-" && options.html != "-") write_file("-", as_text(results));
  for (const std::string& warning : results.warnings) warn(printable(warning));
  results.warnings.insert(results.warnings.begin(), early_warnings.begin(), early_warnings.end());
  if (!options.json.empty()) write_file(options.json, as_json(results));
  if (!options.html.empty()) write_file(options.html, as_html(results));
  return std::ranges::any_of(results.variants, &Summary::failed) ? 1 : 0;
}

}  // namespace nagle::measure
