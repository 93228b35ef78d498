// The library's speed and memory, each beside its target, as a Markdown table. Run it through library.sh.
// usage: library_bench [GROUP]...
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <sstream>

#include "launch/preload.hpp"
#include "stats/statistics.hpp"
#include "support/failure.hpp"
#include "support/process.hpp"

namespace nagle {
namespace {

/// A workload, and what it runs under: a policy, "empty" for a library that does nothing, or "" for none.
struct Variant {
  std::string workload;
  std::string policy{};
};

constexpr const char* kBuffer = "coalesce=buffer";
constexpr const char* kCork = "coalesce=cork";

bool all_met = true;

void row(const std::string& work, const std::string& beside, const std::string& result, const std::string& target,
         bool met) {
  fmt::print("| {} | {} | {} | {} | {} |\n", work, beside, result, target, met ? "met" : "**missed**");
  fflush(stdout);
  all_met &= met;
}

Captured run(const Variant& variant, std::vector<std::string> wrapper = {}) {
  Command command{std::move(wrapper), {{"NAGLE_CONFIG", "/dev/null"}, {"NAGLE_POLICY", variant.policy}}};
  command.environment.merge(environment_without_library());
  const char* library = variant.policy == "empty" ? "/tests/libempty.so" : "/lib/libnagle.so";
  command.environment["LD_PRELOAD"] = variant.policy.empty() ? "" : NAGLE_BUILD_DIR + std::string(library);
  command.arguments.emplace_back(NAGLE_BUILD_DIR "/tests/subject");
  std::istringstream words(variant.workload);
  for (std::string word; words >> word;) command.arguments.push_back(word);
  Captured captured = capture(command);
  if (!captured.exit.succeeded()) throw Failure(fmt::format("{}: {}", variant.workload, captured.errors));
  return captured;
}

double cost_of(const Variant& variant) { return std::stod(run(variant).output); }

struct Ratio {
  double value;
  double low;
  double high;

