// The search and its advice, on simulated links with noise.
#include <gmock/gmock.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <random>

#include "support/failure.hpp"
#include "tune/output.hpp"

namespace nagle::tune {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

bool has(const Variant& variant, const std::string& key) { return std::ranges::count(variant.keys, key) > 0; }

struct Model {
  Cause limit = Cause::link;
  std::function<double(const Variant&)> gain = [](const Variant&) { return 1; };
  double noise = 0.03;  ///< the deviation of a rate's logarithm
  int budget = 30;      ///< in runs
  std::function<void(tune::Run&)> amend = [](tune::Run&) {};
  Target target{.host = "box",
                .allowed_ciphers = {"chacha", "aes128-ctr", "aes128-gcm", "aes256-gcm", "unoffered"},
                .cipher = "chacha",
                .ciphers = {"chacha", "aes128-ctr", "aes128-gcm", "aes256-gcm"},
                .first_server = "OpenSSH_9.2p1"};
  Capabilities capabilities{.nc = true};
};

class Simulation : public Runner {
 public:
  Simulation(const Model& model, unsigned seed) : model_(model), left_(model.budget), random_(seed) {}

  std::optional<Run> run(const Variant& variant, bool /*confirming*/) override {
    if (left_ == 0) return std::nullopt;
    --left_;
    Run run{.variant = variant, .connection = SshConnection{"ssh", "box.example.org", "192.0.2.1", 22}};
    run.evidence = {.cpu_share = model_.limit == Cause::cpu ? 0.95 : 0.1};
    run.evidence.sample = {.congestion = CongestionName::of("cubic"), .tos = 0x08};
    run.evidence.sample.info.tcpi_options = TCPI_OPT_SACK;
    run.diagnosis = {.cause = model_.limit,
                     .rate = 1e6 * model_.gain(variant) * std::exp(model_.noise * std::normal_distribution()(random_)),
                     .base_rtt = 20ms,
                     .rtt = 40ms,
                     .loss = model_.limit == Cause::loss ? 0.01 : 0,
                     .receiving = variant.flow == Flow::download,
                     .ssh = true};
    model_.amend(run);
    return run;
  }
  [[nodiscard]] double runs_left() const override { return left_; }

