// backlog, idle_timeout, family and udp_rcvbuf on the programs that people reported. `bench/run keys` has the times.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Faults : public testing::Test, public Scratch {
 protected:
  [[nodiscard]] Result lab(const std::string& script) const {
    write("script", "source \"$FAULTS\"\n" + script);
    return sh("nagle lab -- bash script", {{"FAULTS", source_path("tests/programs/faults.sh")}});
  }
};

// The server is stopped while they call, so that its speed does not matter.
TEST_F(Faults, StatusAndTheSummaryNameBacklogAndTheAdviceEndsTheDrops) {
  const Result result = lab(R"sh(
    nagle --json summary.json sh -c 'python3 -m http.server 8000; :' >/dev/null 2>&1 & job=$!
    await_port 8000
    server=$(pgrep -P "$(pgrep -P $job -x sh)")
    drops() { ss -Hltnm 'sport = 8000' | grep -oP ',d\K[0-9]+'; }
    call() { for _ in $(seq "$1"); do timeout 0.5 bash -c ': <>/dev/tcp/127.0.0.1/8000' & callers+=($!); done; wait "${callers[@]}"; callers=(); }
    kill -STOP $server; call 20; kill -CONT $server
    nagle status $job | tee status
    $(grep -o 'nagle attach.*' status) >/dev/null
    before=$(drops); kill -STOP $server; call 64; kill -CONT $server
    echo "new drops: $(($(drops) - before))"
    kill $server; wait $job
    jq -c '.drops[0] | [.key, .dropped > 0]' summary.json)sh");
  EXPECT_THAT(result.out, AllOf(HasSubstr("with a queue of 5"), ContainsRegex("nagle attach -p backlog=[0-9]+ [0-9]+"),
                                HasSubstr("new drops: 0\n[\"backlog\",true]")))
      << result;
}

TEST_F(Faults, BacklogLetsEveryCallerIn) {
  const Result result = lab("crowded_server nagle run -p backlog=128 >/dev/null; nstat -asz TcpExtListenOverflows");
  EXPECT_THAT(result.out, ContainsRegex("ListenOverflows +0 ")) << result;
}

TEST_F(Faults, WgetRetriesAfterIdleTimeoutAndGetsTheWholeFile) {
  const Result result = lab("stalled_download nagle -p idle_timeout=500ms");
  EXPECT_THAT(result.out, AllOf(ContainsRegex("^[0-9]"), Not(HasSubstr("never")))) << result;
  EXPECT_THAT(result.err, HasSubstr("idle_timeout has cut"));
}

TEST_F(Faults, SoDoesAGoProgram) {
  const Result result = lab(R"sh(
    start_stalling_server
    timeout 60 nagle -p idle_timeout=500ms rclone copyurl --config '' http://127.0.0.1:8001/file got && cmp data got && echo whole)sh");
  EXPECT_EQ(result.out, "whole\n") << result;
  EXPECT_THAT(result.err, HasSubstr("idle_timeout has cut"));
}

TEST_F(Faults, FamilyAsksNoQuestionAboutTheOther) {
  const Result result = lab(R"sh(
    export RES_OPTIONS='timeout:1 attempts:1'
    for policy in prefer=ipv4 family=ipv4; do rm -f page; slow_lookup nagle -p $policy >/dev/null; [[ -s page ]] && sort -u questions | xargs; done)sh");
  EXPECT_EQ(result.out, "A AAAA\nA\n") << result;
}

TEST_F(Faults, TheSummaryNamesUdpRcvbufWhichLosesNothing) {
  if (std::stol(sh("cat /proc/sys/net/core/rmem_max").out) < 4 << 20)
    GTEST_SKIP() << "net.core.rmem_max is below 4M, and a lab cannot raise it";
  const Result before = lab("paused_video nagle -v -p rcvbuf=4M");
  EXPECT_GT(std::stod(before.out), 5) << before;
  EXPECT_THAT(before.err,
              AllOf(ContainsRegex("socat \\(pid [0-9]+\\) has dropped"), HasSubstr("nagle -p udp_rcvbuf=4M CMD")));
  const Result after = lab("paused_video nagle -v -p udp_rcvbuf=4M");
  EXPECT_EQ(after.out, "0.0\n") << after;
  EXPECT_THAT(after.err, AllOf(HasSubstr("Gave UDP a receive buffer of 4M"), Not(HasSubstr("dropped"))));
}

}  // namespace
}  // namespace nagle::test
