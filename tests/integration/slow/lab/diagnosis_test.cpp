// What `status`, `measure` and the summary say of connections whose limit is known.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::size_t times_in(std::string_view text, std::string_view part) {
  std::size_t times = 0;
  for (std::size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++times;
  return times;
}

class DiagnosisInLab : public testing::Test, public Scratch {
 protected:
  /// Both scripts have `flow`. `await FIELD N` waits until a connection's counter in `ss` has reached N.
  [[nodiscard]] Result lab(const std::string& link, const std::string& far, const std::string& script) const {
    write("flow", "#!/bin/sh\nexec python3 " + source_path("tests/programs/flow.py") + " \"$@\"\n");
    write("script", R"sh(
      set -e
      await() { until ss -Htin | grep -o "$1:[0-9]*" | awk -F: -v n="$2" '$2 >= n { ok = 1 } END { exit !ok }'; do
        sleep 0.1; ((SECONDS < 40)); done; }
    )sh" + script);
    Result result =
        sh("chmod +x flow; PATH=$PWD:$PATH nagle lab --link " + link + " ${FAR:+--far \"$FAR\"} -- bash script",
           {{"FAR", far}});
    EXPECT_EQ(result.status, 0) << result;
    return result;
  }

  /// Starts `near`, and looks at it once `ready` has ended.
  [[nodiscard]] Result status(const std::string& link, const std::string& far, const std::string& near,
                              const std::string& ready) const {
    return lab(link, far, fmt::format("{} &\n{}\nnagle status --json answer $!", near, ready));
  }

  [[nodiscard]] json answer() const { return json::parse(read("answer")); }
  [[nodiscard]] json busiest() const { return answer().at("connections").at(0); }
};

TEST_F(DiagnosisInLab, AStallAtThisEndGoesWithTheCureThatItNames) {
  const Result result = lab("rtt=4ms", "flow listen answer", R"sh(
    flow connect ask parts=2 &
    await data_segs_in 20
    nagle status --json answer $!
    eval "$(jq -r '.connections[0].attach' answer)"
    nagle status --json cured $!)sh");
  EXPECT_EQ(busiest()["limit"], "stall") << result;
  EXPECT_THAT(result.out, HasSubstr("nagle attach -p nagle=off"));
  const json cured = json::parse(read("cured"))["connections"][0];
  EXPECT_NE(cured["limit"], "stall");
  EXPECT_GT(cured["bytes_sent_per_second"], 2 * busiest()["bytes_sent_per_second"].get<double>());
}

TEST_F(DiagnosisInLab, AStallAtTheFarEndIsNamedAsTheFarEnds) {
  const Result result = status("rtt=4ms", "flow listen answer parts=2", "flow connect ask", "await data_segs_in 40");
  EXPECT_EQ(busiest()["limit"], "stall") << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("algorithm at the far end"), HasSubstr("quickack=on")));
}

TEST_F(DiagnosisInLab, AServerThatTakesItsTimeIsNoStall) {
  for (const char* pause : {"0.025", "0.04", "0.1"}) {
    const Result result = status("rtt=4ms", fmt::format("flow listen answer pause={}", pause), "flow connect ask",
                                 "await data_segs_in 5");
    EXPECT_EQ(busiest()["limit"], "idle") << result;
  }
}

TEST_F(DiagnosisInLab, MeasureNamesAStallAndSeesItGo) {
  const Result result = lab("rtt=4ms", "flow listen answer",
                            "nagle measure -p nagle=off --runs 1 --json answer -- flow connect ask parts=2 seconds=2");
  EXPECT_EQ(answer()["variants"][0]["limit"], "stall") << result;
  EXPECT_NE(answer()["variants"][1]["limit"], "stall") << result;
}

TEST_F(DiagnosisInLab, SshThroughASmallMtuIsNotBlamedOnLoss) {
  const Result result = status("dsl,mtu=1400", "", "ssh lab 'cat >/dev/null' </dev/zero", "await backoff 2");
  EXPECT_EQ(busiest()["limit"], "mtu") << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("mss=1200"), Not(HasSubstr("bbr"))));
}

TEST_F(DiagnosisInLab, AnAnswerThatVanishesOnItsWayHereIsTheMtu) {
  const Result result =
      status("dsl,mtu=1400", "flow listen answer answer=5000", "flow connect ask answer=5000", "await rcv_ooopack 1");
  EXPECT_EQ(busiest()["receive_limit"], "mtu") << result;
}

