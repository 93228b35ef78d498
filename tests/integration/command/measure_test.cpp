#include <nlohmann/json.hpp>

#include "transfer.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using MeasureCommand = WithSink;

json variants_in(const Result& result) { return json::parse(result.out).at("variants"); }

/// A script's line that succeeds if the sink has gone.
const std::string kSinkIsGone = "\n[[ -s port.pid && ! -e /proc/$(<port.pid) ]]";

TEST_F(MeasureCommand, CountsWhatEachRunSentOfItsInput) {
  write("data", std::string(300'000, 'x'));
  const Result result = with_sink("nagle measure --runs 3 --input data --json - -- transfer send port");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.err, "");
  const json variants = variants_in(result);
  ASSERT_EQ(variants.size(), 3U);
  EXPECT_EQ(variants[0]["verdict"], "baseline");
  EXPECT_EQ(variants[1]["policy"], "bulk");
  EXPECT_EQ(variants[2]["policy"], "auto");
  for (const json& variant : variants) {
    EXPECT_EQ(variant["seconds"]["runs"].size(), 3U);
    EXPECT_EQ(variant["bytes_sent"], 300'000);
    EXPECT_EQ(variant["bytes_received"], 0);
    EXPECT_GE(variant["segments_sent"], 5);
    EXPECT_GE(variant["acks_received"], 1);
    EXPECT_GT(variant["cpu_seconds"], 0);
  }
}

TEST_F(MeasureCommand, EachPolicyStandsAloneAndRoundsInterleave) {
  write(".config/nagle/nagle.conf", "nagle = on\n");
  const Result result = with_sink(R"(
    NAGLE_POLICY=tos=ef nagle run -p tos=af21 -- \
      nagle measure -p tos=cs1 --warmup 1 --runs 19 -- sh -c 'transfer send port 1 >>seen' >/dev/null
    paste - - <seen | sort -u; wc -l <seen)");
  EXPECT_EQ(result.out, "nodelay=1 tos=32\tnodelay=1 tos=8\nnodelay=1 tos=8\tnodelay=1 tos=32\n40\n") << result;
}

TEST_F(MeasureCommand, ACeilingOnTheRateComesOutSlower) {
  const Result result = with_sink("nagle measure -p max_rate=8Mbit,mss=1400 --json - -- transfer send port 1500000");
  const json capped = variants_in(result).at(1);
  EXPECT_EQ(capped["verdict"], "slower") << result;
  EXPECT_LT(capped["bytes_per_second"], 1.2e6);
}

TEST_F(MeasureCommand, PrepareRunsBeforeEachRunWithoutTheLibrary) {
  const Result result = sh(R"(
    nagle measure --runs 2 --warmup 1 --prepare 'printf "p$LD_PRELOAD" >>log' -- sh -c 'printf r >>log')");
  EXPECT_EQ(read("log"), "prprprprprprprprpr") << result;
  EXPECT_THAT(result.err, HasSubstr("no TCP connection was seen"));
}

TEST_F(MeasureCommand, WarnsWhenARepeatedRsyncSendsLess) {
  write("rsyncd.conf", "use chroot = no\n[copy]\nread only = no\npath = " + path("copy") + "\n");
  // As root the daemon would become nobody, who cannot enter this directory.
  const std::string measure = R"(
    ((EUID)) || printf 'uid = 0\ngid = 0\n' >>rsyncd.conf
    mkdir -p copy; head -c 200000 /dev/urandom >data
    socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork EXEC:'rsync --daemon --config=rsyncd.conf',nofork 2>log &
    until port=$(grep -soPm1 'listening on.*:\K\d+' log); do sleep 0.05; done
    measure() { nagle measure --runs 2 "$@" -- rsync -t data "rsync://127.0.0.1:$port/copy/"; }
    measure )";
  const Result repeated = sh(measure);
  EXPECT_THAT(repeated.err, AllOf(HasSubstr("the bytes differ between runs"), HasSubstr("--prepare"))) << repeated;
  const Result prepared = sh("rm log" + measure + "--prepare 'rm copy/data' && cmp data copy/data");
  EXPECT_EQ(prepared.status, 0) << prepared;
  EXPECT_EQ(prepared.err, "");
}

TEST_F(MeasureCommand, AFailedRunIsReportedWithItsStderrAndNeverTimed) {
  const Result result = with_sink(R"(nagle measure --runs 3 -p bulk -p tos=ef --json - -- \
    sh -c 'transfer send port 1 | grep -q nodelay=1 || { echo too polite >&2; exit 3; }')");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("under bulk: the command ended with exit status 3:\n    too polite"));
  const json variants = variants_in(result);
  EXPECT_EQ(variants[1]["verdict"], "failed");
  EXPECT_TRUE(variants[1]["seconds"]["runs"].empty());
  EXPECT_EQ(variants[2]["seconds"]["runs"].size(), 3U);
}

