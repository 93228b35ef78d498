#include "stats/statistics.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace nagle {
namespace {

using Runs = std::vector<double>;
using Noise = std::function<double(std::mt19937&)>;

double steady(std::mt19937& random) { return std::lognormal_distribution(0.0, 0.02)(random); }
double noisy(std::mt19937& random) { return std::lognormal_distribution(0.0, 0.3)(random); }
double skewed(std::mt19937& random) { return 1 + std::exponential_distribution(3.0)(random); }
double with_stalls(std::mt19937& random) { return steady(random) * (random() % 10 == 0 ? 3 : 1); }

Runs simulate(std::mt19937& random, const Noise& noise, std::size_t count, double scale = 1) {
  Runs runs(count);
  for (double& run : runs) run = scale * noise(random);
  return runs;
}

bool claims_a_difference(const Comparison& comparison) {
  return comparison.verdict == Verdict::faster || comparison.verdict == Verdict::slower;
}

/// The part of many seeded experiments in which `happens` is true.
double rate_of(const std::function<bool(std::mt19937&)>& happens) {
  constexpr int kExperiments = 2000;
  std::mt19937 random(1);
  int count = 0;
  for (int experiment = 0; experiment < kExperiments; ++experiment) count += happens(random) ? 1 : 0;
  return static_cast<double>(count) / kExperiments;
}

TEST(Statistics, CriticalValuesMatchThePublishedTables) {
  EXPECT_NEAR(critical_t(0.05, 1), 12.706, 0.002);
  EXPECT_NEAR(critical_t(0.05, 4), 2.776, 0.001);
  EXPECT_NEAR(critical_t(0.01, 2), 9.925, 0.001);
  EXPECT_NEAR(critical_t(0.001, 8), 5.041, 0.001);
  EXPECT_NEAR(critical_t(0.05, 100'000), 1.960, 0.001);
}

TEST(Statistics, MedianIsTheMiddleOrTheMeanOfTheTwoMiddles) {
  EXPECT_EQ(median(Runs{9, 1, 2}), 2);
  EXPECT_EQ(median(Runs{9, 1, 2, 4}), 3);
}

TEST(Statistics, IdenticalVariantsAreSeldomCalledFasterOrSlower) {
  for (const auto noise : {steady, noisy, skewed, with_stalls}) {
    for (const std::size_t runs : {2U, 3U, 5U, 20U}) {
      const double false_alarms = rate_of([&](std::mt19937& random) {
        const Runs baseline = simulate(random, noise, runs);
        return claims_a_difference(compare(baseline, simulate(random, noise, runs)));
      });
      EXPECT_LT(false_alarms, 0.02) << runs << " runs";
    }
  }
}

TEST(Statistics, MoreVariantsBringNoMoreFalseAlarms) {
  constexpr std::size_t kVariants = 10;
  const double false_alarms = rate_of([](std::mt19937& random) {
    const Runs baseline = simulate(random, noisy, 5);
    bool any = false;
    for (std::size_t variant = 0; variant < kVariants; ++variant) {
      any = claims_a_difference(compare(baseline, simulate(random, noisy, 5), kVariants)) || any;
    }
    return any;
  });
  EXPECT_LT(false_alarms, 0.015);
}

TEST(Statistics, TheIntervalHoldsTheTrueRatioNineteenTimesInTwenty) {
  const double coverage = rate_of([](std::mt19937& random) {
    const Runs baseline = simulate(random, noisy, 5, 3);
    const Speedup speedup = compare(baseline, simulate(random, steady, 5)).speedup;
    return speedup.low <= 3 && speedup.high >= 3;
  });
  EXPECT_NEAR(coverage, 0.95, 0.015);
}

TEST(Statistics, ALargeGainIsFoundInThreeNoisyRuns) {
  const double found = rate_of([](std::mt19937& random) {
    const Runs baseline = simulate(random, noisy, 3, 10);
    return compare(baseline, simulate(random, steady, 3)).verdict == Verdict::faster;
  });
  EXPECT_GT(found, 0.95);
}

TEST(Statistics, EachVerdictMeansWhatTheManualSays) {
  const Runs baseline{1.00, 1.01, 0.99, 1.00};
  EXPECT_EQ(compare(baseline, Runs{0.50, 0.51, 0.49}).verdict, Verdict::faster);
  EXPECT_EQ(compare(baseline, Runs{2.00, 2.01, 1.99}).verdict, Verdict::slower);
  EXPECT_EQ(compare(baseline, Runs{1.02, 1.01, 1.02}).verdict, Verdict::same);
  EXPECT_EQ(compare(baseline, Runs{0.5, 1.0, 2.0}).verdict, Verdict::unclear);
  EXPECT_EQ(compare(baseline, Runs{}).verdict, Verdict::failed);
}

TEST(Statistics, ASingleRunGivesARatioButNoVerdict) {
  const Comparison comparison = compare(Runs{10}, Runs{1});
  EXPECT_EQ(comparison.verdict, Verdict::unclear);
  EXPECT_EQ(format_speedup(comparison.speedup), "10.0x");
}

}  // namespace
}  // namespace nagle