  [[nodiscard]] std::string percent() const {
    return fmt::format("{:.0f}% ({:.0f} to {:.0f})", value * 100, low * 100, high * 100);
  }
  [[nodiscard]] std::string times() const { return format_speedup({value, low, high}); }
  [[nodiscard]] Ratio inverse() const { return {1 / value, 1 / high, 1 / low}; }
};

/// The speed of each variant after the first, as a multiple of the first's. Every round runs them all in a new order;
/// the result is the median of the rounds' ratios, with the order statistics that bound it at 95%.
std::vector<Ratio> speeds(const std::vector<Variant>& variants, std::size_t rounds = 21) {
  static std::mt19937 random(std::random_device{}());
  std::vector<std::size_t> order(variants.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::vector<double>> ratios(variants.size() - 1);
  for (std::size_t round = 0; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    std::vector<double> costs(variants.size());
    for (const std::size_t index : order) costs[index] = cost_of(variants[index]);
    for (std::size_t index = 1; index < costs.size(); ++index) ratios[index - 1].push_back(costs[0] / costs[index]);
  }
  const auto count = static_cast<double>(rounds);
  const auto outside = static_cast<std::size_t>(std::max(count / 2 - 0.98 * std::sqrt(count) - 0.5, 0.0));
  std::vector<Ratio> result;
  for (std::vector<double>& samples : ratios) {
    std::ranges::sort(samples);
    result.push_back({median(samples), samples[outside], samples[rounds - 1 - outside]});
  }
  return result;
}

void batching() {
  const std::string writes = "stream write 64 nodelay";
  const auto by_hand = speeds({{writes, kBuffer}, {"stream batch 64 nodelay"}, {"stream segment 64 nodelay"}}, 41);
  const Ratio hand = by_hand[0].inverse();
  const Ratio fitted = by_hand[1].inverse();
  row("64 B writes, `buffer`", "batching into 64 KiB by hand", hand.percent(), "≥ 90%", hand.value >= 0.9);
  fmt::print("| the same | batching into one packet by hand | {} | | reported |\n", fitted.percent());
  const auto harder =
      speeds({{writes, kBuffer}, {"stream write 64 threads", kBuffer}, {"stream write 64 forked", kBuffer}}, 41);
  row("the same with a thread from the start", "one thread", harder[0].percent(), "≥ 97%", harder[0].value >= 0.97);
  row("the same in a child, whose parent has closed the socket", "no fork", harder[1].percent(), "≥ 90%",
      harder[1].value >= 0.9);
  const auto corked = speeds({{"stream write 64 cork"}, {writes, kBuffer}, {writes, kCork}}, 41);
  row("64 B writes, `buffer`", "the program's own `TCP_CORK`", corked[0].times(), "≥ 12x", corked[0].value >= 12);
  row("64 B writes, `cork`", "the program's own `TCP_CORK`", corked[1].percent(), "≥ 97%", corked[1].value >= 0.97);
}

/// One row for several workloads, which shows the least speed-up of each policy among them.
void never_slower(const std::string& work, const std::vector<std::string>& workloads, std::size_t rounds) {
  std::vector<Ratio> buffer;
  std::vector<Ratio> cork;
  for (const std::string& workload : workloads) {
    const auto both = speeds({{workload}, {workload, kBuffer}, {workload, kCork}}, rounds);
    buffer.push_back(both[0]);
    cork.push_back(both[1]);
  }
  const Ratio least_buffer = std::ranges::min(buffer, {}, &Ratio::value);
  const Ratio least_cork = std::ranges::min(cork, {}, &Ratio::value);
  row(work, "no library", fmt::format("`buffer` {}, `cork` {}", least_buffer.times(), least_cork.times()), "≥ 0.97x",
      std::min(least_buffer.value, least_cork.value) >= 0.97);
}

void sizes() {
  const auto stream = [](int size, const char* socket) { return fmt::format("stream write {} {}", size, socket); };
  for (const int size : {16, 256, 4096, 16000}) {
    const std::size_t rounds = size < 4096 ? 7 : 31;
    never_slower(fmt::format("{} B writes, Nagle off", size), {stream(size, "nodelay")}, rounds);
    never_slower(fmt::format("{} B writes, Nagle on", size), {stream(size, "nagle")}, rounds);
  }
  never_slower("64 KiB and 1 MiB writes, Nagle off and on: the least",
               {stream(65536, "nodelay"), stream(65536, "nagle"), stream(1 << 20, "nodelay"), stream(1 << 20, "nagle")},
               31);
}

void calls() {
  for (const int size : {64, 65536}) {
    std::vector<std::string> workloads;
    for (const char* call : {"writev", "send", "sendmsg", "poll"}) {
      workloads.push_back(fmt::format("stream {} {} nodelay", call, size));
    }
    never_slower(fmt::format("{} B by `writev`, `send`, `sendmsg` or after `poll`: the least", size), workloads,
                 size < 4096 ? 7 : 31);
  }
}

void round_trip() {
  const auto both = speeds({{"ping 64"}, {"ping 64", kBuffer}, {"ping 64", kCork}}, 31);
  row("one write, one read: round trip", "no library",
      fmt::format("`buffer` {}, `cork` {}", both[0].inverse().times(), both[1].inverse().times()), "≤ 1.10x",
      std::min(both[0].value, both[1].value) >= 1 / 1.1);
}

/// What one more call adds to the count that `tool` prints.
double per_call(const std::string& workload, const std::string& policy, const std::string& tool) {
  const auto total = [&](int calls) {
    return std::stod(
        run({fmt::format("calls {} {}", workload, calls), policy}, {"bash", "-o", "pipefail", "-c", tool, "bash"})
            .output);
  };
  return (total(11'000) - total(1'000)) / 10'000;
}

void left_alone() {
  const std::string instructions = "valgrind --tool=callgrind --callgrind-out-file='" NAGLE_BUILD_DIR
                                   "/tests/callgrind.out'"
                                   R"( "$@" 2>&1 | awk 'NR == 1 {own = $1} $1 == own && /Collected/ {print $NF}')";
  const std::string system_calls = R"(strace "$@" 2>&1 | wc -l)";
  double more = 0;
  double more_calls = 0;
  for (const std::string workload :
       {"write file", "read pipe", "read tcp", "sendmsg tcp", "poll tcp", "ppoll tcp", "select tcp"}) {
    const auto added = [&](const std::string& tool) {
      return per_call(workload, "bulk", tool) - per_call(workload, "", tool);
    };
    more = std::max(more, added(instructions));
    more_calls = std::max(more_calls, added(system_calls));
  }
  row("seven calls on files, pipes and sockets under `bulk`: the most", "no library",
      fmt::format("{:+.0f} instructions, {:+.0f} system calls", more, more_calls), "≤ 25, 0",
      more <= 25.4 && more_calls < 0.01);
}

void start() {
  const Ratio ratio = speeds({{"start /bin/true", "empty"}, {"start /bin/true", "bulk"}}, 61).front().inverse();
  row("starting `/bin/true`", "an empty preloaded library", ratio.times(), "≤ 1.05x", ratio.value <= 1.05);
}

void scale() {
  const Ratio many = speeds({{"own 1000", kBuffer}, {"own 10000", kBuffer}}, 11).front().inverse();
  row("10,000 connections, `buffer`: CPU per write, outside the kernel", "1,000 connections", many.times(), "≤ 1.1x",
      many.value <= 1.1);
  const Ratio two = speeds({{"spread 2 1", kBuffer}, {"spread 2 2", kBuffer}}, 11).front().inverse();
  row("two threads, `buffer`: CPU per write", "one thread", two.times(), "flat (≤ 1.25x)", two.value <= 1.25);
  const double bytes = cost_of({"memory 10000", kBuffer}) - cost_of({"memory 10000"});
  row("memory per idle connection", "no library", fmt::format("{:.0f} B", bytes), "≤ 256 B", bytes <= 256);
}

void deadline() {
  for (const std::string activity : {"sleep", "compute"}) {
    const double late = cost_of({"deadline " + activity, kBuffer}) / 1e6 - 1;
    row(fmt::format("1 ms deadline, the program {}s", activity), "the deadline",
        fmt::format("{:.2f} ms late (99th percentile)", late), "0 to 1 ms", late >= 0 && late <= 1);
  }
  const double wakes = cost_of({"idle", kBuffer});
  row("wake-ups in an idle second", "", fmt::format("{:.0f}", wakes), "0", wakes == 0);
}

int run_groups(const std::vector<std::string>& chosen) {
  const std::vector<std::pair<std::string, void (*)()>> groups{
      {"batching", batching},     {"sizes", sizes}, {"calls", calls}, {"round-trip", round_trip},
      {"left-alone", left_alone}, {"start", start}, {"scale", scale}, {"deadline", deadline}};
  for (const std::string& name : chosen) {
    if (std::ranges::count(groups, name, &decltype(groups)::value_type::first) == 0)
      throw Failure("no such group: " + name);
  }
  fmt::print("| work | beside | result | target | |\n| --- | --- | --- | --- | --- |\n");
  for (const auto& [name, measure] : groups) {
    if (chosen.empty() || std::ranges::count(chosen, name) != 0) measure();
  }
  return all_met ? 0 : 1;
}

}  // namespace
}  // namespace nagle

int main(int count, char** words) {
  try {
    return nagle::run_groups({words + 1, words + count});
  } catch (const std::exception& failure) {
    fprintf(stderr, "library_bench: %s\n", failure.what());
    return 2;
  }
}