TEST_F(DiagnosisInLab, ADownloadOfWhichNothingArrivesIsNotGuessedAt) {
  const Result result = lab("dsl,mtu=1400", "flow listen answer answer=100000 request=1", R"(
    nagle -v --json answer curl -s --max-time 3 http://lab:9000/ || true)");
  EXPECT_EQ(answer()["receive_limit"], "idle");
  EXPECT_THAT(result.err, AllOf(HasSubstr("Nothing has moved"), HasSubstr("mss=1200")));
}

TEST_F(DiagnosisInLab, AHandshakeWithoutAnAnswerIsUnreachable) {
  const Result result = lab("loss=100%", "", R"(
    nagle -v --json summary curl -s --max-time 4 http://lab:9000/ &
    until [[ $(ss -Htn state syn-sent) ]]; do sleep 0.05; done
    nagle status --json answer $!
    wait $! || true)");
  EXPECT_EQ(busiest()["limit"], "unreachable") << result;
  EXPECT_THAT(result.out, HasSubstr("connect_timeout="));
  EXPECT_EQ(json::parse(read("summary"))["limit"], "unreachable") << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("No connection was made"), HasSubstr("connect_timeout=")));
}

TEST_F(DiagnosisInLab, MeasureSaysWhyACommandTimedOut) {
  const Result result =
      lab("loss=100%", "", "! nagle measure -p off --runs 1 -- curl -s --max-time 4 http://lab:9000/");
  EXPECT_THAT(result.out + result.err, AllOf(HasSubstr("handshake gets no answer"), HasSubstr("connect_timeout=")));
}

TEST_F(DiagnosisInLab, APathThatGoesDeadIsADeadPeer) {
  const Result result = status("dsl,at=3s,loss=100%", "flow listen read", "flow connect write", "await backoff 2");
  EXPECT_EQ(busiest()["limit"], "dead-peer") << result;
  EXPECT_THAT(result.out, HasSubstr("nagle attach -p user_timeout="));
}

TEST_F(DiagnosisInLab, ALossyDownloadNeedsTheFarEndToChange) {
  const Result result =
      status("lossy,loss=2%", "flow listen write", "flow connect read", "await rcv_ooopack 60; sleep 1");
  EXPECT_EQ(busiest()["receive_limit"], "loss") << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("On the far end"), HasSubstr("nagle attach --follow")));
}

TEST_F(DiagnosisInLab, ADownloadWithASmallBufferNeedsThisEndToChange) {
  const Result result = status("rate=50Mbit,rtt=60ms", "flow listen write", "flow connect read rcvbuf=32768",
                               "await bytes_received 400000");
  EXPECT_EQ(busiest()["receive_limit"], "buffer") << result;
  EXPECT_THAT(result.out, HasSubstr("nagle -p rcvbuf=auto CMD"));
}

TEST_F(DiagnosisInLab, ASlowSenderIsNotBlamedOnPacketsThatChangePlaces) {
  const Result result = status("rate=30Mbit,rtt=40ms,jitter=500us", "flow listen write rate=200000 size=8000",
                               "flow connect read", "await bytes_received 200000");
  EXPECT_EQ(busiest()["receive_limit"], "sender") << result;
}

TEST_F(DiagnosisInLab, AFullLinkGivesItsDelayAndOffersBackground) {
  for (const auto& [far, near, field] : {std::tuple("read", "write", "limit"), {"write", "read", "receive_limit"}}) {
    const Result result = status("rate=4Mbit,rtt=20ms,queue=80", fmt::format("flow listen {}", far),
                                 fmt::format("flow connect {}", near), "await 'bytes_[ar][ce][a-z]*ed' 1500000");
    EXPECT_EQ(busiest()[field], "link") << result;
    EXPECT_THAT(busiest()["queue_seconds"].get<double>(), AllOf(testing::Gt(0.04), testing::Lt(0.3))) << result;
    EXPECT_THAT(result.out, AllOf(ContainsRegex("adds [0-9.]+ ms"), HasSubstr("--follow -p background")));
  }
}

TEST_F(DiagnosisInLab, ConnectionsThatShareALinkGetItsTotalOnce) {
  const Result result = status("rate=8Mbit,rtt=20ms,queue=100", "flow listen read", "flow connect write connections=4",
                               "await bytes_acked 600000");
  EXPECT_THAT(result.out, ContainsRegex("full at [678]\\.[0-9]+ Mbit/s, the total of 4 connections"));
  EXPECT_EQ(times_in(result.out, "full at"), 1) << result;
  EXPECT_EQ(times_in(result.out, "background"), 1) << result;
}

TEST_F(DiagnosisInLab, AWriterThatFillsACoreIsNotAFullLink) {
  // Time that a hypervisor takes from a running thread is not counted, but a second thread's wait for the core is.
  const Result result = status("rate=200Mbit,rtt=2ms", "flow listen read",
                               "flow connect write spin=1 rival=1 rate=3000000", "await bytes_acked 1000000");
  EXPECT_EQ(busiest()["limit"], "cpu") << result;
}

