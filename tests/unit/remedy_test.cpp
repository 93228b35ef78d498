#include "remedy/remedy.hpp"

#include <gmock/gmock.h>

#include "summary/changes.hpp"

namespace nagle {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const Diagnosis kSlowLink{.cause = Cause::link, .rate = 1e6};
const Diagnosis kRoundTrips{.cause = Cause::round_trips};

std::string advice(const Diagnosis& limit, const Lineage& programs, std::uint64_t connections = 1) {
  return advice_for_next_run(limit, {.programs = programs, .connections = connections, .exchanges = 100});
}

TEST(Invocation, FindsAnOptionHoweverItIsWritten) {
  for (const char* word : {"-z", "-avzP", "--compress", "--compress=yes"})
    EXPECT_TRUE((Invocation{"rsync", {word}}.has({"-z", "--compress"}))) << word;
  for (const char* word : {"z", "--size-only", "--compress-level=3", "-oProxy=z", "data.gz"})
    EXPECT_FALSE((Invocation{"rsync", {word}}.has({"-z", "--compress"}))) << word;
  for (const std::vector<std::string>& words :
       {std::vector<std::string>{"-C", "lzma"}, {"-Clzma"}, {"--compression=lzma"}})
    EXPECT_EQ((Invocation{"borg", words}.value_of({"-C", "--compression"})), "lzma");
}

TEST(Invocation, TheRemoteCommandsOptionsAreNotSshs) {
  std::vector<std::string> words{"-p", "22", "-4l", "me", "host", "-oBatchMode=yes", "tar", "-C", "dir"};
  drop_remote_command(words);
  EXPECT_EQ(words.back(), "-oBatchMode=yes");
}

TEST(Remedies, FitTheCall) {
  EXPECT_THAT(advice(kRoundTrips, {{"curl", {"-L", "http://a/"}}}), Not(HasSubstr("--parallel")));
  EXPECT_THAT(advice(kRoundTrips, {{"curl", {"http://a/[1-9]"}}}), HasSubstr("--parallel"));
  EXPECT_THAT(advice(kRoundTrips, {{"curl", {"http://a/"}}, {"sh"}}), HasSubstr("--parallel"));
  EXPECT_THAT(advice_for_next_run(kRoundTrips, {.programs = {{"ssh"}}, .connections = 4, .peers = 4}),
              Not(HasSubstr("Control")));
}

TEST(Remedies, AreThoseOfTheProgramThatTheUserStarted) {
  EXPECT_THAT(advice(kSlowLink, {{"ssh"}, {"rsync"}, {"sh"}}), AllOf(HasSubstr("rsync -z"), Not(HasSubstr("ssh -C"))));
  EXPECT_THAT(advice(kSlowLink, {{"ssh"}, {"sh"}}), HasSubstr("ssh -C"));
  EXPECT_THAT(advice(kSlowLink, {{"python3"}}), IsEmpty());
}

TEST(Remedies, LeaveOutWhatTheProgramAlreadyDoes) {
  EXPECT_THAT(advice(kSlowLink, {{"ssh"}, {"rsync", {"-az"}}}), IsEmpty());
  EXPECT_THAT(advice(kSlowLink, {{"ssh", {"-C"}}, {"rsync"}}), IsEmpty());
  EXPECT_THAT(advice(kSlowLink, {{.name = "ssh", .compresses = true}, {"scp"}}), IsEmpty());
  EXPECT_THAT(advice(kRoundTrips, {{"rclone", {"--transfers=8"}}}), HasSubstr("--transfers 32"));
  EXPECT_THAT(advice(kRoundTrips, {{"rclone", {"--transfers", "32"}}}), Not(HasSubstr("--transfers")));
  EXPECT_THAT(advice(kRoundTrips, {{"restic"}}), Not(HasSubstr("REST")));
}

TEST(Remedies, LeaveOutWhatThePolicyDoes) {
  const Diagnosis loss{.cause = Cause::loss};
  EXPECT_THAT(advice_for_next_run(loss, {.in_force = {"tos=none"}}), HasSubstr("congestion=bbr"));
  EXPECT_THAT(advice_for_next_run(loss, {.in_force = {"tos=none,congestion=bbr"}}), IsEmpty());
  EXPECT_THAT(advice_for_next_run({.cause = Cause::unreachable}, {.in_force = {"connect_timeout=2s"}}), IsEmpty());
}

TEST(Remedies, OfferNoCompressionOnAFastLinkAndNoTarForLogins) {
  EXPECT_THAT(advice({.cause = Cause::link, .rate = 5e7}, {{"ssh"}}), IsEmpty());
  EXPECT_THAT(advice(kRoundTrips, {{"ssh"}, {"scp"}}, 8), AllOf(HasSubstr("ControlMaster"), Not(HasSubstr("tar"))));
}

TEST(Changes, EveryKeyHasPlainWords) {
  for (const Option& option : kOwnKeys) {
    Totals totals;
    totals.connections = 1;
    totals.changes[{option.key, option.key == Key::nagle ? "on" : "1"}] = 1;
    EXPECT_THAT(what_changed(totals), AllOf(Not(HasSubstr("=")), Not(testing::StartsWith("Set ")))) << option.name;
  }
}

}  // namespace
}  // namespace nagle
