// What the kernel reports of a socket's options. `kernel:` steps ask it directly, past the library.
#include "session.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;

TEST(Options, BarePreloadRemovesMarking) {
  const std::string script =
      "socket set:tos:0x10 connect:PORT set:nodelay:1 set:tos:8 kernel:nodelay kernel:tos kernel:priority";
  EXPECT_EQ(said("", script), "nodelay=1 tos=0 priority=0");
  EXPECT_EQ(said("off", script), "nodelay=1 tos=8 priority=2");
}

TEST(Options, EveryKeyReachesTheKernel) {
  EXPECT_EQ(
      said("nagle=off,tos=af21,sndbuf=64K,rcvbuf=48K,notsent_lowat=16K,keepalive=60s:10s:5,"
           "user_timeout=30s,priority=5",
           "connect:PORT kernel:nodelay kernel:tos kernel:sndbuf kernel:rcvbuf kernel:lowat "
           "kernel:keepalive kernel:keepidle kernel:keepintvl kernel:keepcnt kernel:user_timeout kernel:priority"),
      "nodelay=1 tos=72 sndbuf=131072 rcvbuf=98304 lowat=16384 keepalive=1 keepidle=60 keepintvl=10 "
      "keepcnt=5 user_timeout=30000 priority=5");
}

TEST(Options, AKeyWinsOverTheProgramsOwnCallWhichStillSucceeds) {
  EXPECT_EQ(said("nagle=off,sndbuf=64K,keepalive=60s,priority=5",
                 "connect:PORT set:nodelay:0 set:sndbuf:8192 set:keepalive:0 set:keepidle:5 set:tos:8 "
                 "kernel:nodelay kernel:sndbuf kernel:keepalive kernel:keepidle kernel:priority"),
            "nodelay=1 sndbuf=131072 keepalive=1 keepidle=60 priority=5");
  EXPECT_EQ(said("bulk", "socket set:nodelay:1 kernel:nodelay"), "nodelay=0");
}

TEST(Options, OnlyWhatWasWrittenChanges) {
  EXPECT_EQ(said("sndbuf=64K", "connect:PORT set:nodelay:1 set:tos:8 kernel:nodelay kernel:tos"), "nodelay=1 tos=8");
  EXPECT_EQ(said("bulk,nagle=keep", "connect:PORT set:nodelay:1 set:tos:8 kernel:nodelay kernel:tos"),
            "nodelay=1 tos=0");
  EXPECT_EQ(said("bulk", "socket set:priority:3 connect:PORT kernel:priority"), "priority=3");
}

TEST(Options, AnInvalidCallFailsAsWithoutTheLibrary) {
  const std::string script = "connect:PORT set:nodelay:1:1 set:nodelay:null set:keepidle:-1 close set:nodelay:1";
  EXPECT_EQ(said("bulk,keepalive=60s", script), "EINVAL EFAULT EINVAL EBADF");
}

TEST(Options, HoldForEveryKindOfTcpSocket) {
  for (const std::string kind : {"4", "4:nonblock", "6", "6:nonblock", "mapped"}) {
    EXPECT_EQ(said("nagle=off,tos=0x10", "socket:" + kind + " connect:PORT set:tos:8 kernel:nodelay kernel:tos"),
              "nodelay=1 tos=16")
        << kind;
  }
  EXPECT_EQ(said("bulk", "socket:6 connect:PORT set:tclass:0x20 kernel:tclass"), "tclass=0");
}

TEST(Options, HoldHoweverTheConnectionWasMade) {
  EXPECT_EQ(said("nagle=off", "socket raw-connect:PORT write:1 kernel:nodelay"), "nodelay=1");
  EXPECT_EQ(said("nagle=off", "socket fastopen:PORT kernel:nodelay"), "nodelay=1");
  EXPECT_EQ(said("nagle=off", "socket connect:1 connect:PORT kernel:nodelay"), "ECONNREFUSED nodelay=1");
}

TEST(Options, HoldForAcceptedConnections) {
  for (const std::string accept : {"accept", "accept4"}) {
    Session session("nagle=off,mss=1000", "listen " + accept + " kernel:nodelay");
    const Peer peer = connect_to(std::stoi(session.line()));
    EXPECT_LE(peer.info().tcpi_snd_mss, 1000U);
    EXPECT_TRUE(ended_saying(session, "nodelay=1"));
  }
}

TEST(Options, HoldForAnInheritedConnection) {
  const Listener listener;
  const Peer client = connect_to(listener.port());
  const Peer served = listener.accept();
  const std::string config =
      "profile=off\n[match direction=in port=" + std::to_string(listener.port()) + "]\nnagle=off";
  EXPECT_EQ(said("", "use:0 kernel:nodelay", {.config = config, .input = served.fd()}), "nodelay=1");
  EXPECT_EQ(said("", "use:0 kernel:nodelay", {.config = config, .input = client.fd()}), "nodelay=0");
}

TEST(Options, HoldThroughDuplicatesOfAnyNumber) {
  for (const std::string dup : {"dup", "dup2", "dup3", "dup-fcntl", "dup-fcntl64", "dup-message", "dup-highest"}) {
    EXPECT_EQ(said("bulk", "connect:PORT " + dup + " close-other set:nodelay:1 kernel:nodelay"), "nodelay=0") << dup;
  }
}

TEST(Options, ThePeerSeesTheSegmentSize) {
  Session session("mss=1000", "connect:PORT pause");
  EXPECT_LE(session.peer().info().tcpi_snd_mss, 1000U);
}