 private:
  const Model& model_;
  int left_;
  std::mt19937 random_;
};

Result tuned(const Model& model, unsigned seed = 1) {
  Simulation simulation(model, seed);
  Result result;
  result.target = model.target;
  result.findings = search(model.target, model.capabilities, simulation);
  result.advice = advise(model.target, model.capabilities, result.findings);
  return result;
}

int right_of_200(const Model& model, const std::string& label) {
  int right = 0;
  for (unsigned seed = 0; seed < 200; ++seed) right += tuned(model, seed).findings.recommendation().label() == label;
  return right;
}

std::function<double(const Variant&)> upload_gains(const std::string& key, double gain) {
  return [=](const Variant& variant) { return variant.flow == Flow::upload && has(variant, key) ? gain : 1; };
}

double by_cipher(const Variant& variant) {
  const std::map<std::string, double> gains{{"", 1}, {"aes128-ctr", 1.3}, {"aes128-gcm", 1.7}, {"aes256-gcm", 1.6}};
  return gains.at(variant.cipher);
}

TEST(TuneSearch, FindsTheOneKeyThatMattersDespiteNoise) {
  EXPECT_GE(right_of_200({.gain = upload_gains(kNoMarking, 7), .noise = 0.1}, kNoMarking), 196);
  EXPECT_GE(right_of_200({.limit = Cause::loss, .gain = upload_gains(kBbr, 20), .noise = 0.25}, kBbr), 192);
}

TEST(TuneSearch, ConfirmsACureInFewRunsThoughPlainRunsScatterWidely) {
  std::mt19937 random(1);
  const auto gain = [&random](const Variant& variant) {
    return has(variant, kBbr) ? 20 : std::lognormal_distribution(0.0, 0.6)(random);
  };
  EXPECT_GE(right_of_200({.limit = Cause::loss, .gain = gain, .noise = 0.1, .budget = 14}, kBbr), 196);
}

TEST(TuneSearch, OneOutlierDoesNotHideACure) {
  int runs = 0;
  const auto gain = [&runs](const Variant& variant) { return has(variant, kBbr) && ++runs != 4 ? 20 : 1; };
  EXPECT_EQ(tuned({.limit = Cause::loss, .gain = gain, .budget = 13}).findings.recommendation().policy(), kBbr);
}

TEST(TuneSearch, DoesNotMistakeNoiseForACure) {
  for (const double noise : {0.02, 0.1, 0.3}) EXPECT_GE(right_of_200({.noise = noise}, "off"), 196) << noise;
}

TEST(TuneSearch, KeepsTwoKeysThatOnlyHelpTogether) {
  const Model model{
      .gain = [](const Variant& variant) { return has(variant, kBbr) && has(variant, kNoMarking) ? 5 : 1; }};
  EXPECT_GE(right_of_200(model, "congestion=bbr,tos=none"), 196);
}

TEST(TuneSearch, FindsAKeyWhoseGainAnotherKeySpoils) {
  const Model model{
      .gain = [](const Variant& variant) { return has(variant, kNoMarking) && !has(variant, kBbr) ? 2 : 1; }};
  EXPECT_EQ(tuned(model).findings.recommendation().policy(), kNoMarking);
}

TEST(TuneSearch, DropsAWinnerThatFreshRunsDoNotBearOut) {
  int runs = 0;
  const Model model{.gain = [&runs](const Variant& variant) { return ++runs <= 5 && has(variant, kBbr) ? 3 : 1; }};
  EXPECT_EQ(tuned(model).findings.recommendation().policy(), "off");
}

TEST(TuneSearch, StopsEarlyWhenTheAnswerIsClear) {
  EXPECT_LE(tuned({}).findings.runs.size(), 7);
  EXPECT_LE(tuned({.limit = Cause::ssh_window}).findings.runs.size(), 4);
}

TEST(TuneSearch, FindsTheFastestCipherOnlyWhenTheCpuIsTheLimit) {
  EXPECT_GE(right_of_200({.limit = Cause::cpu, .gain = by_cipher, .noise = 0.08, .budget = 45}, "-c aes128-gcm"), 192);
  EXPECT_FALSE(tuned({.gain = by_cipher}).findings.ciphers_compared);
}

TEST(TuneSearch, OneLuckyPlainRunDoesNotHideAFasterCipher) {
  int runs = 0;
  const auto gain = [&runs](const Variant& variant) { return ++runs == 1 ? 1.65 : by_cipher(variant); };
  EXPECT_EQ(tuned({.limit = Cause::cpu, .gain = gain, .noise = 0.01, .budget = 35}).findings.cipher, "aes128-gcm");
}

TEST(TuneSearch, RecommendsNothingUnconfirmedWhateverTheBudget) {
  for (int budget = 1; budget < 20; ++budget) {
    const Result result = tuned({.gain = upload_gains(kNoMarking, 7), .budget = budget});
    const Variant chosen = result.findings.recommendation();
    if (chosen.keys.empty()) {
      EXPECT_THAT(result.advice.notes, Contains(HasSubstr("--budget"))) << budget;
    } else {
      EXPECT_EQ(chosen.policy(), kNoMarking) << budget;
      EXPECT_GE(rates_of(result.findings.runs, chosen, true).size(), 2) << budget;
    }
  }
  EXPECT_THROW(tuned({.budget = 0}), Failure);
}

TEST(TuneSearch, ClaimsNoFullLinkBesideAFasterRunThatItCouldNotConfirm) {
  const Result result = tuned({.gain = upload_gains(kNoMarking, 7), .budget = 3});
  ASSERT_TRUE(result.findings.unconfirmed);
  EXPECT_THAT(as_text(result), AllOf(HasSubstr("No recommendation"), HasSubstr("Downloads were not measured"),
                                     Not(HasSubstr("ecommended")), Not(HasSubstr("link is full"))));
}

TEST(TuneSearch, ShowsNoIntervalThatContradictsItsRecommendation) {
  int runs = 0;
  const auto gain = [&runs](const Variant& variant) { return has(variant, kBbr) ? 20 : ++runs % 2 == 0 ? 0.1 : 5; };
  const Result result = tuned({.limit = Cause::loss, .gain = gain, .budget = 11});
  ASSERT_EQ(result.findings.recommendation().policy(), kBbr);
  ASSERT_LT(result.advice.speedup.low, 1);
  EXPECT_THAT(result.advice.verdict, AllOf(HasSubstr("over twofold"), Not(HasSubstr(" to "))));
}

TEST(TuneSearch, NeverTimesAFailedRun) {
  const Result result = tuned({.gain = upload_gains(kBbr, 9), .amend = [](tune::Run& run) {
                                 if (has(run.variant, kBbr)) run.failure = "the login failed";
                               }});
  EXPECT_EQ(result.findings.recommendation().policy(), "off");
  EXPECT_THAT(as_text(result), AllOf(HasSubstr("the login failed"), Not(HasSubstr("Nothing at this end helps"))));
}

TEST(TuneSearch, TriesNoPolicyWhereTheLibraryDoesNotReach) {
  const Result result = tuned({.amend = [](tune::Run& run) { run.connection.reset(); }});
  for (const tune::Run& run : result.findings.runs) EXPECT_THAT(run.variant.keys, IsEmpty());
  EXPECT_THAT(result.advice.notes, Contains(HasSubstr("No policy was tried")));
}

TEST(TuneAdvice, MarkingComesWithItsCostItsCommandsAndTheFarEndsPart) {
  const Advice advice = tuned({.gain = upload_gains(kNoMarking, 7)}).advice;
  EXPECT_THAT(advice.causes, ElementsAre(Cause::marking));
  EXPECT_THAT(advice.costs, ElementsAre(HasSubstr("compete")));
  EXPECT_THAT(advice.commands, ElementsAre("nagle -p tos=none ssh box", "nagle -p tos=none rsync -a DIR box:DIR",
                                           "nagle -p tos=none borg create box:REPO::NAME DIR"));
  EXPECT_EQ(advice.ssh_config, "Host box\n    IPQoS none\n");
  EXPECT_TRUE(advice.ssh_config_suffices);
  EXPECT_TRUE(advice.far_end);
  EXPECT_THAT(advice.explanation, Contains(HasSubstr("sshd_config")));
}

TEST(TuneAdvice, ACipherNeedsNoLibraryAndKeepsTheUsersSsh) {
  Model model{.limit = Cause::cpu, .gain = by_cipher};
  model.target.ssh = "ssh -i key";
  model.target.host = "ssh://me@box:2222";
  const Advice advice = tuned(model).advice;
  EXPECT_THAT(advice.causes, ElementsAre(Cause::cpu));
  EXPECT_THAT(advice.commands,
              ElementsAre("ssh -i key -c aes128-gcm ssh://me@box:2222",
                          "rsync -a -e 'ssh -i key -c aes128-gcm -p 2222' DIR me@box:DIR",
                          "borg create --rsh 'ssh -i key -c aes128-gcm -p 2222' me@box:REPO::NAME DIR"));
  EXPECT_EQ(advice.ssh_config, "Host box\n    Ciphers aes128-gcm,chacha,aes128-ctr,aes256-gcm,unoffered\n");
}

TEST(TuneAdvice, AFullLinkGetsOffAndNoCommands) {
  const Advice advice = tuned({}).advice;
  EXPECT_THAT(advice.causes, ElementsAre(Cause::link));
  EXPECT_EQ(advice.verdict, "Recommended: off. Nothing at this end helps.");
  EXPECT_THAT(advice.commands, IsEmpty());
}

TEST(TuneAdvice, NoIpqosForAServerThatMarksNothing) {
  const auto slow_download = [](const Variant& variant) { return variant.flow == Flow::download ? 0.1 : 1; };
  for (Model model : {Model{.gain = upload_gains(kNoMarking, 7)}, Model{.gain = slow_download}}) {
    EXPECT_THAT(as_text(tuned(model)), HasSubstr("sshd_config"));
    model.target.first_server = "OpenSSH_10.2";
    EXPECT_THAT(as_text(tuned(model)), Not(HasSubstr("sshd_config")));
  }
}

TEST(TuneAdvice, ALongQueueComesWithBackgroundAndWhatItsTrialShowed) {
  Model model{.amend = [](tune::Run& run) { run.diagnosis.rtt = has(run.variant, kBackground) ? 28ms : 220ms; }};
  const Advice advice = tuned(model).advice;
  EXPECT_THAT(join(advice.explanation, " "),
              AllOf(HasSubstr("`nagle -p background CMD`"), HasSubstr("added 8.00 ms in place of 200 ms")));
  EXPECT_THAT(advice.verdict, HasSubstr("background"));
  EXPECT_EQ(advice.recommended.policy(), "off");

  model.amend = [](tune::Run& run) { run.diagnosis.rtt = 220ms; };
  EXPECT_THAT(tuned(model).advice.explanation, Contains(HasSubstr("did not bear that out")));
  EXPECT_THAT(tuned(model).advice.verdict, Not(HasSubstr("background")));
}

TEST(TuneAdvice, BlamesNobodyWhenItSeesNoConnection) {
  const Advice advice = tuned({.limit = Cause::program,
                               .amend =
                                   [](tune::Run& run) {
                                     run.connection.reset();
                                     run.evidence = {};
                                   }})
                            .advice;
  EXPECT_THAT(advice.causes, ElementsAre(Cause::idle));
  EXPECT_FALSE(advice.far_end);
}

TEST(TuneAdvice, ASmallMssStaysBesideAnotherCure) {
  Model model{.gain = upload_gains(kNoMarking, 7)};
  model.target.mss = {1360, true};
  const Advice advice = tuned(model).advice;
  EXPECT_THAT(advice.causes, ElementsAre(Cause::mtu, Cause::marking));
  EXPECT_THAT(advice.commands, Contains("nagle -p mss=1360,tos=none ssh box"));
  EXPECT_FALSE(advice.ssh_config_suffices);
}

TEST(TuneOutput, TheTableAndTheRecommendationGiveOneSpeedup) {
  int runs = 0;
  const auto gain = [&runs](const Variant& variant) { return !has(variant, kBbr) ? 1 : ++runs <= 2 ? 4 : 28; };
  const Result result = tuned({.limit = Cause::loss, .gain = gain, .noise = 0.1});
  const std::string ratio = format_ratio(result.advice.speedup.ratio) + 'x';
  EXPECT_THAT(as_text(result), AllOf(testing::ContainsRegex(ratio + " +recommended"), HasSubstr("were " + ratio)));
}

TEST(TuneAdvice, LossWithoutBbrGivesTheKernelsRemedy) {
  Model model{.limit = Cause::loss, .gain = upload_gains(kBbr, 20)};
  model.capabilities.refused[kBbr] = "try: sudo modprobe tcp_bbr";
  const Advice advice = tuned(model).advice;
  EXPECT_THAT(advice.causes, ElementsAre(Cause::loss));
  EXPECT_THAT(advice.explanation, Contains(HasSubstr("sudo modprobe tcp_bbr")));
  EXPECT_THAT(advice.verdict, Not(HasSubstr("Nothing at this end helps")));
}

TEST(TuneAdvice, NamesMissingSackBesideLoss) {
  const Model model{.limit = Cause::loss, .gain = upload_gains(kBbr, 5), .amend = [](tune::Run& run) {
                      run.evidence.sample.info.tcpi_options = 0;
                    }};
  EXPECT_THAT(tuned(model).advice.causes, ElementsAre(Cause::loss, Cause::sack));
}

TEST(TuneAdvice, ABufferIsCuredHereOrLeftToTheFarEnd) {
  Model model{.limit = Cause::buffer, .gain = upload_gains(kLargeSendBuffer, 9)};
  EXPECT_EQ(tuned(model).findings.recommendation().policy(), kLargeSendBuffer);
  model.amend = [](tune::Run& run) { run.diagnosis.far_end = true; };
  EXPECT_EQ(tuned(model).findings.recommendation().policy(), "off");
  EXPECT_THAT(tuned(model).advice.explanation, Contains(AllOf(HasSubstr("far end"), HasSubstr("tcp_rmem"))));
}

TEST(TuneOutput, AHostsNameStaysText) {
  Model model{.gain = upload_gains(kNoMarking, 7)};
  model.target.host = "<b>\x1b'\xff";
  const Result result = tuned(model);
  EXPECT_THAT(as_html(result), AllOf(HasSubstr("&lt;b&gt;"), Not(HasSubstr("<b>"))));
  EXPECT_THAT(as_text(result), Not(HasSubstr("\x1b")));
  const auto json = nlohmann::json::parse(as_json(result));
  EXPECT_EQ(json["policy"], "tos=none");
  EXPECT_EQ(json["cipher"], nullptr);
  EXPECT_NEAR(json["speedup"]["ratio"], 7, 1);
}

}  // namespace
}  // namespace nagle::tune
