// From every run's figures to what is reported. The table, the JSON and the page all show this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "measure/plan.hpp"
#include "measure/run.hpp"
#include "stats/statistics.hpp"

namespace nagle::measure {

/// One variant's runs.
struct Trial {
  Variant variant;
  std::vector<Run> warmups{};
  std::vector<Run> runs{};
  std::string failure{};  ///< if set, none of the runs counts
};

/// One variant's figures: medians per run. A failed variant has none.
struct Summary {
  Variant variant;
  std::string failure{};
  std::vector<double> runs{};  ///< seconds, in the order of running
  Run typical{};
  Comparison comparison{};

  [[nodiscard]] bool failed() const { return !failure.empty(); }
  /// Whether it is well ahead of its baseline, if perhaps by chance.
  [[nodiscard]] bool has_gained() const { return comparison.speedup.ratio > 1.2; }
  /// Bytes per second, both ways. Like the next, nothing if no bytes were seen.
  [[nodiscard]] std::optional<double> throughput() const;
  /// CPU seconds for each 10^9 bytes that the command moved.
  [[nodiscard]] std::optional<double> cpu_per_gb(const Usage& usage) const;
};

struct Results {
  Plan plan;
  std::vector<Summary> variants{};
  std::vector<std::string> warnings{};
  bool counts_timeouts = true;  ///< the kernel does

  /// Whether the variant has a speed-up: neither it nor its baseline failed.
  [[nodiscard]] bool compared(const Summary& summary) const;
  /// The indices of the variants that did not fail, quickest first. Of identical ones, only the median counts.
  [[nodiscard]] std::vector<std::size_t> ranking() const;
};

/// `trials` are in the order of variants_of(plan).
Results summarise(const Plan& plan, const std::vector<Trial>& trials);

}  // namespace nagle::measure
