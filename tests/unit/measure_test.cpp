#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>

#include "measure/present.hpp"
#include "support/failure.hpp"

namespace nagle::measure {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Plan plan_with(const std::vector<std::string>& scans = {}) {
  return {.policies = {"off", "bulk"}, .scans = parse_scans(scans), .command = {"send", "{a}{b}"}};
}

/// Three runs of each variant, close to the given seconds, of a megabyte each.
std::vector<Trial> trials_taking(const Plan& plan, const std::vector<double>& seconds) {
  std::vector<Trial> trials;
  for (const Variant& variant : variants_of(plan)) {
    Trial trial{variant};
    for (const double jitter : {0.995, 1.0, 1.005}) {
      trial.runs.push_back({seconds.at(trials.size()) * jitter, {.cpu_seconds = 0.5, .connections = 1, .bytes = 1e6}});
    }
    trials.push_back(trial);
  }
  return trials;
}

Report report_of(std::uint16_t from, std::uint16_t to, const tcp_info& info) {
  Report report;
  report.local.port = from;
  report.peer.port = to;
  report.final = true;
  std::memcpy(report.raw_info.data(), &info, sizeof info);
  return report;
}

TEST(Scans, MultiplyAndEachPolicyHasTheBaselineAtItsOwnValues) {
  const std::vector<Variant> variants = variants_of(plan_with({"a=1,2", "b=x,y,z"}));
  ASSERT_EQ(variants.size(), 12U);
  EXPECT_EQ(variants[3].label(), "bulk a=1 b=y");
  for (const Variant& variant : variants) {
    EXPECT_EQ(variants[variant.baseline].policy, "off");
    EXPECT_EQ(variants[variant.baseline].point, variant.point);
  }
}

TEST(Scans, AValueMayHoldAnEscapedCommaOrNothing) {
  const Scan scan = parse_scans({R"(a=x\,y,,k=v)"}).front();
  EXPECT_THAT(scan.values, ElementsAre("x,y", "", "k=v"));
  EXPECT_EQ(print_scan(scan), R"(a=x\,y,,k=v)");
}

TEST(Scans, AValueIsNotSearchedForPlaceholders) {
  EXPECT_EQ(fill("{a}-{b}-{c}-{", {{"a", "{b}"}, {"b", "{a}"}}), "{b}-{a}-{c}-{");
}

TEST(Scans, AValueReachesAScriptAsTextInAnyQuotes) {
  const std::string value = R"(two  words; $(echo ran) `echo ran` 'a' "b" \ *)";
  const Command script =
      fill_script(R"(printf '%s\n' {v} "<{v}>" '<{v}>' \"{v} $(({n} * 2)))", {{"v", value}, {"n", "4"}});
  EXPECT_EQ(capture(script).output, fmt::format("{0}\n<{0}>\n<{0}>\n\"{0}\n8\n", value));
}

TEST(Scans, MistakesAreRefused) {
  for (const char* flag : {"a", "=1", "a=", "a b=1", "{a}=1"}) EXPECT_THROW(parse_scans({flag}), WrongCall) << flag;
  EXPECT_THROW(parse_scans({"a=1", "a=2"}), WrongCall);
  EXPECT_THROW(variants_of(plan_with({"unused=1"})), WrongCall);
  const std::string many(99, ',');
  EXPECT_THROW(variants_of(plan_with({"a=" + many, "b=" + many})), WrongCall);
}

TEST(Interleaving, EachRoundHasEveryVariantOnceInItsOwnOrder) {
  const std::vector<std::size_t> order = interleave(3, 100, 7);
  ASSERT_EQ(order.size(), 300U);
  std::set<std::vector<std::size_t>> rounds;
  for (auto round = order.begin(); round != order.end(); round += 3) rounds.emplace(round, round + 3);
  EXPECT_THAT(rounds, testing::AllOf(testing::SizeIs(6), testing::Each(testing::UnorderedElementsAre(0, 1, 2))));
}

TEST(Runs, PayloadLeavesOutRetransmissionsAndCountsOnceWhereBothEndsAreSeen) {
  tcp_info sender{};
  sender.tcpi_bytes_sent = 1100;
  sender.tcpi_bytes_retrans = 100;
  sender.tcpi_segs_in = 7;
  sender.tcpi_data_segs_in = 2;
  tcp_info receiver{};
  receiver.tcpi_bytes_received = 1000;
  const Observation seen{.reports = {report_of(1, 2, sender), report_of(2, 1, receiver), report_of(3, 4, receiver)}};
  const Usage usage = run_of(std::chrono::seconds(1), seen, {}).command;
  EXPECT_EQ(usage.bytes_sent, 1000);
  EXPECT_EQ(usage.bytes_received, 2000);
  EXPECT_EQ(usage.bytes, 2000);
  EXPECT_EQ(usage.acks_received, 5);
}

TEST(Results, TheTableGivesSpeedUpVerdictAndCpuPerGb) {
  const Plan plan = plan_with();
  const Results results = summarise(plan, trials_taking(plan, {4, 1}));
  EXPECT_THAT(table_of(results).rows.back(), ElementsAre("bulk", "1.00 s", "4.00x (3.95 to 4.05)", "faster",
                                                         "8.00 Mbit/s", "0", "0", "0", "500 ms", "500 s", "-"));
  EXPECT_THAT(results.warnings, IsEmpty());
}

TEST(Results, TheBestOfAllIsNamedAndATieIsAdmitted) {
  const Plan plan = plan_with({"a=1,2"});
  EXPECT_THAT(as_text(summarise(plan, trials_taking(plan, {4, 2, 1, 3}))),
              HasSubstr("Best of all: off a=2, in 1.00 s, clearly ahead of bulk a=1."));
  EXPECT_THAT(as_text(summarise(plan, trials_taking(plan, {4, 2, 1, 1.001}))), HasSubstr("but not clearly ahead"));
}

TEST(Results, BaselinesThatRunTheSameCommandAreRankedAsOne) {
  const Plan plan{.policies = {"off", "mss={a}"}, .scans = parse_scans({"a=500,900,1300"}), .command = {"send"}};
  EXPECT_THAT(as_text(summarise(plan, trials_taking(plan, {1, 4, 1.2, 3, 1.1, 2}))),
              HasSubstr("in 1.10 s, clearly ahead of mss=1300"));
  EXPECT_THAT(as_text(summarise(plan, trials_taking(plan, {0.7, 4, 1.2, 3, 1.1, 2}))),
              Not(HasSubstr("Highest throughput")));
}

TEST(Results, ACureIsOfferedUnlessAPolicyHasShownOne) {
  const auto text_with = [](double seconds) {
    const Plan plan = plan_with();
    std::vector<Trial> trials = trials_taking(plan, {4, seconds});
    for (auto& run : trials.front().runs) run.limit = {.cause = Cause::stall};
    return as_text(summarise(plan, trials));
  };
  EXPECT_THAT(text_with(4), HasSubstr("nagle -p nagle=off CMD"));
  EXPECT_THAT(text_with(1), Not(HasSubstr("nagle=off")));
}

TEST(Results, MarkingIsBlamedOnlyIfRemovingItAloneHelped) {
  const auto baseline_limit = [](double seconds, double segments, const std::string& congestion) {
    const Plan plan = plan_with();
    std::vector<Trial> trials = trials_taking(plan, {4, seconds});
    for (auto& run : trials[0].runs) {
      run.command.segments_sent = 1000;
      run.sender = {.congestion = CongestionName::of("cubic"), .tos = 0x08};
      run.limit.cause = Cause::link;
    }
    for (auto& run : trials[1].runs) {
      run.command.segments_sent = segments;
      run.sender.congestion = CongestionName::of(congestion);
    }
    return summarise(plan, trials).variants[0].typical.limit.cause;
  };
  EXPECT_EQ(baseline_limit(1, 1000, "cubic"), Cause::marking);
  EXPECT_EQ(baseline_limit(4, 1000, "cubic"), Cause::link);
  EXPECT_EQ(baseline_limit(1, 100, "cubic"), Cause::link);
  EXPECT_EQ(baseline_limit(1, 1000, "bbr"), Cause::link);
}

TEST(Results, AVariantThatFailedLateKeepsNoneOfItsTimes) {
  const Plan plan = plan_with();
  std::vector<Trial> trials = trials_taking(plan, {4, 1});
  trials[1].failure = "it broke";
  const auto json = nlohmann::json::parse(as_json(summarise(plan, trials)));
  EXPECT_EQ(json["variants"][1]["verdict"], "failed");
  EXPECT_TRUE(json["variants"][1]["seconds"]["runs"].empty());
  EXPECT_TRUE(json["variants"][1]["speedup"]["ratio"].is_null());
  EXPECT_EQ(json["best"]["policy"], "off");
}

TEST(Results, NothingIsFasterThanABaselineThatFailed) {
  const Plan plan = plan_with();
  std::vector<Trial> trials = trials_taking(plan, {4, 1});
  trials[0].failure = "it broke";
  const Results results = summarise(plan, trials);
  EXPECT_EQ(results.variants[1].comparison.verdict, Verdict::unclear);
  EXPECT_FALSE(results.compared(results.variants[1]));
}

TEST(Results, AWarmUpThatDidAllTheWorkIsWarnedOf) {
  const Plan plan = plan_with();
  std::vector<Trial> trials = trials_taking(plan, {1, 1});
  trials[0].warmups.push_back({1, {.bytes = 1e9}});
  EXPECT_THAT(summarise(plan, trials).warnings, ElementsAre(HasSubstr("--prepare")));
}

TEST(Results, BytesMayDifferAlongAScan) {
  const Plan plan = plan_with({"a=1,2"});
  std::vector<Trial> trials = trials_taking(plan, {1, 1, 2, 2});
  for (Trial& trial : std::span(trials).last(2)) {
    for (auto& run : trial.runs) run.command.bytes = 1e9;
  }
  const Results results = summarise(plan, trials);
  EXPECT_THAT(results.warnings, IsEmpty());
  EXPECT_THAT(as_text(results), HasSubstr("Highest throughput: off a=2"));
}

TEST(Results, AUsersTextStaysTextInEveryForm) {
  const std::string text = "<b>&'\"\033[2J\xff";
  Plan plan = plan_with({"a=007," + text});
  plan.command.push_back(text);
  plan.prepare = plan.serve = plan.input = text;
  std::vector<Trial> trials = trials_taking(plan, {4, 3, 2, 1});
  trials[0].failure = text;
  const Results results = summarise(plan, trials);
  EXPECT_THAT(as_html(results), testing::AllOf(HasSubstr("&lt;b&gt;&amp;"), Not(HasSubstr("<b>"))));
  EXPECT_THAT(as_text(results), Not(HasSubstr("\033")));
  EXPECT_EQ(nlohmann::json::parse(as_json(results))["variants"][0]["scan"]["a"], "007");
}

TEST(Results, ThePageHasADotForEveryRunAndFetchesNothing) {
  const Plan plan = plan_with({"a=1,2"});
  const std::string page = as_html(summarise(plan, trials_taking(plan, {4, 3, 2, 1})));
  std::size_t dots = 0;
  for (std::size_t at = 0; (at = page.find("<title>run ", at)) != std::string::npos; ++at) ++dots;
  EXPECT_EQ(dots, 12U);
  EXPECT_THAT(page, HasSubstr("Throughput by a"));
  EXPECT_THAT(page, Not(testing::ContainsRegex("<script|<link|src=|href=|url\\(|nan|inf")));
}

}  // namespace
}  // namespace nagle::measure
