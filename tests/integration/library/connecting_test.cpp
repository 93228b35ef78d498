// connect_timeout, source and interface on loopback, and the names that getaddrinfo_a resolves.
#include <arpa/inet.h>
#include <fmt/format.h>
#include <poll.h>

#include <thread>

#include "session.hpp"
#include "support/failure.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// A listener whose queue is full, so that the kernel drops every SYN.
class FullListener {
 public:
  FullListener() {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t length = sizeof address;
    auto* raw = reinterpret_cast<sockaddr*>(&address);
    checked(bind(socket_.get(), raw, length), "bind");
    checked(listen(socket_.get(), 0), "listen");
    checked(getsockname(socket_.get(), raw, &length), "getsockname");
    port_ = ntohs(address.sin_port);
    occupant_.emplace(connect_to(port_));
    pollfd queued{socket_.get(), POLLIN, 0};
    checked(poll(&queued, 1, -1), "poll");
  }

  /// `{0}` in the script stands for the port.
  [[nodiscard]] std::string in(const std::string& script) const { return fmt::format(fmt::runtime(script), port_); }
  [[nodiscard]] Peer accept() const { return Peer(Descriptor(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC))); }

 private:
  Descriptor socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  int port_ = 0;
  std::optional<Peer> occupant_;
};

const std::string kTimedOut = "error=" + std::to_string(ETIMEDOUT);

/// The address that the peer saw the host come from.
std::string seen_from(const std::string& policy, const std::string& script, Launch launch = {}) {
  Session session(policy, script, std::move(launch));
  sockaddr_in address{};
  socklen_t length = sizeof address;
  checked(getpeername(session.peer().fd(), reinterpret_cast<sockaddr*>(&address), &length), "getpeername");
  const Result result = session.finish();
  EXPECT_EQ(result.status, 0) << result;
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size()) + result.err;
}

// Without the key each of these would take two minutes, and the session gives up long before.
TEST(ConnectTimeout, EndsABlockingConnectAndNoSooner) {
  const FullListener full;
  for (const auto limit : {std::chrono::milliseconds(200), std::chrono::milliseconds(1500)}) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(said(fmt::format("connect_timeout={}ms", limit.count()), full.in("connect:{0}")), "ETIMEDOUT");
    EXPECT_GE(std::chrono::steady_clock::now() - start, limit - std::chrono::milliseconds(20));
  }
}

TEST(ConnectTimeout, EndsAConnectThatTheProgramPolls) {
  const FullListener full;
  EXPECT_EQ(said("connect_timeout=1s", full.in("socket:4:nonblock connect:{0} get:error")), kTimedOut);
}

TEST(ConnectTimeout, HoldsWhileTheProgramUsesTheSameOption) {
  const FullListener full;
  EXPECT_EQ(said("connect_timeout=1s", full.in("socket:4:nonblock begin-connect:{0} get:user_timeout "
                                               "set:user_timeout:90000 await-connect get:error kernel:user_timeout")),
            "EINPROGRESS user_timeout=0 " + kTimedOut + " user_timeout=90000");
}

TEST(ConnectTimeout, HoldsWhenAChildMayTakeTheSocketButLeavesItNothingThatLasts) {
  const FullListener full;
  EXPECT_EQ(
      said("connect_timeout=1s",
           full.in("socket:4:nonblock begin-connect:{0} killed-child:0 kernel:user_timeout await-connect get:error")),
      "EINPROGRESS user_timeout=0 " + kTimedOut);
}

