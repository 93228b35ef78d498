// `upload`, `download` and `max_delay` with the library alone.
#include <sys/socket.h>

#include <thread>

#include "session.hpp"
#include "support/stream.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

constexpr const char* kMegabyte = "upload=1MB/s";

std::uint32_t pacing_rate_of(const Descriptor& socket) {
  std::uint32_t rate = 0;
  socklen_t length = sizeof rate;
  EXPECT_EQ(getsockopt(socket.get(), SOL_SOCKET, SO_MAX_PACING_RATE, &rate, &length), 0);
  return rate;
}

/// Sends until the host has ended.
std::jthread flood(const Peer& peer) {
  return std::jthread([fd = peer.fd()] {
    const std::string block(65536, 'x');
    while (send(fd, block.data(), block.size(), MSG_NOSIGNAL) > 0) {
    }
  });
}

long rate_in(const std::string& line) { return std::stol(line.substr(line.find('=') + 1)); }

TEST(Steering, UploadIsInForceBeforeTheFirstByte) {
  EXPECT_THAT(rate_in(said(kMegabyte, "connect:PORT kernel:rate")), AllOf(Ge(900'000), Le(1'101'000)));
}

TEST(Steering, AnAcceptedConnectionIsLimitedToo) {
  Session session(kMegabyte, "listen accept kernel:rate");
  const Peer peer = connect_to(std::stoi(session.line()));
  EXPECT_THAT(rate_in(session.line()), AllOf(Ge(900'000), Le(1'101'000)));
}

TEST(Steering, TheProgramsOwnLowerRateStays) {
  for (const std::string steps : {"socket set:rate:100037 connect:PORT", "connect:PORT set:rate:100037",
                                  "connect:PORT set:rate:100037 go-on-in-child:1"}) {
    EXPECT_EQ(said(kMegabyte, steps + " write:100 sleep:100000 kernel:rate"), "rate=100037") << steps;
  }
}

TEST(Steering, AProgramReadsItsOwnHigherRateBack) {
  EXPECT_EQ(said(kMegabyte, "connect:PORT set:rate:900000000 get:rate"), "rate=900000000");
}

TEST(Steering, AProgramCannotLiftTheLimit) {
  for (const std::string steps : {"", "write:1000:100 sleep:100000"})
    EXPECT_LE(rate_in(said(kMegabyte, "connect:PORT set:rate:900000000 " + steps + " kernel:rate")), 1'101'000);
}

TEST(Steering, MaxDelayLeavesAConnectionWithNoQueueAlone) {
  EXPECT_EQ(said("max_delay=10ms", "connect:PORT write:100 sleep:100000 kernel:rate"),
            said("off", "socket kernel:rate"));
}

TEST(Steering, TheTailOfAClosedSocketKeepsToTheLimit) {
  Session session(kMegabyte, "connect:PORT say-descriptor pause write:1000000 close");
  const Descriptor copy = session.borrow_socket();
  session.await_pause();
  session.resume();
  ASSERT_TRUE(session.peer().receive(1'000'000));
  ASSERT_TRUE(ended_saying(session));
  EXPECT_THAT(pacing_rate_of(copy), AllOf(Ge(999'000U), Le(1'001'000U)));
}

TEST(Steering, TheThreadEndsOnceTheSocketIsClosed) {
  EXPECT_EQ(said(kMegabyte, "connect:PORT write:10 say-threads close sleep:1000000 say-threads"), "2 1");
}

TEST(Steering, MaxDelayStartsNoThreadUntilAConnectionIsBusy) {
  EXPECT_EQ(said("background", "connect:PORT say-threads write:100:20 say-threads write:20000 say-threads"), "1 1 2");
  EXPECT_EQ(said("background", "connect:PORT write:100:200 say-threads"), "2");
}

TEST(Steering, BriefConnectionsDoNotAddUpToABusyOne) {
  EXPECT_EQ(said("background", "connect:PORT write:10000 close socket connect:PORT write:10000 say-threads"), "1");
}

TEST(Steering, ADownloadIsBusyToo) {
  Session session("background", "connect:PORT say-threads read-up-to:100000 say-threads");
  const std::jthread sender = flood(session.peer());
  EXPECT_TRUE(ended_saying(session, "1 2"));
}

TEST(Steering, AConnectionIsWatchedWhereItsWritesCannotBeCounted) {
  for (const std::string write : {"sendfile:10", "stdio:10", "aio:10"})
    EXPECT_GE(said("background", "connect:PORT " + write + " say-threads"), "2") << write;
}

TEST(Steering, AConnectionRestsAgainOnceItOnlyTrickles) {
  EXPECT_EQ(said("background", "connect:PORT write:20000 say-threads sleep:4000000 write:10 sleep:4500000 say-threads"),
            "2 1");
}

TEST(Steering, TheThreadStartsAtOnceWhereAWriteCouldNotStartIt) {
  const Scratch scratch;
  scratch.write("masked.py", R"(
import os, signal, socket
server = socket.create_server(("127.0.0.1", 0))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
peer = socket.create_connection(server.getsockname())
print(len(os.listdir("/proc/self/task")), end="")
)");
  EXPECT_EQ(scratch.sh("NAGLE_POLICY=background LD_PRELOAD=$LIBNAGLE python3 masked.py").out, "2");
}

TEST(Steering, WhatTakesTheSocketsNumberIsLeftAlone) {
  Session file(kMegabyte, "connect:PORT write:10 raw-close open:HERE/file write:10 sleep:1000000 write:10 say-threads");
  EXPECT_TRUE(ended_saying(file, "1"));
  EXPECT_EQ(file.scratch().read("file"), stream_part(10, 20));
  // A UDP socket has a pacing rate too. No hook sees this one open, so only its identity protects it.
  EXPECT_EQ(said(kMegabyte, "connect:PORT write:10 raw-close raw-udp sleep:300000 kernel:rate close"),
            said("off", "socket kernel:rate"));
}

TEST(Steering, GoesOnThroughADuplicateAndAfterWhateverStoppedTheThread) {
  for (const std::string steps :
       {"dup close-other", "fork:0", "fork-with-sigchld-blocked:0", "system:1", "no-new-privileges", "probe-sandbox"}) {
    Session session(kMegabyte, "connect:PORT write:10 " + steps + " sleep:300000 say-threads");
    EXPECT_THAT(session.finish().out, testing::EndsWith("2")) << steps;
  }
}

TEST(Steering, NoThreadStartsInAForkHandlerOrWhereNothingIsSteered) {
  EXPECT_EQ(said(kMegabyte, "connect:PORT write:10 say-threads-at-fork fork:0 say-threads"), "1 2");
  EXPECT_EQ(said("max_rate=8Mbit", "connect:PORT write:10 fork:0 say-threads"), "1");
}

TEST(Steering, TheThreadDoesNotOutliveTheProgramsOwn) {
  for (const std::string end : {"pthread-exit", "cancelled"}) {
    Session session(kMegabyte, "connect:PORT write:10 stdio-unflushed:10 " + end);
    EXPECT_TRUE(session.peer().receive(20)) << end;
    EXPECT_TRUE(ended_saying(session)) << end;
  }
}

TEST(Steering, TheThreadGivesUpAUserThatWasDroppedPastTheHooks) {
  if (geteuid() != 0) GTEST_SKIP() << "changing user needs root";
  Session session("background", "connect:PORT write:20000 become-unseen:54321 write-for:10:1000 say-users");
  session.peer().receive_all();
  EXPECT_TRUE(ended_saying(session, "54321"));
}

TEST(Steering, SaysOnceThatALimitHoldsForEachOfTwoBusyConnections) {
  const Scratch scratch;
  scratch.write("two.py", R"(
import socket, threading, time
server = socket.create_server(("127.0.0.1", 0))
def drain(peer):
    while peer.recv(1 << 20): pass
def fill(peer):
    while True: peer.sendall(bytes(65536))
for _ in range(2):
    threading.Thread(target=fill, args=(socket.create_connection(server.getsockname()),), daemon=True).start()
    threading.Thread(target=drain, args=(server.accept()[0],), daemon=True).start()
time.sleep(2)
)");
  const Result result = scratch.sh("NAGLE_POLICY=upload=80Mbit LD_PRELOAD=$LIBNAGLE python3 two.py");
  EXPECT_THAT(result.err, AllOf(HasSubstr("holds for each connection"), HasSubstr("nagle -p upload=80Mbit CMD")));
  EXPECT_EQ(lines_in(result.err), 1) << result;
}

TEST(Steering, SaysOnceThatMaxRateDoesNothingToADownload) {
  Session session("max_rate=8Mbit", "connect:PORT read-up-to:1000000 sleep:300000 read-up-to:2000000");
  const std::jthread sender = flood(session.peer());
  const Result result = session.finish();
  EXPECT_THAT(result.err, AllOf(HasSubstr("limits only what is sent"), HasSubstr("download=8Mbit")));
  EXPECT_EQ(lines_in(result.err), 1) << result;
}

}  // namespace
}  // namespace nagle::test
