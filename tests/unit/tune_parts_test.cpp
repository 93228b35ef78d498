// The parts of `nagle tune` around its search: pacing, reading ssh's words, and saving.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "support/failure.hpp"
#include "support/shell.hpp"
#include "tune/login.hpp"
#include "tune/pace.hpp"
#include "tune/save.hpp"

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

TEST(TunePace, WaitsOutTheCrawlWhileTheFarSshEnlargesItsBuffer) {
  for (double start = 0.04; start < 0.9; start += 0.08) {
    for (const double length : {0.2, 0.5, 1.0}) {
      const auto rate_at = [=](double time) { return time > start && time < start + length ? 3e6 : 120e6; };
      for (const Seconds run_time : {0.9s, 3.0s})
        EXPECT_GT(pace(rate_at, 10us, run_time).rate, 100e6) << start << ' ' << length;
    }
  }
}

TEST(TuneMss, FindsEverySizeThoughOneTrialHangsByChance) {
  for (int largest = 1200; largest < 1460; ++largest) {
    for (int unlucky = 0; unlucky < 10; ++unlucky) {
      int trials = 0;
      const auto found = largest_mss(
          1200, 1460, [&](int size) { return ++trials == unlucky || size > largest ? Trial::hung : Trial::passed; });
      ASSERT_TRUE(found && found->exact && found->size == largest) << largest << ' ' << unlucky;
      ASSERT_LE(trials, unlucky == 0 ? 10 : 18);
    }
  }
}

TEST(TuneMss, FindsNoneIfTheFirstHangWasChance) {
  EXPECT_FALSE(largest_mss(1200, 1460, [](int) { return Trial::passed; }));
}

TEST(TuneMss, KeepsTheLargestThatPassedWhenTimeRunsOut) {
  int trials = 0;
  const auto found = largest_mss(1200, 1460, [&](int) { return ++trials == 1 ? Trial::passed : Trial::not_made; });
  EXPECT_TRUE(found && found->size == 1330 && !found->exact);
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

TEST(TuneSsh, TakesOnlyCiphersThatAreAllowedOfferedAndNotWeak) {
  Target target;
  read_config("user me\nciphers aes128-ctr,aes256-ctr,3des-cbc\n", target);
  read_login(
      "debug2: ciphers ctos: aes128-ctr,aes256-ctr,3des-cbc\r\ndebug2: peer server KEXINIT proposal\r\n"
      "debug2: ciphers ctos: 3des-cbc,aes192-ctr,aes256-ctr\r\n"
      "debug1: kex: client->server cipher: aes256-ctr MAC: umac\r\n",
      target);
  EXPECT_THAT(target.ciphers, ElementsAre("aes256-ctr"));
  EXPECT_EQ(target.cipher, "aes256-ctr");
}

TEST(TuneSsh, OverridesOnlyTheOptionsThatThisSshKnows) {
  Target old;
  read_config("user me\ncompression no\n", old);
  EXPECT_THAT(old.overrides, testing::IsEmpty());
  Target recent;
  read_config("user me\nsessiontype none\nstdinnull no\n", recent);
  EXPECT_THAT(recent.overrides, ElementsAre("StdinNull=no", "SessionType=default"));
}

TEST(TuneSsh, KnowsWhichServersMarkATransfer) {
  for (const char* server : {"OpenSSH_7.4", "OpenSSH_9.9p2 Debian-1", "OpenSSH_10.0p2"})
    EXPECT_TRUE(marks_by_default(server)) << server;
  for (const char* server : {"OpenSSH_10.1", "OpenSSH_11.0", "dropbear_2022.83", "OpenSSH_for_Windows_9.5", "Go", ""})
    EXPECT_FALSE(marks_by_default(server)) << server;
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
