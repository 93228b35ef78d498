// Living in someone else's process: its children, descriptors and other libraries.
#include <fmt/format.h>

#include <thread>

#include "session.hpp"
#include "support/stream.hpp"

namespace nagle::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Values;

class Host : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Host, Values(kBuffer, kCork, "bulk", "interactive", "auto", kNoPolicy), NameOfParameter{});

TEST_P(Host, AChildsBytesNeitherOvertakeNorRepeatHeldOnes) {
  for (const std::string child : {"fork", "_Fork", "fork-syscall", "clone", "vfork", "spawn", "system", "popen"}) {
    Session session(GetParam(), fmt::format("connect:PORT write:10:3 {0}:10 write:10:3 {0}:10 write:10:3", child));
    EXPECT_TRUE(session.peer().got_stream(110)) << child;
    EXPECT_TRUE(ended_saying(session)) << child;
  }
}

TEST_P(Host, ErrnoSurvivesEveryCallThatSucceeds) {
  const Launch logged{.environment = {{"NAGLE_LOG", "HERE/log"}, {"NAGLE_CONFIG", std::nullopt}, {"HOME", "HERE"}}};
  EXPECT_EQ(said(GetParam(), "check-errno:PORT", logged), "");
}

TEST_P(Host, TheLibraryKeepsNoDescriptor) {
  const std::string script = "connect:PORT write:10:300 say-descriptors";
  EXPECT_EQ(said(GetParam(), script, {.environment = {{"NAGLE_LOG", "HERE/log"}}}),
            said("", script, {.environment = {{"LD_PRELOAD", std::nullopt}}}));
}

TEST_P(Host, AFileThatReusesASocketsNumberGetsItsOwnBytes) {
  for (const std::string reuse :
       {"fclose fopen", "close-syscall fopen", "raw-close open", "poll-briefly:1 raw-close fopen"}) {
    Session session(GetParam(), "connect:PORT write:10:3 " + reuse + ":HERE/file write:10:3");
    session.finish();
    EXPECT_EQ(session.scratch().read("file"), stream_part(30, 30)) << reuse;
  }
}

TEST_P(Host, AnotherLibrarysConstructorMayComeFirst) {
  const std::string preload = target_path("lib/libnagle.so") + ' ' + target_path("tests/libearly.so");
  Session session(GetParam() + std::string(",nagle=off"), "",
                  {.environment = {{"LD_PRELOAD", preload}, {"EARLY_PORT", "PORT"}}});
  EXPECT_TRUE(session.peer().got_stream(30));
  EXPECT_TRUE(ended_saying(session, "nodelay=1"));
}

TEST_P(Host, AnAllocatorMayCallHooksAndLaterPreloadsSeeTheCalls) {
  const std::string ours = target_path("lib/libnagle.so");
  const std::string theirs = target_path("tests/liballocator.so");
  for (const std::string& preload : {fmt::format("{} {}", ours, theirs), fmt::format("{} {}", theirs, ours)}) {
    Session session(GetParam(), "connect:PORT write:10:300", {.environment = {{"LD_PRELOAD", preload}}});
    EXPECT_TRUE(session.peer().got_stream(3000));
    const Result result = session.finish();
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "the neighbour saw connect\n");
  }
}

TEST_P(Host, JemallocMayBePreloadedToo) {
  Session session(GetParam(), "connect:PORT write:10:300 fork:10 write:10:300",
                  {.environment = {{"LD_PRELOAD", "libjemalloc.so.2 " + target_path("lib/libnagle.so")}}});
  EXPECT_TRUE(session.peer().got_stream(6010));
  EXPECT_TRUE(ended_saying(session));
}

TEST(Vfork, LeavesTheParentsTableAlone) {
  // The child closes the socket and puts it on its stdout. A parent that believed so would meet the socket anew.
  Session session("bulk", "connect:PORT vfork:10 set:nodelay:1 kernel:nodelay",
                  {.environment = {{"NAGLE_LOG", "HERE/log"}}});
  EXPECT_TRUE(ended_saying(session, "nodelay=0"));
  EXPECT_EQ(session.scratch().sh(R"(grep -c 'host\[.*: policy ' log)").out, "1\n");
}

