#include "transfer.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using RunCommand = WithSink;

TEST_F(RunCommand, AppliesTheDefaultAndOnlyWhatIsWrittenOtherwise) {
  const Result result = with_sink(R"(
    nagle run -- transfer send port 1
    nagle run -p off -- transfer send port 1
    NAGLE_POLICY=tos=cs1 nagle run -- transfer send port 1
    NAGLE_POLICY=nagle=on,tos=cs1 nagle run -p tos=ef -- transfer send port 1)");
  EXPECT_EQ(result.out, "nodelay=1 tos=0\nnodelay=1 tos=8\nnodelay=1 tos=32\nnodelay=0 tos=184\n") << result;
  EXPECT_EQ(result.err, "");
}

TEST_F(RunCommand, ARelativeConfigReachesAChildInAnotherDirectory) {
  write("my.conf", "tos = cs1\n");
  EXPECT_EQ(with_sink("nagle run --config my.conf -- sh -c 'cd / && transfer send ~/port 1'").out,
            "nodelay=1 tos=32\n");
}

TEST_F(RunCommand, ABadPolicyStartsNothing) {
  write(".config/nagle/nagle.conf", "\nsndbuff = 1M\n");
  const Result result = sh("nagle run -- echo started");
  EXPECT_EQ(result.status, 125);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, AllOf(HasSubstr("nagle.conf:2"), HasSubstr("did you mean 'sndbuf'")));
}

TEST_F(RunCommand, KeepsAnExistingPreloadAndLoadsTheLibraryOnce) {
  EXPECT_EQ(sh("LD_PRELOAD=libm.so.6 nagle run -- nagle run -- printenv LD_PRELOAD").out,
            build_path("lib/nagle-filter/libnagle.so") + ":libm.so.6\n");
}

TEST_F(RunCommand, LaunchersHandOnEveryArgument) {
  write("bin/ssh", "#!/bin/sh\nprintf '<%s>' \"${0##*/}\" \"$@\" \"${LD_PRELOAD##*/}\"\n");
  const Result result = sh(R"(
    chmod +x bin/ssh; cp bin/ssh bin/rsync; cp bin/ssh bin/borg; PATH=~/bin:$PATH
    nagle-ssh -p 22 --help -- '' 'a b'; nagle-rsync --stats; nagle-borg)");
  EXPECT_EQ(result.out,
            "<ssh><-p><22><--help><--><><a b><libnagle.so><rsync><--stats><libnagle.so><borg><libnagle.so>");
}

TEST_F(RunCommand, WorksFromAPathThatLdPreloadCannotHold) {
  const Result result = with_sink(R"(
    tree='my tools: $LIB'; mkdir -p "$tree"/{bin,lib} run
    nagle=$(command -v nagle); cp "$nagle" "$tree/bin"; cp "$LIBNAGLE" "$tree/lib"
    for twice in 1 2; do XDG_RUNTIME_DIR=~/run "$tree/bin/nagle" run -- sh -c 'transfer send port 1'; done)");
  EXPECT_EQ(result.out, "nodelay=1 tos=0\nnodelay=1 tos=0\n") << result;
}

TEST_F(RunCommand, AProgramBuiltWithAddressSanitizerRunsUnderThePolicy) {
  const Result result =
      with_sink("c++ -std=c++17 -fsanitize=address -o checked " + source_path("tests/programs/transfer.cpp") +
                " && ASAN_OPTIONS=detect_leaks=0 nagle run -- sh -c './checked send port 1'");
  EXPECT_EQ(result.out, "nodelay=1 tos=0\n") << result;
}

TEST_F(RunCommand, WarnsOfAProgramThatCannotBePreloadedAndRunsIt) {
  write("main.c", "int main(void) { return 7; }\n");
  write("go.c", "__attribute__((used, section(\".go.buildinfo\"))) char info[] = \"Go\";\n");
  ASSERT_EQ(sh(R"(cc -static -o static main.c && cc -o go main.c go.c && cc -o plain main.c &&
                  install -m 4700 plain setuid && echo "#!/usr/bin/env $HOME/static" >script && chmod +x script)")
                .status,
            0);
  for (const auto& [program, reason] : std::map<std::string, std::string>{{"static", "statically linked"},
                                                                          {"go", "Go program"},
                                                                          {"setuid", "is setuid"},
                                                                          {"script", "static is statically"}}) {
    const Result result = sh("nagle run -- ./" + program);
    EXPECT_EQ(result.status, 7) << result;
    EXPECT_THAT(result.err, AllOf(HasSubstr(reason), HasSubstr("nagle CMD")));
  }
  EXPECT_EQ(sh("nagle run -- ./plain").err, "");
}