TEST(Options, UdpAndUnixSocketsAreLeftAlone) {
  const std::string policy = std::string("bulk,sndbuf=64K,") + kBuffer;
  EXPECT_EQ(said(policy, "socket:udp set:tos:8 set:sndbuf:8192 connect:PORT kernel:tos kernel:sndbuf"),
            "tos=8 sndbuf=16384");
  EXPECT_EQ(
      said(policy, "unix set:sndbuf:8192 write:10:3 say-message-size say-message-size say-message-size kernel:sndbuf"),
      "10 10 10 sndbuf=16384");
}

TEST(Options, EachConditionOfASectionCounts) {
  const auto holds = [](const std::string& conditions, const std::string& before = "") {
    const std::string config = "profile = off\n[match " + conditions + "]\nnagle = off\n";
    return said("", before + " connect:PORT kernel:nodelay", {.config = config});
  };
  EXPECT_EQ(holds("program=ho*t port=PORT address=127.0.0.0/8 direction=out"), "nodelay=1");
  EXPECT_EQ(holds("address=127.0.0.0/8", "socket:mapped"), "nodelay=1");
  EXPECT_EQ(holds("address=::1", "socket:6"), "nodelay=1");
  EXPECT_EQ(holds("host=local*", "resolve:getaddrinfo resolve:getaddrinfo:127.0.0.1"), "nodelay=1");
  EXPECT_EQ(holds("host=local*", "resolve:gethostbyname"), "nodelay=1");
  for (const char* miss : {"program=ssh", "port=1", "address=10.0.0.0/8", "direction=in", "host=local*"}) {
    EXPECT_EQ(holds(miss), "nodelay=0") << miss;
  }
}

TEST(Options, AnOptionSetBeforeThePeerIsKnownSurvivesIfNoRuleNamesIt) {
  const std::string config = "[match port=PORT]\nprofile = off\n";
  EXPECT_EQ(said("", "socket set:nodelay:1 set:tos:8 connect:PORT kernel:nodelay kernel:tos", {.config = config}),
            "nodelay=1 tos=8");
}

TEST(Options, ThePolicyOutlivesTheEnvironment) {
  EXPECT_EQ(said("nagle=off", "clearenv chdir connect:PORT kernel:nodelay"), "nodelay=1");
}

// qemu-user does not pass these options on.
TEST(NativeOptions, CongestionControlIsSetAndKept) {
  EXPECT_EQ(said("congestion=reno", "connect:PORT kernel:congestion"), "congestion=reno");
  EXPECT_EQ(said("congestion=reno", "socket:4:nonblock connect:PORT set:congestion:nonesuch kernel:congestion"),
            "ENOENT congestion=reno");
}

TEST(NativeOptions, MaxRateReachesTheKernel) {
  EXPECT_EQ(said("max_rate=8Mbit", "connect:PORT kernel:rate"), "rate=1000000");
}

TEST(NativeOptions, AutoBuffersStartAtTheProgramsSizeAndStayUnlockedOrSayWhyNot) {
  const std::string script =
      "socket set:sndbuf:65536 set:rcvbuf:65536 get:sndbuf get:rcvbuf connect:PORT kernel:buf_lock";
  const std::string answer = said("sndbuf=auto,rcvbuf=auto", script);
  if (kernel_can_unlock_buffers()) {
    EXPECT_EQ(answer, "sndbuf=131072 rcvbuf=131072 buf_lock=0");
    EXPECT_EQ(said("off", script), "sndbuf=131072 rcvbuf=131072 buf_lock=3");
  } else {
    EXPECT_THAT(answer, testing::AllOf(HasSubstr("sndbuf=131072 rcvbuf=131072"), HasSubstr("SO_BUF_LOCK")));
  }
}

TEST(NativeOptions, QuickAckIsRearmedAfterEachRead) {
  for (const auto& [policy, expected] : {std::pair{"quickack=on", "quickack=1"}, {"off", "quickack=0"}}) {
    Session session(policy, "connect:PORT raw-set:quickack:0 read kernel:quickack");
    session.peer().send("x");
    EXPECT_TRUE(ended_saying(session, expected));
  }
}

TEST(NativeOptions, MultipathTcpCountsAsTcp) {
  const std::string answer = said("nagle=off", "socket:mptcp connect:PORT kernel:nodelay");
  if (answer.find("socket: Protocol not") != std::string::npos) GTEST_SKIP() << "this kernel has no MPTCP";
  EXPECT_EQ(answer, "nodelay=1");
}

TEST(NativeOptions, NothingWarnsOfAMultipathSocketThatNobodyMarked) {
  for (const char* policy : {kNoPolicy, "bulk", "auto"}) {
    const std::string answer = said(policy, "socket:mptcp6 connect:PORT write:10:3 say:quiet");
    if (answer.find("socket: Protocol not") != std::string::npos) GTEST_SKIP() << "this kernel has no MPTCP";
    EXPECT_EQ(answer, "quiet") << policy;
  }
}

TEST(NativeOptions, AMarkIsSetOrItsRefusalExplained) {
  const std::string answer = said("mark=7", "connect:PORT kernel:mark");
  EXPECT_THAT(answer, testing::AnyOf("mark=7", HasSubstr("mark=7 is refused: it needs CAP_NET_ADMIN")));
}

}  // namespace
}  // namespace nagle::test