TEST_P(Host, TheChildOfAVforkLeavesAloneWhatItCannotReach) {
  Session session(GetParam(), "beside-vfork:PORT poll-briefly:1 shutdown kernel:cork");
  EXPECT_TRUE(session.peer().got_stream(30));
  EXPECT_TRUE(ended_saying(session, "cork=0"));
}

TEST_P(Host, OrderSurvivesAFailedDup2AndOneUnderAStream) {
  EXPECT_TRUE(Session(GetParam(), "connect:PORT dup failed-dup2 swap write:10:3 swap write:10").peer().got_stream(40));
  const std::string through_stream = " write-through-replaced-stream:10";
  EXPECT_TRUE(
      Session(GetParam(), "connect:PORT" + through_stream + " write:10:3" + through_stream).peer().got_stream(50));
}

TEST(DeadlineThread, FollowsTheProgramToANewTableOfDescriptors) {
  const Listener second;
  Session session(
      "coalesce=buffer,coalesce_delay=20ms",
      fmt::format("connect:PORT write:10:30 unshare-descriptors socket connect:{} write:10:30 pause", second.port()));
  EXPECT_TRUE(second.accept().receive(300));
}

TEST(RawClose, NeverSendsHeldBytesToTheNumbersNextSocket) {
  const Listener second;
  Session session(kBuffer,
                  fmt::format("connect:PORT write:10:3 raw-close socket connect:{} poll-briefly:1", second.port()));
  EXPECT_EQ(second.accept().receive_all(), 0U);
  EXPECT_THAT(session.finish().err, HasSubstr("lost 20 bytes: their socket was closed by a raw system call"));
}

TEST(Buffering, LeavesTheJoiningToTheKernelOnceOrderCannotBeKept) {
  for (const std::string cause : {"fork:1", "spawn:1", "stdio:1", "dup-message", "io-uring", "dup2:2"}) {
    Session session(kBuffer, "connect:PORT set:nodelay:1 write:10:6 " + cause + " write:10:1000 say-sent killed");
    EXPECT_TRUE(session.peer().got_stream(std::stoul(session.line()))) << cause;
    EXPECT_LE(session.peer().info().tcpi_data_segs_in, 100U) << cause;
  }
}

/// A killed process loses what it has buffered, and nothing else.
bool buffers_after(const std::string& steps, const std::string& later_preload = "") {
  Session session(kBuffer, "connect:PORT set:nodelay:1 " + steps + " write:10:100 say-sent killed",
                  {.environment = {{"LD_PRELOAD", target_path("lib/libnagle.so") + ' ' + later_preload}}});
  const std::size_t sent = std::stoul(session.line());
  return session.peer().receive_all() < sent;
}

TEST(Buffering, ResumesOnceEveryOtherProcessHasClosedTheSocket) {
  for (const std::string steps : {"go-on-in-child:5:close", "close-in-child", "close-in-child close-in-child",
                                  "write:10:6 go-on-in-child:0:close", "go-on-in-child:5:close go-on-in-child:5:close",
                                  "dup go-on-in-child:5:close-other:close", "go-on-in-child:0:close-in-child:close",
                                  "thread:1 go-on-in-child:5:close-syscall"}) {
    EXPECT_TRUE(buffers_after(steps)) << steps;
  }
}

TEST(Buffering, ResumesInTheMiddleOfAStream) {
  // A batch begins in the kernel, and only then does the child close the socket.
  Session session(kBuffer, "connect:PORT close-in-child:10 write:100:2000 say-sent killed");
  const std::size_t received = session.peer().receive_all();
  EXPECT_LT(received, std::stoul(session.line()));
}