TEST_F(RunCommand, StatsShowEachConnectionOfTheTreeWithOptionsAskedAndGranted) {
  const Result result =
      with_sink("nagle run --stats -p bulk -- sh -c 'transfer send port 100; (transfer send port 2048)'; ls tmp");
  EXPECT_EQ(result.out, "nodelay=0 tos=0\nnodelay=0 tos=0\n");
  EXPECT_THAT(result.err, AllOf(HasSubstr("2 TCP connections"), HasSubstr("-> 127.0.0.1:" + read("port")),
                                HasSubstr("sent 100 B in "), HasSubstr("sent 2.00 KiB in "),
                                HasSubstr("received 0 B in "), HasSubstr("round trip"),
                                ContainsRegex("nagle +off +on +on"), ContainsRegex("tos +0x08 +none +none")));
}

TEST_F(RunCommand, StatsShowWhatTheKernelRefused) {
  const Result result = with_sink("nagle run --stats -p congestion=absent -- transfer send port 1");
  EXPECT_THAT(result.err, AllOf(ContainsRegex("congestion +- +absent +[a-z]"), Not(ContainsRegex("absent +absent"))));
}

TEST_F(RunCommand, StatsTellAFailedConnectFromAConnection) {
  // Once the sink has gone, its port refuses.
  const Result result = with_sink("kill $!; wait; nagle run --stats -- transfer send port 1");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, Not(HasSubstr("round trip")));
}

TEST_F(RunCommand, StatsGiveTheLikelyReasonForNoConnection) {
  EXPECT_THAT(sh("nagle run --stats -- ssh -V").err,
              AllOf(HasSubstr("no TCP connection was seen"), HasSubstr("ControlPath=none")));
}

/// The command must not be able to tell whether nagle has replaced itself or stays beside it.
class Wrapping : public WithSink, public testing::WithParamInterface<const char*> {
 protected:
  [[nodiscard]] Result wrapped(const std::string& script) const {
    return sh(script, {{"RUN", std::string("nagle ") + GetParam()}});
  }
};
INSTANTIATE_TEST_SUITE_P(Run, Wrapping, testing::Values("run --", "run --stats --", "--", "-v --"));

TEST_P(Wrapping, LeavesStreamsAndExitStatusAlone) {
  const Result result = wrapped("echo in | $RUN sh -c 'cat; echo three >&3; echo err >&2; exit 42' 3>&1");
  EXPECT_EQ(result.status, 42);
  EXPECT_EQ(result.out, "in\nthree\n");
  EXPECT_THAT(result.err, testing::StartsWith("err\n"));
}

TEST_P(Wrapping, GivesTheStatusesOfEnvForWhatCannotRun) {
  EXPECT_EQ(wrapped("touch plain; $RUN ./plain; echo $?; $RUN ./missing; echo $?; ls tmp").out, "126\n127\n");
}

TEST_P(Wrapping, DiesOfTheSignalThatKilledTheCommand) {
  const Result result = wrapped(
      R"(python3 -c 'import subprocess, sys; print(subprocess.call(sys.argv[1:]))' $RUN sh -c 'kill -USR1 $$')");
  EXPECT_EQ(result.out, "-10\n") << result;
}

TEST_P(Wrapping, HandsOnASignal) {
  const Result result = wrapped(R"(
    $RUN sh -c 'trap "exit 9" TERM; touch ready; while sleep 0.05; do :; done' &
    until [[ -e ready ]]; do sleep 0.05; done; kill $!; wait $!)");
  EXPECT_EQ(result.status, 9) << result;
}

TEST_P(Wrapping, PassesOnIgnoredSignalsAndStillLearnsTheStatus) {
  const Result result = wrapped(R"(
    ignoring() { env --ignore-signal=HUP,CHLD "$@" grep -E '^Sig(Ign|Blk)' /proc/self/status; echo $?; }
    diff <(ignoring) <(ignoring $RUN))");
  EXPECT_EQ(result.status, 0) << result;
}

TEST_P(Wrapping, KeepsTheTerminalAndItsCtrlC) {
  write("job", "test -t 0 && test -t 1 || exit\ntrap 'exit 9' INT; touch ready; while :; do sleep 0.05; done\n");
  const Result result = wrapped(R"(
    { until [[ -e ready ]]; do sleep 0.05; done; printf '\003'; } |
      script -qec "exec env --default-signal=INT $RUN sh job" /dev/null)");
  EXPECT_EQ(result.status, 9) << result;
}

}  // namespace
}  // namespace nagle::test
