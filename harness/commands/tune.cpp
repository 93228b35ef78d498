// nagle tune: finds why ssh to a host is slow, and the smallest policy that cures it.
#include <algorithm>

#include "commands/commands.hpp"
#include "launch/congestion.hpp"
#include "launch/preflight.hpp"
#include "policy/values.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/progress.hpp"
#include "tune/login.hpp"
#include "tune/output.hpp"
#include "tune/pace.hpp"
#include "tune/save.hpp"
#include "tune/transfer.hpp"

namespace nagle::tune {
namespace {

/// The part of the budget that is kept for ending the last ssh and writing the results.
constexpr auto kShutdownTime = 300ms;

std::chrono::microseconds parse_budget(const std::string& text) {
  const auto budget = parse_duration(text);
  if (!budget) throw WrongCall(fmt::format("--budget: '{}' {}", text, budget.error));
  const std::chrono::microseconds time(budget.value);
  if (time < 2s || time > 24h) throw WrongCall(fmt::format("--budget: '{}' is not between 2s and 24h", text));
  return time;
}

Capabilities capabilities_here() {
  Capabilities capabilities{.nc = find_program("nc").has_value()};
  for (const char* policy : {kBbr, kLargeSendBuffer, kLargeReceiveBuffer}) {
    for (const auto& [key, shortfall] : shortfalls_here(parse_alone(policy))) capabilities.refused[policy] = shortfall;
  }
  return capabilities;
}

class SshRunner : public Runner {
 public:
  SshRunner(const Target& target, Clock::time_point deadline, Progress& progress)
      : target_(target),
        deadline_(deadline),
        run_time_(time_per_run(deadline - start_, target.login)),
        progress_(progress) {}

  std::optional<Run> run(const Variant& variant, bool confirming) override {
    if (locked_out() || Clock::now() + target_.login >= deadline_) return std::nullopt;
    progress_.show(Seconds(Clock::now() - start_) / (deadline_ - start_),
                   fmt::format("{} {}: {}{}", confirming ? "confirming" : "trying", name_of(variant.flow),
                               variant.label(), latest_));
    std::optional<Run> run = transfer(target_, variant, run_time_, deadline_);
    if (!run) return run;
    ++runs_;
    failures_in_a_row_ = run->failure.empty() ? 0 : failures_in_a_row_ + 1;
    latest_ = run->failure.empty() ? fmt::format(" (last run: {})", format_rate(run->diagnosis.rate)) : "";
    return run;
  }

  [[nodiscard]] double runs_left() const override {
    const auto now = Clock::now();
    return locked_out() ? 0 : runs_ * (Seconds(deadline_ - now) / (now - start_));
  }

 private:
  /// More logins would only lengthen a firewall's ban.
  [[nodiscard]] bool locked_out() const { return failures_in_a_row_ >= 2; }

  const Target& target_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point deadline_;
  Seconds run_time_;
  Progress& progress_;
  int runs_ = 0;
  int failures_in_a_row_ = 0;
  std::string latest_;
};

Result examine(const TuneOptions& options, std::chrono::microseconds budget) {
  const auto start = Clock::now();
  const auto deadline = start + budget - kShutdownTime;
  const Capabilities capabilities = capabilities_here();
  Progress progress;
  progress.show(0, "logging in to " + options.host);
  Result result;
  result.target = probe(options.ssh, options.host, deadline, [&](int size) {
    progress.show(Seconds(Clock::now() - start) / (deadline - start), "the connection hangs; trying " + mss_key(size));
  });
  SshRunner runner(result.target, deadline, progress);
  try {
    result.findings = search(result.target, capabilities, runner);
  } catch (const Failure& failure) {
    if (!result.target.mss) throw;
    throw Failure(fmt::format("{}\nFull-size packets vanish on this path, but {} gets through.", failure.what(),
                              mss_key(result.target.mss->size)));
  }
  result.advice = advise(result.target, capabilities, result.findings);
  if (const auto warning = CongestionModule::read("bbr").warning();
      warning && contains(result.findings.recommendation().keys, kBbr)) {
    result.advice.notes.push_back(*warning);
  }
  result.elapsed = Clock::now() - start;
  return result;
}

/// Returns why, if nothing was saved.
std::optional<std::string> save_into(const std::string& config, Result& result) {
  const Findings& findings = result.findings;
  const Keys& keys = result.advice.recommended.keys;
  std::vector<std::string>& notes = result.advice.notes;
  if (!findings.upload.plain.connection || (findings.cut_short && keys.empty())) {
    return "no policy was shown to be right";
  }
  try {
    notes.push_back(save(config, *findings.upload.plain.connection, keys));
  } catch (const std::runtime_error& error) {
    return error.what();  // the measurements are still worth showing
  }
  if (!findings.cipher.empty()) notes.emplace_back("The cipher was not saved: it belongs in ssh's own config.");
  result.saved_to = config;
  return std::nullopt;
}

}  // namespace

int command(const TuneOptions& options) {
  const std::chrono::microseconds budget = parse_budget(options.budget);
  if (trim(options.host).empty()) throw WrongCall("HOST is empty");
  if (trim(options.ssh).empty()) throw WrongCall("--ssh: the command is empty");
  if (options.json == "-" && options.html == "-") throw WrongCall("--json and --html cannot both go to stdout");
  const std::string config = options.save ? config_to_save() : "";
  find_library();

  catch_interrupts();
  Result result = examine(options, budget);
  const std::optional<std::string> unsaved = options.save ? save_into(config, result) : std::nullopt;
  if (options.json != "-" && options.html != "-") fmt::print("{}", as_text(result));
  // After the text, since whoever reads that also sees the error.
  if (unsaved) result.advice.notes.push_back("Nothing was saved: " + *unsaved);
  if (!options.json.empty()) write_file(options.json, as_json(result));
  if (!options.html.empty()) write_file(options.html, as_html(result));
  std::fflush(stdout);
  if (unsaved) throw Failure("nothing was saved: " + *unsaved);
  return 0;
}

}  // namespace nagle::tune
