// Programs that confine themselves, or are confined: sandboxes, namespaces, users, limits and small stacks.
#include <fmt/format.h>

#include "session.hpp"

namespace nagle::test {
namespace {

using testing::Values;

class Confined : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Confined,
                         Values(kBuffer, kCork, "bulk", "interactive", "auto", "background,upload=1Gbit", kNoPolicy),
                         NameOfParameter{});

/// Enough small writes for a batch, and for `auto` to join them.
constexpr const char* kSmallWrites = " set:nodelay:1 write-for:10:100 ";

/// It has no processes but the host's, which is what RLIMIT_NPROC counts.
std::string unused_user() { return std::to_string(2'000'000'000 + getpid()); }

bool may_change_user() { return said("off", "become:" + unused_user()).empty(); }

TEST_P(Confined, ASandboxSeesNoSystemCallOfTheLibrarys) {
  for (const std::string how : {"prctl", "seccomp"}) {
    Session session(GetParam(),
                    "no-new-privileges connect:PORT write:10:3 sandbox:" + how + " write:10:200 read close say:alive");
    ASSERT_TRUE(session.peer().receive(2030));
    session.peer().send("x");
    EXPECT_TRUE(ended_saying(session, "alive")) << how;
  }
}

/// The numbers of the system calls in the manual's allow-list, and of `more`, each after a colon. Names that this
/// architecture lacks are left out.
std::string allowed_calls(const std::string& more) {
  return Scratch()
      .sh(R"sh(printf 'SYS_%s\n' $(sed -n '/^```seccomp/,/^```$/{/```/!p}' "$MANUAL") $MORE |
               cc -E -P -include sys/syscall.h - | grep -x '[0-9]\+' | sed 's/^/:/' | tr -d '\n')sh",
          {{"MANUAL", source_path("docs/guarantees.md")}, {"MORE", more}})
      .out;
}

TEST_P(Confined, AnUnseenSandboxNeedsOnlyTheCallsThatTheManualLists) {
  // The host's own calls that the list lacks.
  const std::string calls = allowed_calls("poll nanosleep clock_nanosleep exit_group dup");
  Session session(GetParam(),
                  "no-new-privileges sandbox-unseen" + calls + " socket set:tos:8 set:sndbuf:65536 connect:PORT" +
                      kSmallWrites + "write:500000 dup write:10:3 poll-briefly:1 sleep:300000 write:10:3 pause read " +
                      "write:10:3 close swap write:10:3 close say:alive",
                  {.environment = {{"NAGLE_LOG", "HERE/log"},
                                   {"NAGLE_REPORT", "HERE/report"},
                                   {"NAGLE_CONFIG", std::nullopt},
                                   {"HOME", "HERE"}}});
  Peer& peer = session.peer();
  peer.send("xy");  // one byte stays unread, which gives close more to do
  session.resume();
  peer.receive_all();
  EXPECT_TRUE(ended_saying(session, "paused alive"));
}

TEST_P(Confined, UnshareFindsOneThread) {
  Session session(GetParam(), std::string("connect:PORT") + kSmallWrites + "unshare" + kSmallWrites + "unshare");
  session.peer().receive_all();
  EXPECT_TRUE(ended_saying(session));
}

TEST_P(Confined, NoThreadKeepsAUserThatTheProgramDropped) {
  if (!may_change_user()) GTEST_SKIP() << "changing user needs root";
  const std::string user = unused_user();
  Session session(GetParam(), fmt::format("connect:PORT {0} become:{1} say-users {0} say-users", kSmallWrites, user));
  session.peer().receive_all();
  EXPECT_TRUE(ended_saying(session, user + ' ' + user));
}

TEST(DeadlineThread, EndsEvenAfterAHandlerHasJumpedOutOfACopy) {
  Session session("coalesce=buffer", "connect:PORT jump-storm:300 unshare say:alone");
  session.peer().receive_all();
  EXPECT_THAT(session.finish().out, testing::MatchesRegex("[0-9 ]+ alone"));
}

TEST(DeadlineThread, EndsSoonAfterAChangeOfUserThatNoHookSaw) {
  if (!may_change_user()) GTEST_SKIP() << "changing user needs root";
  const std::string user = unused_user();
  // Under the second policy a stream keeps one batch open for as long as it lasts.
  for (const std::string policy : {"coalesce=cork", "coalesce=cork,coalesce_delay=100ms,coalesce_size=2K"}) {
    Session session(policy, "connect:PORT write:10:300 become-unseen:" + user + " write-for:10:1000 say-users");
    session.peer().receive_all();
    EXPECT_TRUE(ended_saying(session, user)) << policy;
  }
}

TEST_P(Confined, TheDeadlineThreadNeverTakesAChildsPlaceUnderRlimitNproc) {
  if (!may_change_user()) GTEST_SKIP() << "the limit counts all of a user's processes, and changing user needs root";
  for (const std::string child : {"fork", "vfork", "spawn"}) {
    // vfork cannot be hooked, so only a policy that starts no thread under such a limit is safe there.
    if (child == "vfork" && std::string_view(GetParam()).starts_with("coalesce")) continue;
    Session session(GetParam(), fmt::format("connect:PORT limit-processes:2 become:{} {} {}:1", unused_user(),
                                            kSmallWrites, child));
    session.peer().receive_all();
    const Result result = session.finish();
    EXPECT_EQ(result.status, 0) << child << result;
    EXPECT_EQ(result.out, "") << child;
  }
}

TEST(Fork, AChildMadeDuringAnotherThreadsUnshareStillCoalesces) {
  std::string all_corked = "cork=1";
  for (int child = 1; child < 50; ++child) all_corked += " cork=1";
  EXPECT_EQ(said(kCork, "fork-beside-unshare:PORT:50"), all_corked);
}

TEST_P(Confined, TheHooksFitASmallStack) {
  if (NAGLE_IS_DEBUG) GTEST_SKIP() << "the bound is for a library that was built with an optimiser";
  // Binding a symbol lazily takes more of the stack than any hook does, with or without the library.
  const Result result =
      Scratch().sh("export LD_BIND_NOW=1; echo $(($(NAGLE_LOG=log LD_PRELOAD=$LIBNAGLE coroutine) - $(coroutine)))",
                   {{"NAGLE_POLICY", GetParam()}});
  ASSERT_EQ(result.err, "");
  EXPECT_THAT(std::stoi(result.out), testing::AllOf(testing::Gt(0), testing::Le(3072)));
}

}  // namespace
}  // namespace nagle::test