TEST(Buffering, DoesNotResumeWhileAnotherProcessMayHaveTheSocket) {
  for (const std::string steps :
       {"go-on-in-child:5", "go-on-in-child:5:dup:close", "go-on-in-child:0:fork:close", "go-on-in-child:0:spawn:close",
        "go-on-in-child:0:system:close", "go-on-in-child:0:vfork:close", "go-on-in-child:0:_Fork:close",
        "go-on-in-child:0:dup-message:close-other:close", "go-on-in-child:0:io-uring:close",
        "go-on-in-child:0:close-in-child", "go-on-in-child:0 close-in-child", "system:1 go-on-in-child:0:close",
        "go-on-in-child:0:close system:1", "go-on-in-child:0:close dup-message",
        "go-on-in-child:0:close-in-own-table"}) {
    EXPECT_FALSE(buffers_after(steps)) << steps;
  }
  EXPECT_FALSE(buffers_after("go-on-in-child:0:close", target_path("tests/libforker.so")));
}

TEST_P(Host, AKilledWriterLeavesNoCorkOnASharedSocket) {
  Session session(GetParam(), "connect:PORT set:nodelay:1 killed-child:100000 kernel:cork");
  EXPECT_TRUE(session.peer().got_stream(100'000));
  EXPECT_TRUE(ended_saying(session, "cork=0"));
}

TEST(Buffering, SurvivesAProbeForSeccomp) {
  Session session(kBuffer, "connect:PORT probe-sandbox write:10:3 pause");
  EXPECT_THAT(session.line(), testing::AnyOf("EFAULT", "EACCES"));
  session.await_pause();
  EXPECT_EQ(session.peer().received_soon(), 10U);
}

TEST(Buffering, ServesMoreConnectionsThanThePoolHasPlaces) {
  const Listener listener;
  std::string script;
  for (int count = 0; count < 600; ++count)
    script += fmt::format("socket connect:{} write:10:3 skip:-30 ", listener.port());
  Session session(kBuffer, script);
  EXPECT_TRUE(ended_saying(session));
  for (int count = 0; count < 600; ++count) ASSERT_TRUE(listener.accept().got_stream(30)) << count;
}

TEST(DeadlineThread, StartsWithAConnectionThatNeedsItAndUnderNoDefault) {
  for (const char* policy : {kBuffer, kCork, "upload=1Gbit"})
    EXPECT_EQ(said(policy, "socket say-threads connect:PORT say-threads"), "1 2") << policy;
  for (const char* policy : {kNoPolicy, "auto", "bulk", "interactive", "lossy"}) {
    Session session(policy, "connect:PORT set:nodelay:1 write-for:10:100 say-threads");
    session.peer().receive_all();
    EXPECT_TRUE(ended_saying(session, "1")) << policy;
  }
}

/// The child of a fork has the connection, but not the thread.
const std::string kInChild = "connect:PORT go-on-in-child:0:close ";

TEST(DeadlineThread, IsNeverStartedFromASignalHandler) {
  for (const std::string handler : {"handler", "one-shot-handler"}) {
    Session session(kBuffer, kInChild + handler + ":10:3 say-threads pause");
    EXPECT_EQ(session.line(), "1") << handler;
    EXPECT_TRUE(session.peer().receive(30)) << handler;
  }
  EXPECT_EQ(said(kBuffer, "connect-in-handler:PORT say-threads write:10:3 say-threads"), "1 2");
}

TEST(DeadlineThread, IsNotStartedFromAHandlerThatBlocksNothingAndTheLogSaysWhy) {
  Session session(kBuffer, kInChild + "catch-undeferred unmasked-handler:10:3 say-threads",
                  {.environment = {{"NAGLE_LOG", "stderr"}}});
  const Result result = session.finish();
  EXPECT_EQ(result.out, "1");
  EXPECT_THAT(result.err, HasSubstr("cannot start (the program may be in a signal handler)"));
}

TEST(DeadlineThread, IsWarnedOfWhenItCannotStartForLong) {
  Session session(kBuffer, kInChild + "block-sigchld write-for:10:2000");
  session.peer().receive_all();
  EXPECT_THAT(session.finish().err, HasSubstr("writes pass unjoined"));
}

TEST(DeadlineThread, ServesAProgramThatBlocksSignalsOrHasAnUndeferredHandler) {
  for (const std::string steps : {"block-sigchld", "catch-undeferred", "block-sigchld thread:10:6",
                                  "block-sigchld sleep:400000", "close block-sigchld socket connect:PORT"}) {
    EXPECT_EQ(said(kBuffer, "connect:PORT " + steps + " write:10:3 say-threads"), "2") << steps;
  }
  for (const std::string step : {"block-sigchld", "catch-undeferred"})
    EXPECT_EQ(said(kBuffer, step + " connect:PORT write:10:3 say-threads"), "2") << step;
  EXPECT_TRUE(buffers_after("block-sigchld sleep:400000"));
  EXPECT_EQ(said(kBuffer, "connect-in-masked-thread:PORT say-threads"), "2");
}

TEST(DeadlineThread, ServesDdWhoseHandlerIsUndeferredOnAnInheritedSocket) {
  const Listener listener;
  const Result result = Scratch().sh(fmt::format(
      "NAGLE_POLICY={} NAGLE_LOG=stderr LD_PRELOAD=$LIBNAGLE dd if=/dev/zero bs=10 count=2000 >/dev/tcp/127.0.0.1/{}",
      kCork, listener.port()));
  EXPECT_THAT(result.err, testing::Not(HasSubstr("cannot start")));
  auto peer = listener.accept();
  EXPECT_TRUE(peer.receive(20'000));
  EXPECT_LE(peer.info().tcpi_data_segs_in, 10U);
}

TEST(DeadlineThread, IsNotStartedInABareChildAndTheLogSaysWhy) {
  Session session(kBuffer, "connect:PORT _Fork:10", {.environment = {{"NAGLE_LOG", "stderr"}}});
  EXPECT_THAT(session.finish().err, HasSubstr("cannot start (this is a child of clone or _Fork)"));
}

TEST(DeadlineThread, BlocksSignalsAndEndsWithItsLastConnection) {
  Session session("coalesce=buffer", "connect:PORT write:10:3 sleep:400000 pause close pause");
  const auto in_tasks = [&session](const std::string& script) {
    return session.scratch().sh(fmt::format("cd /proc/{}/task; {}", session.pid(), script)).out;
  };
  session.await_pause();
  EXPECT_EQ(in_tasks("grep -l '^SigBlk:.fffffffe7ffbfeff' */status | wc -l"), "1\n");
  session.resume();
  EXPECT_EQ(in_tasks("for _ in {1..100}; do [[ $(ls | wc -l) == 1 ]] && break; sleep 0.1; done; ls | wc -l"), "1\n");
}

TEST(Linking, NeedsLibcAloneAndExportsOnlyItsNames) {
  const Result result = Scratch().sh(R"sh(
    objdump -p "$LIBNAGLE" | awk '$1 == "NEEDED" && $2 !~ /^ld-/ {print $2}'
    names() { nm -D --defined-only --without-symbol-versions "$1" | awk '{print $3}' | sort -u; }
    comm -23 <(names "$LIBNAGLE") <(names "$(ldd "$LIBNAGLE" | awk '/libc.so/ {print $3}')")
    nm -D --undefined-only "$LIBNAGLE" | grep -E ' (malloc|calloc|realloc|free)\b')sh");
  EXPECT_EQ(result.out, "libc.so.6\n") << result;
}

TEST(Setuid, AProgramIgnoresItsCallersEnvironment) {
  if (geteuid() != 0) GTEST_SKIP() << "making a setuid program for another user needs root";
  // The loader ignores LD_PRELOAD for such a program, so it is linked with the library.
  const Result result = Scratch().sh(R"sh(
    chmod 777 . && cp "$LIBNAGLE" . && cat >program.c <<'END'
#include <sys/auxv.h>
#include <sys/socket.h>
int main(void) { return socket(AF_INET, SOCK_STREAM, 0) < 0 ? 1 : getauxval(AT_SECURE) ? 0 : 2; }
END
    cc program.c -o program ./libnagle.so -Wl,-rpath,"$PWD" || exit
    export NAGLE_POLICY=nonsense NAGLE_LOG=$PWD/log
    ./program 2>/dev/null; rm log || exit
    chown 65534 program && chmod u+s program && ./program && ! test -e log)sh");
  if (result.status == 2) GTEST_SKIP() << "the temporary directory is mounted nosuid";
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.err, "");
}

}  // namespace
}  // namespace nagle::test
