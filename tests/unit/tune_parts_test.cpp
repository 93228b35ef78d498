// The parts of `nagle tune` around its search: pacing, reading ssh's words, and saving.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "support/failure.hpp"
#include "support/shell.hpp"
#include "tune/pace.hpp"
#include "tune/save.hpp"
#include "tune/ssh.hpp"

namespace nagle::tune {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Paced {
  double seconds;
  double rate;
  bool steady;
};

Paced pace(const std::function<double(double)>& rate_at, Seconds rtt, Seconds run_time) {
  constexpr Seconds kStep = 40ms;
  for (std::vector<Checkpoint> checkpoints(1);;) {
    const Checkpoint next{checkpoints.back().time + kStep,
                          checkpoints.back().bytes + rate_at(checkpoints.back().time.count()) * kStep.count()};
    checkpoints.push_back(next);
    if (const Interval interval = latest_interval(checkpoints, next.time, rtt, run_time); interval.enough) {
      const Checkpoint& from = checkpoints[interval.from];
      return {next.time.count(), (next.bytes - from.bytes) / (next.time - from.time).count(), interval.steady};
    }
  }
}

TEST(TunePace, ASteadyTransferEndsSoon) {
  const Paced paced = pace([](double) { return 2e6; }, 20ms, 3s);
  EXPECT_LT(paced.seconds, 1);
  EXPECT_NEAR(paced.rate, 2e6, 1);
}

TEST(TunePace, WaitsOutASlowStart) {
  const Paced paced = pace([](double time) { return std::min(20e6, 2e6 * std::pow(1.6, time)); }, 100ms, 3s);
  EXPECT_TRUE(paced.steady);
  EXPECT_GT(paced.rate, 18e6);
}

TEST(TunePace, LeavesOutABurstIntoAProxysBuffer) {
  EXPECT_NEAR(pace([](double time) { return time < 0.2 ? 10e6 : 5e5; }, 5ms, 3s).rate, 5e5, 5e4);
}

TEST(TunePace, DoesNotTakeAStallForTheRate) {
  const std::vector<Checkpoint> checkpoints{{0s, 0}, {200ms, 1e6}, {1700ms, 1.1e6}, {2s, 1.15e6}, {2040ms, 1.2e6}};
  EXPECT_FALSE(latest_interval(checkpoints, 2040ms, 40ms, 3s).enough);
}

TEST(TunePace, GivesUpOnARateThatIsNeverSteady) {
  const Paced paced = pace([](double time) { return 1e6 * std::pow(4, time); }, 20ms, 1s);
  EXPECT_FALSE(paced.steady);
  EXPECT_LT(paced.seconds, 3.1);
}

TEST(TuneSsh, ReadsProxiesAndSharingFromSshsConfig) {
  Target target;
  read_config("user me\ncompression no\ncontrolpath none\n", target);
  EXPECT_FALSE(target.proxied || target.compresses || target.shares_connections);
  read_config("user me\ncompression yes\ncontrolpath /tmp/c\nproxyjump me@gate:2222,second\n", target);
  EXPECT_TRUE(target.proxied && target.compresses && target.shares_connections);
  EXPECT_EQ(target.jump, "gate");
}

TEST(TuneSsh, TakesOnlyCiphersThatAreDefaultsAndThatTheServerOffers) {
  Target target;
  read_ciphers(
      "debug2: ciphers ctos: aes128-ctr,aes256-ctr\r\ndebug2: peer server KEXINIT proposal\r\n"
      "debug2: ciphers ctos: 3des-cbc,aes256-ctr\r\ndebug1: kex: client->server cipher: aes256-ctr MAC: umac\r\n",
      "user me\nciphers aes128-ctr,aes256-ctr\n", target);
  EXPECT_THAT(target.ciphers, ElementsAre("aes256-ctr"));
  EXPECT_EQ(target.cipher, "aes256-ctr");
}

TEST(TuneSsh, SplitsEveryFormOfDestination) {
  const auto parts = [](std::string_view text) {
    const Destination to = parse_destination(text);
    return to.user + '|' + to.alias + '|' + to.port;
  };
  EXPECT_EQ(parts("box"), "|box|");
  EXPECT_EQ(parts("me@corp@2001:db8::1"), "me@corp|2001:db8::1|");
  EXPECT_EQ(parts("ssh://me@[2001:db8::1]:2222"), "me|2001:db8::1|2222");
}

TEST(TuneSsh, ExplainsAnUnknownHostKeyInSshsOwnWordsToo) {
  EXPECT_THAT(explain_failed_login({.host = "box"}, "debug1: x\r\nHost key verification failed.\r\n", Exit{255 << 8}),
              AllOf(HasSubstr("log in once by hand"), HasSubstr("verification failed"), Not(HasSubstr("debug1"))));
}

SshConnection box() { return {"ssh", "box.example.org", "192.0.2.1", 22}; }
std::string header() { return section_header(box()); }
std::string saved(std::string_view config, const Keys& keys = {"congestion=bbr"}) {
  return with_section(config, "nagle.conf", box(), keys);
}

TEST(TuneSave, NamesTheConnectionByHostOrElseByAddress) {
  EXPECT_EQ(header(), "[match program=ssh host=box.example.org port=22]");
  EXPECT_EQ(section_header({"nc", "", "2001:db8::1", 2222}), "[match program=nc address=2001:db8::1 port=2222]");
  EXPECT_EQ(section_header({"a b", "*]", "192.0.2.1", 22}), "[match address=192.0.2.1 port=22]");
}

TEST(TuneSave, AppendsToAFileWithoutAFinalNewline) {
  EXPECT_EQ(saved("profile = off"), "profile = off\n\n" + header() + "\ncongestion = bbr\n");
}

TEST(TuneSave, ReplacesTheHostsKeysAndKeepsEveryComment) {
  const std::string same = "[Match port=22 host=BOX.example.org program=ssh] # backup\n";
  EXPECT_EQ(saved("# top\n" + same + "tos = none ; why\nnagle = on\n\n# next\n[match host=other]\nnagle = on\n"),
            "# top\n" + same + "congestion = bbr\n; why\n\n# next\n[match host=other]\nnagle = on\n");
}

TEST(TuneSave, SavingTwiceChangesNothingMore) { EXPECT_EQ(saved(saved("# top\n")), saved("# top\n")); }

TEST(TuneSave, MovesTheSectionBehindOneThatWouldOverrideIt) {
  EXPECT_EQ(saved(header() + "\ntos = none\n[match port=22]\ncongestion = reno\n"),
            "[match port=22]\ncongestion = reno\n\n" + header() + "\ncongestion = bbr\n");
}

TEST(TuneSave, WritesOffOutSinceSilenceMeansBulk) { EXPECT_EQ(saved("", {}), header() + "\nprofile = off\n"); }

TEST(TuneSave, KeepsCrlf) { EXPECT_EQ(saved(header() + "\r\ntos = none\r\n"), header() + "\r\ncongestion = bbr\r\n"); }

TEST(TuneSave, RefusesABrokenConfig) { EXPECT_THROW(saved("nagel = on\n"), Failure); }

TEST(TuneSave, KeepsALinkAndTheFilesMode) {
  const test::Scratch scratch;
  ASSERT_EQ(scratch.sh("mkdir real; echo '# mine' >real/conf; chmod 640 real/conf; ln -s real/conf link").status, 0);
  save(scratch.path("link"), box(), {"tos=none"});
  EXPECT_EQ(scratch.sh("readlink link; ls real; stat -c %a real/conf").out, "real/conf\nconf\n640\n");
  EXPECT_EQ(scratch.read("link"), "# mine\n\n" + header() + "\ntos = none\n");
}

}  // namespace
}  // namespace nagle::tune