TEST_F(DiagnosisInLab, AShortRsyncDoesNotFillALink) {
  const Result result = lab("rate=100Mbit,rtt=40ms", "", R"(
    head -c 512K /dev/urandom >data
    nagle -v --json answer rsync data "lab:$PWD/copy"
    cmp data copy)");
  EXPECT_NE(answer()["limit"], "link") << result;
  EXPECT_THAT(result.err, Not(HasSubstr("link is full")));
}

TEST_F(DiagnosisInLab, DropbearsWindowGoesWithTheFlagThatItNames) {
  const Result result = lab("rate=40Mbit,rtt=50ms", R"(
    dropbearconvert openssh dropbear /run/nagle-lab/host_key key
    dropbear -F -E -r key -P pid -p 2222 & dropbear -F -E -r key -P wide.pid -p 2223 -W 1048576)",
                            R"sh(
    ssh -p 2222 lab 'cat >/dev/null' </dev/zero &
    await bytes_acked 200000
    nagle status --json answer $!
    kill $!
    ssh -p 2223 lab 'cat >/dev/null' </dev/zero &
    await bytes_acked 5000000
    nagle status --json cured $! >/dev/null)sh");
  EXPECT_EQ(busiest()["limit"], "ssh-window") << result;
  EXPECT_THAT(result.out, HasSubstr("dropbear -W 1048576"));
  const json cured = json::parse(read("cured"))["connections"][0];
  EXPECT_NE(cured["limit"], "ssh-window");
  EXPECT_GT(cured["bytes_sent_per_second"], 2 * busiest()["bytes_sent_per_second"].get<double>());
}

TEST_F(DiagnosisInLab, AnOrdinaryUserOnAServerLearnsThatSshdsSocketsAreAnothers) {
  if (geteuid() != 0) GTEST_SKIP() << "only root's lab has a second user";
  const Result result = lab("dsl", "", R"sh(
    cp "$(command -v nagle)" . && chmod 755 . nagle
    ssh lab "cd $PWD; cat /dev/zero & setpriv --reuid=65534 --regid=65534 --clear-groups ./nagle status >seen
             kill \$!" >/dev/null)sh");
  EXPECT_THAT(read("seen"), AllOf(HasSubstr("1 connection of another user"), HasSubstr("sshd's sockets are root's"),
                                  HasSubstr("sudo nagle status"), Not(HasSubstr("No TCP connections"))))
      << result;
}

TEST_F(DiagnosisInLab, WatchFitsATerminalAndGivesItBack) {
  const Result result = lab("rate=8Mbit,rtt=20ms,queue=100", "flow listen read", R"sh(
    flow connect write connections=3 &
    export LC_ALL=C.UTF-8
    tmux() { command tmux -S tmux.socket -f /dev/null "$@"; }
    shows() { until tmux capture-pane -p >screen && grep -q "$1" screen; do sleep 0.1; ((SECONDS < 40)); done; }
    tmux new-session -d -x 80 -y 24 "echo earlier text; trap : INT; stty -g >before; for end in q interrupt; do
      nagle status --watch $!; echo \$end: \$?; stty -g >after.\$end; read; done"
    shows 'link  *\(▁\|▂\|▃\|▄\|▅\|▆\|▇\|█\)\{3\}'
    cp screen watched
    tmux send-keys q
    shows 'q: 0'
    tmux send-keys Enter
    shows 'q quits'
    tmux send-keys C-c
    shows 'interrupt: 130'
    until [[ -s after.interrupt ]]; do sleep 0.1; done
    cmp before after.q && cmp before after.interrupt
    tmux display -p 'cursor #{cursor_flag}, alternate #{alternate_on}')sh");
  EXPECT_THAT(read("watched"), ContainsRegex("python[0-9.]* +198.18.0.2 +3 +[0-9.]+ +0 +link"));
  EXPECT_THAT(read("screen"), AllOf(HasSubstr("earlier text"), Not(HasSubstr("history"))));
  EXPECT_EQ(result.out, "cursor 1, alternate 0\n");
}

TEST_F(DiagnosisInLab, WatchPrintsPlainSnapshotsIntoAPipeUntilTheProcessEnds) {
  const Result result = lab("rate=8Mbit", "flow listen read", R"(
    flow connect write seconds=5 &
    await bytes_acked 2
    LC_ALL=C nagle status --watch --json answer $! | cat)");
  EXPECT_GE(times_in(result.out, "1 connection,"), 2) << result;
  EXPECT_THAT(result.out, AllOf(Not(ContainsRegex("[^ -~\n]")), Not(ContainsRegex("[^\n]{81}"))));
  EXPECT_THAT(result.err, HasSubstr("has ended"));
  EXPECT_EQ(times_in(read("answer"), "\n"), times_in(result.out, "in Mbit/s"));
}

}  // namespace
}  // namespace nagle::test