TEST_F(MeasureCommand, ScansMultiplyAndReachTheCommandThePolicyAndTheScripts) {
  const Result result = sh(R"(
    nagle measure --runs 1 --scan size=10,20 --scan 'file=port,a b;$(c)' -p 'priority=1,mss=1{size}0' \
      --prepare 'touch made-{size}-{file}' --serve 'transfer sink {file}' --json out.json --html out.html \
      -- transfer send {file} {size})");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("Best of all: "));
  EXPECT_TRUE(std::filesystem::exists(path("made-20-a b;$(c)")));
  EXPECT_THAT(read("out.html"), HasSubstr("Time by size"));
  const json variants = json::parse(read("out.json"))["variants"];
  ASSERT_EQ(variants.size(), 8U);
  EXPECT_EQ(variants[7]["scan"], (json{{"size", "20"}, {"file", "a b;$(c)"}}));
  EXPECT_EQ(variants[7]["policy"], "priority=1,mss=1200");
  EXPECT_EQ(variants[7]["bytes_sent"], 20);
  EXPECT_EQ(variants[7]["server"]["bytes_received"], 20);
}

TEST_F(MeasureCommand, WaitsForASlowServerUnderEachPolicyAndEndsIt) {
  const Result result = sh(R"(
    nagle measure --runs 1 --serve 'echo $NAGLE_POLICY >>log; sleep 0.3; transfer sink port' -- transfer send port 1 \
      >/dev/null || exit; sort log; ls tmp)" +
                           kSinkIsGone);
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.out, "auto\nbulk\noff\n");
}

TEST_F(MeasureCommand, EndsAServerThatBecameADaemonAndIgnoresTerm) {
  const Result result = sh(R"(
    nagle measure --runs 1 --serve 'trap "" TERM; setsid -f transfer sink port' -- transfer send port 1 || exit)" +
                           kSinkIsGone);
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(MeasureCommand, CountsTheServersCpuApartAndWithoutItsStartUp) {
  write("burn", "(ulimit -t 1; while :; do :; done)\n");
  write("server", "sh burn; mkfifo go done; transfer sink port & cat go; sh burn; : >done; wait\n");
  const Result result =
      sh("nagle measure -p bulk --runs 1 --json - --prepare 'rm -f go done' --serve 'sh server' -- sh -c ': >go; cat "
         "done'");
  ASSERT_EQ(result.status, 0) << result;
  const json variant = variants_in(result).at(0);
  EXPECT_NEAR(variant["server"]["cpu_seconds"].get<double>(), 1, 0.4);
  EXPECT_LT(variant["cpu_seconds"], 0.4);
}

TEST_F(MeasureCommand, AServerThatDiesIsReportedWithItsOutput) {
  const Result result = sh("nagle measure --serve 'echo no such port >&2; exit 4' -- touch ran");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("--serve ended with exit status 4 before it listened:\n    no such port"));
  EXPECT_FALSE(std::filesystem::exists(path("ran")));
}

TEST_F(MeasureCommand, AnInterruptLeavesNoProcessAndNoFile) {
  for (const auto& [signal, status] : std::map<std::string, std::string>{{"INT", "130\n"}, {"TERM", "143\n"}}) {
    const Result result = sh(R"(
      rm -f sleeper
      env --default-signal=INT nagle measure --serve 'transfer sink port' -- sh -c 'sleep 200 & echo $! >sleeper; wait' &
      until [[ -s sleeper ]]; do sleep 0.05; done
      kill -$SIGNAL $!; wait $!; echo $?; ls tmp
      while grep -qs '(sleeping)' /proc/$(<sleeper)/status; do sleep 0.05; done)" +
                                 kSinkIsGone,
                             {{"SIGNAL", signal}});
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_EQ(result.out, status);
  }
}

TEST_F(MeasureCommand, TheServerEndsEvenIfNagleIsKilled) {
  const Result result = sh(R"(
    nagle measure --serve 'transfer sink port' -- sh -c 'kill -KILL $PPID'
    timeout 20 tail -s 0.05 --pid $(<port.pid) -f /dev/null)" +
                           kSinkIsGone);
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(MeasureCommand, ShowsProgressOnATerminalOnly) {
  EXPECT_THAT(sh("TERM=xterm script -qec 'nagle measure --runs 2 -- true' /dev/null").out,
              HasSubstr("] run 2 of 2: bulk"));
  EXPECT_THAT(sh("TERM=xterm nagle measure --runs 2 -- true 2>&1").out, Not(HasSubstr("run 2 of 2")));
}

TEST_F(MeasureCommand, WarnsOfASettingThatTheKernelRefuses) {
  EXPECT_THAT(sh("nagle measure --runs 1 -p congestion=absent -- true").err, HasSubstr("congestion=absent is refused"));
}

TEST_F(MeasureCommand, BadInputStartsNothing) {
  struct Case {
    std::string flags;
    int status;
    std::string message;
  };
  for (const auto& [flags, status, message] :
       std::vector<Case>{{"-p bulk -p losy", 2, "did you mean 'lossy'"},
                         {"-p ''", 2, "empty"},
                         {"-p 'mss={m}' --scan m=1200,big", 2, "'big'"},
                         {"--runs 0", 2, "from 1 to"},
                         {"--runs many", 2, "'many' is not a whole number"},
                         {"--scan size=1,2", 2, "{size} is not in the command"},
                         {"--json out --html out", 2, "a file each"},
                         {"--input missing", 1, "No such file"},
                         {"--input <(echo)", 1, "is a stream"},
                         {"--json missing/out.json", 1, "cannot write missing/out.json"},
                         {"--prepare 'echo full >&2; false'", 1, "--prepare ended with exit status 1:\n    full"}}) {
    const Result result = sh("nagle measure " + flags + " -- touch ran");
    EXPECT_EQ(result.status, status) << result;
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_FALSE(std::filesystem::exists(path("ran"))) << flags;
  }
}

}  // namespace
}  // namespace nagle::test
