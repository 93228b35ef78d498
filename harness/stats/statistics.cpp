#include "stats/statistics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>
#include <vector>

namespace nagle {
namespace {

constexpr double kOutsideInterval = 0.05;
constexpr double kFalseAlarms = 0.01;
constexpr double kSameWithin = 0.05;

/// Of the samples' logarithms: noise in a time is a factor, and a difference of logarithms is a ratio.
struct Moments {
  explicit Moments(std::span<const double> samples) : count(static_cast<double>(samples.size())) {
    for (const double sample : samples) mean += std::log(sample) / count;
    for (const double sample : samples) squares += std::pow(std::log(sample) - mean, 2);
  }

  [[nodiscard]] double variance_of_mean() const { return squares / (count - 1) / count; }

  double count;
  double mean = 0;
  double squares = 0;
};

/// The variance of a difference between two means, from which Student's t gives a margin of error.
struct Spread {
  double variance;
  double freedom;

  /// By chance, the difference is further than this from the truth `tails` of the time.
  [[nodiscard]] double margin(double tails) const {
    return variance > 0 ? critical_t(tails, freedom) * std::sqrt(variance) : 0;
  }
};

/// Welch's estimate, for the interval: one side may be noisier than the other.
Spread unequal_spread(const Moments& left, const Moments& right) {
  const double a = left.variance_of_mean();
  const double b = right.variance_of_mean();
  return {a + b, (a + b) * (a + b) / (a * a / (left.count - 1) + b * b / (right.count - 1))};
}

/// The pooled estimate, for the test: variants that are alike are also equally noisy.
Spread pooled_spread(const Moments& left, const Moments& right) {
  const double freedom = left.count + right.count - 2;
  return {(left.squares + right.squares) / freedom * (1 / left.count + 1 / right.count), freedom};
}

/// The integral of cos^power from 0 to `angle`, by Simpson's rule.
double integral_of_cosine(double power, double angle) {
  constexpr int kSteps = 64;
  const double step = angle / kSteps;
  double sum = 1 + std::pow(std::cos(angle), power);
  for (int at = 1; at < kSteps; ++at) sum += (at % 2 == 1 ? 4 : 2) * std::pow(std::cos(at * step), power);
  return sum * step / 3;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"baseline", "faster", "slower", "same", "unclear", "failed"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::string format_ratio(double ratio) {
  if (ratio < 0.0995) return fmt::format("{:.2g}", ratio);
  return fmt::format("{:.{}f}", ratio, ratio < 9.995 ? 2 : (ratio < 99.95 ? 1 : 0));
}

std::string format_speedup(const Speedup& speedup) {
  std::string ratio = format_ratio(speedup.ratio) + 'x';
  if (!speedup.has_interval()) return ratio;
  return fmt::format("{} ({} to {})", ratio, format_ratio(speedup.low), format_ratio(speedup.high));
}

double median(std::span<const double> samples) {
  if (samples.empty()) return 0;
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double critical_t(double tails, double degrees_of_freedom) {
  // With t = sqrt(n) tan(angle) the density is cos^(n-1), on a finite range. Its integral is concave, so Newton's
  // method climbs to the root from 0 without overshooting.
  const double n = degrees_of_freedom;
  const double whole = std::sqrt(std::numbers::pi) / 2 * std::exp(std::lgamma(n / 2) - std::lgamma((n + 1) / 2));
  double angle = 0;
  for (double step = 1; step > 1e-7;) {
    step = ((1 - tails) * whole - integral_of_cosine(n - 1, angle)) / std::pow(std::cos(angle), n - 1);
    angle = std::min(angle + step, std::numbers::pi / 2);
    if (angle == std::numbers::pi / 2) break;
  }
  return std::sqrt(n) * std::tan(angle);
}

Comparison compare(std::span<const double> baseline, std::span<const double> variant, std::size_t comparisons) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (baseline.empty() || variant.empty()) return {{1, 0, kInfinity}, Verdict::failed};
  const double ratio = median(baseline) / median(variant);
  if (baseline.size() < 2 || variant.size() < 2) return {{ratio, 0, kInfinity}, Verdict::unclear};

  const Moments before(baseline);
  const Moments after(variant);
  const double centre = before.mean - after.mean;
  const double margin = unequal_spread(before, after).margin(kOutsideInterval);
  const Speedup speedup{ratio, std::min(ratio, std::exp(centre - margin)), std::max(ratio, std::exp(centre + margin))};

  if (speedup.low >= 1 - kSameWithin && speedup.high <= 1 + kSameWithin) return {speedup, Verdict::same};
  const double chance = kFalseAlarms / static_cast<double>(std::max<std::size_t>(comparisons, 1));
  const bool significant = std::abs(centre) > pooled_spread(before, after).margin(chance);
  if (!significant || (speedup.low <= 1 && speedup.high >= 1)) return {speedup, Verdict::unclear};
  return {speedup, speedup.low > 1 ? Verdict::faster : Verdict::slower};
}

}  // namespace nagle