TEST(ConnectTimeout, LeavesTheSocketFitForAnotherAttemptAndOtherErrorsAsTheyAre) {
  const FullListener full;
  Session session("connect_timeout=900ms", full.in("connect:{0} connect:1 connect:PORT write:500000"));
  EXPECT_TRUE(session.peer().got_stream(500'000));
  EXPECT_TRUE(ended_saying(session, "ETIMEDOUT ECONNREFUSED"));
}

TEST(ConnectTimeout, LeavesAloneASocketThatHasTakenTheNumber) {
  const FullListener full;
  Session session("connect_timeout=900ms", full.in("abandon-connect:{0}:PORT write:10"));
  EXPECT_TRUE(session.peer().got_stream(10));
  EXPECT_TRUE(ended_saying(session, "EBADF"));
}

TEST(ConnectTimeout, LetsASlowHandshakeFinishWithinIt) {
  const FullListener full;
  Session session("connect_timeout=15s",
                  full.in("socket:4:nonblock begin-connect:{0} pause await-connect write:10 kernel:user_timeout"));
  EXPECT_EQ(session.line(), "EINPROGRESS");
  session.await_pause();
  const Peer occupant = full.accept();
  session.resume();
  EXPECT_TRUE(ended_saying(session, "user_timeout=0"));
  EXPECT_TRUE(full.accept().got_stream(10));
}

TEST(ConnectTimeout, DoesNotGovernTheConnection) {
  for (const std::string way : {"connect:PORT", "socket fastopen:PORT", "socket:4:nonblock connect:PORT write:1",
                                "socket:4:nonblock connect:PORT dup write:1"}) {
    EXPECT_EQ(said("connect_timeout=5s", way + " kernel:user_timeout"), "user_timeout=0") << way;
    EXPECT_EQ(said("connect_timeout=5s,user_timeout=1min", way + " kernel:user_timeout"), "user_timeout=60000") << way;
  }
  EXPECT_EQ(said("connect_timeout=5s", "socket set:user_timeout:7000 connect:PORT kernel:user_timeout"),
            "user_timeout=7000");
}

TEST(ConnectTimeout, LetsAPeerStallForLongerLaterOn) {
  Session session("connect_timeout=1s", "socket:4:nonblock connect:PORT nonblock:0 write:8000000",
                  {.receive_buffer = 4096});
  Peer& peer = session.peer();
  std::this_thread::sleep_for(std::chrono::milliseconds(2500));
  EXPECT_TRUE(peer.got_stream(8'000'000));
  EXPECT_TRUE(ended_saying(session));
}

TEST(Source, IsWhatThePeerSeesHoweverTheProgramConnects) {
  for (const std::string way : {"connect:PORT", "socket:4:nonblock connect:PORT", "socket:mapped connect:PORT",
                                "socket fastopen:PORT", "socket syscall-connect:PORT", "connect:1 connect:PORT"}) {
    EXPECT_EQ(seen_from("source=127.0.0.9", way), "127.0.0.9") << way;
  }
}

TEST(Source, FollowsTheRuleThatMatches) {
  const Launch launch{.config = "source=127.0.0.8\n[match host=localhost]\nsource=127.0.0.9\n"};
  EXPECT_EQ(seen_from("", "connect:PORT", launch), "127.0.0.8");
  EXPECT_EQ(seen_from("", "resolve connect:PORT", launch), "127.0.0.9");
}

TEST(Source, HoldsInAChrootThatHasNoConfig) {
  if (geteuid() != 0) GTEST_SKIP() << "chroot needs root";
  EXPECT_EQ(seen_from("", "chroot:HERE connect:PORT", {.config = "source=127.0.0.8\n"}), "127.0.0.8");
}

TEST(Source, GivesWayToTheProgramsOwnAddress) {
  EXPECT_EQ(seen_from("source=127.0.0.9", "socket bind:127.0.0.7 connect:PORT"), "127.0.0.7");
}

TEST(Source, SaysWhenItComesTooLateEvenAfterAnotherWarning) {
  for (const std::string way : {"socket bind:0.0.0.0 connect:PORT", "socket raw-connect:PORT write:1"}) {
    EXPECT_THAT(seen_from("source=127.0.0.9", "socket:6 connect:PORT " + way),
                AllOf(testing::StartsWith("127.0.0.1"), HasSubstr("source=127.0.0.9 is not applied")))
        << way;
  }
}

TEST(Source, LeavesListenersAndDatagramsAlone) {
  Session session("source=192.0.2.1,interface=nosuch0", "socket:udp connect:PORT socket listen accept write:10");
  EXPECT_TRUE(connect_to(std::stoi(session.line())).got_stream(10));
  EXPECT_TRUE(ended_saying(session));
}

TEST(Interface, BindsTheSocketToTheDevice) {
  EXPECT_EQ(said("interface=lo", "connect:1 connect:PORT say-device"), "ECONNREFUSED device=lo");
  EXPECT_EQ(said("off", "connect:PORT say-device"), "device=");
}

TEST(Binding, ThatCannotBeHadFailsEveryAttemptAndSaysWhyOnce) {
  for (const auto& [policy, error, cause] :
       {std::tuple{"source=192.0.2.1", "EADDRNOTAVAIL", "this machine has no such address"},
        {"source=127.255.255.255", "EADDRNOTAVAIL", "this machine has no such address"},
        {"source=::1", "ENETUNREACH", "is an IPv6 address"},
        {"interface=nosuch0", "ENODEV", "this machine has no such device"},
        {"source=127.0.0.9,nagel=on", "EADDRNOTAVAIL", "every connect fails"},
        {"sorce=127.0.0.9", "EADDRNOTAVAIL", "did you mean 'source'?"},
        {"source=", "EADDRNOTAVAIL", "needs a value"}}) {
    const Result result = Session(policy, "connect:PORT connect:PORT socket syscall-connect:PORT").finish();
    EXPECT_EQ(result.out, fmt::format("{0} {0} {0}", error)) << policy;
    EXPECT_THAT(result.err, HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result;
  }
}

TEST(Binding, SaysThatItEndsAtASandbox) {
  const std::string script = "no-new-privileges sandbox:prctl say:alive";
  EXPECT_THAT(said("source=127.0.0.9", script), HasSubstr("source and interface no longer apply"));
  EXPECT_EQ(said("connect_timeout=1s", script), "alive");
  EXPECT_EQ(said("source=127.0.0.9", "probe-sandbox"), "EFAULT");
}

TEST(Lookups, HostRulesSeeANameHoweverTheProgramWaitsForIt) {
  const Launch launch{.config = "off\n[match host=localhost]\nnagle=off\n"};
  EXPECT_EQ(said("", "connect:PORT kernel:nodelay", launch), "nodelay=0");
  for (const std::string way : {"wait", "poll", "suspend", "thread"}) {
    EXPECT_EQ(said("", "resolve:" + way + " connect:PORT kernel:nodelay", launch), "nodelay=1") << way;
  }
}

TEST(Lookups, ARequestIsLeftAloneOnceTheProgramKnowsThatItIsDone) {
  EXPECT_EQ(said("prefer=ipv4", "cancel-lookup say:alive"), "alive");
  EXPECT_EQ(said("prefer=ipv4", "cancel-signalled-lookup say:alive"), "alive");
}

}  // namespace
}  // namespace nagle::test
