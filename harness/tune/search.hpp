// Which runs to make, and what they add up to. All its transfers go through a Runner, so tests can simulate them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "remedy/remedy.hpp"
#include "stats/statistics.hpp"
#include "tune/run.hpp"
#include "tune/ssh.hpp"

namespace nagle::tune {

/// A smaller gain is not worth a change, and short runs could not tell it from chance.
inline constexpr double kWorthwhile = 1.15;

class Runner {
 public:
  virtual ~Runner() = default;
  /// Nothing once the budget is spent.
  virtual std::optional<Run> run(const Variant& variant, bool confirming) = 0;
  /// An estimate of how many more runs fit the budget.
  [[nodiscard]] virtual double runs_left() const = 0;
};

/// What this machine can try.
struct Capabilities {
  /// The keys that its kernel refuses or clamps, each with the reason and the remedy.
  std::map<std::string, std::string> refused{};
  bool nc = false;
};

struct FlowFindings {
  Run plain;                 ///< the least disturbed run under `off`
  std::optional<Run> tuned;  ///< the same under the recommendation
  Keys keys;                 ///< confirmed to help this flow
  Speedup speedup;

  [[nodiscard]] const Run& final_run() const { return tuned ? *tuned : plain; }
};

struct Findings {
  std::vector<Run> runs;
  FlowFindings upload;
  std::optional<FlowFindings> download;
  std::string cipher;             ///< confirmed to be faster than ssh's choice, or empty
  std::optional<Run> background;  ///< an upload under that profile, if a plain one delays the line
  bool ciphers_compared = false;
  /// It looked faster, but fresh runs could neither confirm nor refute that.
  std::optional<Variant> unconfirmed;
  bool cut_short = false;  ///< a run that the answer depends on could not be made

  /// Both flows' keys, and the cipher.
  [[nodiscard]] Variant recommendation() const;
};

/// Throws Failure if not even a plain upload can be measured.
Findings search(const Target& target, const Capabilities& capabilities, Runner& runner);

/// The keys that could help after this plain run, the least likely first.
Keys candidate_keys(const Run& plain, const Capabilities& capabilities);

/// Whether the run filled the link, and a queue that other traffic would feel.
bool delays_the_line(const Run& run);

/// As compare(), for rates. A rate is the inverse of a cost, so the sides change places.
inline Comparison compare_rates(std::span<const double> plain, std::span<const double> other) {
  return compare(other, plain);
}

}  // namespace nagle::tune
