// From samples to a verdict. docs/commands/measure.md explains the method.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace nagle {

enum class Verdict : std::uint8_t { baseline, faster, slower, same, unclear, failed };
std::string_view name_of(Verdict verdict);

/// How many times as fast as the baseline, with a 95% interval. From a single run that is 0 to infinity.
struct Speedup {
  double ratio = 1;
  double low = 1;
  double high = 1;

  [[nodiscard]] bool has_interval() const { return std::isfinite(high); }
};
/// "5.47x (5.21 to 5.80)"
std::string format_speedup(const Speedup& speedup);
/// "5.47", "12.3", "0.0412"
std::string format_ratio(double ratio);

struct Comparison {
  Speedup speedup;
  Verdict verdict = Verdict::baseline;
};

/// 0 if there are no samples.
double median(std::span<const double> samples);

/// Compares positive costs, such as seconds (for rates, pass their inverses). `comparisons` is how many are made
/// together: if all variants are alike, the chance that any is called faster or slower stays under 1%.
/// The verdict is `failed` if either side has no samples.
Comparison compare(std::span<const double> baseline, std::span<const double> variant, std::size_t comparisons = 1);

/// The t for which Student's distribution has `tails` of its weight outside -t to t.
double critical_t(double tails, double degrees_of_freedom);

}  // namespace nagle
