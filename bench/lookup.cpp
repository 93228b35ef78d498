// What a big config costs: one connection's look-up (target: under 50 us at 1,000 sections), and parsing (linear).
// `bench/run lookup` runs it.
#include <benchmark/benchmark.h>

#include <string>

#include "policy/policy.hpp"

namespace nagle {
namespace {

/// `conditions` once for each section, with the section's number in place of '#'.
std::string config_of(std::string_view conditions, std::int64_t sections) {
  std::string text;
  for (std::int64_t number = 1; number <= sections; ++number) {
    text += "[match ";
    for (const char letter : conditions) text += letter == '#' ? std::to_string(number) : std::string(1, letter);
    text += "]\nprofile = lossy\nmax_rate = 20Mbit\n";
  }
  return text;
}

void look_up(benchmark::State& state, std::string_view conditions) {
  const Subject subject{"ssh", "ssh", "backup.site1000.example.org", Address::parse("2001:db8:1000::1"), 1000};
  Policy policy;
  if (const auto error = policy.add_config(config_of(conditions, 1000), "config")) {
    return state.SkipWithError(error->c_str());
  }
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(policy.resolve(subject));
}

void parse(benchmark::State& state) {
  const std::string text = config_of("program=ssh host=*.site#.example.org port=#", state.range(0));
  for ([[maybe_unused]] auto round : state) {
    Policy policy;
    if (const auto error = policy.add_config(text, "config")) return state.SkipWithError(error->c_str());
  }
  state.SetComplexityN(state.range(0));
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(text.size()));
}

BENCHMARK_CAPTURE(look_up, program, "program=job#")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, host, "host=backup.site#.example.org")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, host_suffix, "host=*.site#.example.org")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, host_prefix, "host=backup.site#.*")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, host_middle, "host=*.site#.*")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, address, "address=2001:db8:#::/48")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, port, "port=#")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, direction_and_all_match, "direction=out")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(look_up, all_five,
                  "program=ssh host=*.site#.example.org address=2001:db8::/32 port=1000 direction=out")
    ->Unit(benchmark::kMicrosecond);
BENCHMARK(parse)->Arg(100)->Arg(1000)->Arg(3000)->Arg(10'000)->Unit(benchmark::kMicrosecond)->Complexity();

}  // namespace
}  // namespace nagle

BENCHMARK_MAIN();
