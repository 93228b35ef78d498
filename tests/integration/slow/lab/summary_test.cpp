// What `nagle CMD` says of real jobs whose time is known, and when it says nothing.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::Gt;
using testing::HasSubstr;
using testing::Lt;
using testing::Not;
using testing::StartsWith;

class SummaryInLab : public testing::Test, public Scratch {
 protected:
  /// Both scripts have `flow` and `jobs.sh`. `summarise CMD` leaves the JSON for summary().
  [[nodiscard]] Result lab(const std::string& link, const std::string& far, const std::string& script) const {
    write("flow", "#!/bin/sh\nexec /usr/bin/python3 " + source_path("tests/programs/flow.py") + " \"$@\"\n");
    write("script", "set -e; summarise() { nagle -v --json summary.json \"$@\"; }\n" + script);
    Result result = sh(R"sh(chmod +x flow; export PATH=$PWD:$PATH:$PROGRAMS
                            nagle lab --link "$LINK" ${FAR:+--far "$FAR"} -- bash script)sh",
                       {{"LINK", link}, {"FAR", far}, {"PROGRAMS", source_path("tests/programs")}});
    EXPECT_EQ(result.status, 0) << result;
    return result;
  }

  [[nodiscard]] json summary() const { return json::parse(read("summary.json")); }
  [[nodiscard]] double seconds(const char* part) const { return summary().at("time").at(part); }
  [[nodiscard]] double share(const char* part) const { return seconds(part) / summary()["seconds"].get<double>(); }
};

TEST_F(SummaryInLab, LeadsWithTheRoundTripsOfScp) {
  const Result result = lab("rtt=80ms", "", "jobs.sh files tree 10 1000; summarise scp -qr tree lab:$PWD/secret-name");
  EXPECT_THAT(result.err, ContainsRegex("^nagle: About [456][0-9] exchanges at 8[0-9.]+ ms took"));
  const json answer = summary();
  EXPECT_EQ(answer["limit"], "round-trips");
  EXPECT_EQ(answer["command"], "scp");
  EXPECT_EQ(answer["peers"], json{"198.18.0.2:22"});
  EXPECT_NEAR(answer["rtt_seconds"], 0.08, 0.004);
  EXPECT_THAT(answer["started"], testing::MatchesRegex("20[0-9-]{8}T[0-9:]{8}Z"));
  EXPECT_NEAR(share("unconnected") + share("moving") + share("round_trips") + share("far_end") + share("program"), 1,
              1e-6);
  EXPECT_THAT(result.err + answer.dump(), Not(HasSubstr("secret-name")));
}

TEST_F(SummaryInLab, AddsUpAHundredBriefConnections) {
  const Result result = lab("rtt=12ms", "jobs.sh serve http", R"sh(
    echo text >file
    summarise curl -s -H 'Connection: close' $(seq -f 'http://lab/file?%.0f' 100) >answers)sh");
  EXPECT_EQ(summary()["receive_limit"], "round-trips") << result;
  EXPECT_EQ(summary()["connections"], 100);
  EXPECT_THAT(seconds("round_trips"), AllOf(Gt(1.0), Lt(1.6))) << result;
}

TEST_F(SummaryInLab, StatusAndMeasureUseTheSameWord) {
  const Result result = lab("rtt=35ms", "flow listen answer", R"sh(
    nagle measure -p auto --runs 1 --json measured --html page -- flow connect ask seconds=1.5
    flow connect ask &
    until [[ $(ss -Htn state established) ]]; do sleep 0.05; done
    nagle status --json seen $!)sh");
  EXPECT_EQ(json::parse(read("seen"))["connections"][0]["limit"], "round-trips") << result;
  for (const json measured = json::parse(read("measured")); const json& variant : measured["variants"]) {
    EXPECT_EQ(variant["limit"], "round-trips") << result;
    EXPECT_GT(variant["time"]["round_trips"], 1.0);
  }
  EXPECT_THAT(read("page"), ContainsRegex("<title>round trips: 1\\.[0-9]+ s</title>"));
}

TEST_F(SummaryInLab, TellsWhichEndOfAnSshTakesItsTime) {
  std::ignore = lab("rtt=20ms", "", "summarise ssh lab 'sleep 2; echo done'");
  EXPECT_GT(seconds("far_end"), 1.8);
  std::ignore = lab("rtt=20ms", "", "(sleep 3; echo done) | summarise ssh lab cat");
  EXPECT_GT(seconds("program"), 1.5);
}

TEST_F(SummaryInLab, AServerThatStopsInMidAnswerIsNotTheProgramsFault) {
  write("answer", "printf 'HTTP/1.0 200 OK\\r\\n\\r\\n'; head -c 300000 /dev/zero; sleep 1.5");
  for (const char* timeout : {"1.2", "10"}) {
    const Result result = lab("rtt=60ms", "socat TCP-LISTEN:80,fork 'EXEC:sh answer,nofork'",
                              fmt::format("summarise curl -s -m {} -o file http://lab/ || true", timeout));
    EXPECT_GT(seconds("far_end"), 0.5) << result;
    EXPECT_LT(seconds("program"), 0.3) << result;
  }
}

TEST_F(SummaryInLab, DoesNotAdviseWhatTheEnvironmentsPolicyDoes) {
  const Result result =
      lab("loss=100%", "", "NAGLE_POLICY=connect_timeout=3500ms summarise curl -s http://lab/ || true");
  EXPECT_EQ(summary()["limit"], "unreachable") << result;
  EXPECT_EQ(summary()["advice"], json::array());
}

TEST_F(SummaryInLab, TheRecipeReadsAHistory) {
  const Result result = lab("rtt=60ms", "",
                            fmt::format(R"sh(
    jobs.sh files tree 8 1000
    for night in 1 2; do nagle --json-append ~/mirror.jsonl scp -qr tree lab:$PWD/copy; done
    sed -n '/^tail -n 7/,/^tail -n 1/p' {} | bash -e)sh",
                                        source_path("docs/recipes.md")));
  EXPECT_THAT(result.out,
              ContainsRegex("^(20[^ ]+Z  status 0  [0-9] s, [0-9] of them round_trips  round-trips\n){2}.*tar -c"));
}

TEST_F(SummaryInLab, BlamesTheTimeBeforeTheFirstConnection) {
  const Result result = lab("rtt=20ms", "jobs.sh serve http", "summarise sh -c 'sleep 1.5; curl -s http://lab/script'");
  EXPECT_THAT(result.err, AllOf(StartsWith("nagle: The time before the first connection"), Not(HasSubstr("too thin"))));
  EXPECT_GT(share("unconnected"), 0.9);
}

TEST_F(SummaryInLab, AReaderThatPausesIsNoFullLink) {
  write("reader.py", R"(
import socket, time
listener = socket.create_server(("", 9000))
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 200000)
peer = listener.accept()[0]
while time.sleep(0.01) or peer.recv(1 << 20):
    if time.monotonic() % 2 > 1: time.sleep(2 - time.monotonic() % 2))");
  const Result result = lab("rate=40Mbit,rtt=5ms", "python3 reader.py", "summarise flow connect write seconds=4");
  EXPECT_EQ(summary()["limit"], "receiver") << result;
  EXPECT_THAT(seconds("far_end"), AllOf(Gt(1.4), Lt(2.8))) << result;
  EXPECT_THAT(result.err, Not(HasSubstr("link is full")));
}

TEST_F(SummaryInLab, GivesThePathsLossAndNotTheSendersOvershoot) {
  const Result result =
      lab("rate=40Mbit,rtt=30ms,loss=0.3%,queue=40", "flow listen read", "summarise flow connect write seconds=5");
  EXPECT_THAT(summary()["loss"].get<double>(), AllOf(Gt(0.0015), Lt(0.006))) << result;
}

TEST_F(SummaryInLab, CreditsTheCureOfParamikosStall) {
  write("client.py", R"(
import paramiko
client = paramiko.SSHClient()
client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
client.connect("lab", key_filename="/run/nagle-lab/home/.ssh/id_ed25519")
for _ in range(60): client.exec_command("true")[1].read())");
  const Result result = lab("rtt=4ms", "", "summarise /usr/bin/python3 -W ignore client.py");
  EXPECT_THAT(result.err, AllOf(HasSubstr("ured a stall"), Not(HasSubstr("Nothing was changed"))));
  EXPECT_NE(summary()["limit"], "stall");
}

TEST_F(SummaryInLab, SaysThatBackgroundGaveWayAndAtWhatCost) {
  const Result result = lab("rate=20Mbit,rtt=20ms,queue=200", "flow listen read", R"sh(
    (sleep 3; flow connect write seconds=3) &
    summarise -p background flow connect write seconds=7)sh");
  EXPECT_THAT(result.err, ContainsRegex("gave way for [1-4]\\.[0-9]+ s, which cost about [1-4]\\.[0-9]+ s"));
}

TEST_F(SummaryInLab, NamesAnSshMasterWithALineThatReachesIt) {
  const Result result = lab("rate=40Mbit,rtt=4ms", "", R"sh(
    ssh -N -M -S master lab & echo $! >pid
    until [[ -S master ]]; do sleep 0.05; done
    upload() { head -c 2M /dev/zero | nagle "$@" ssh -S master lab 'cat >/dev/null'; }
    upload --json summary.json 2>unlimited
    nagle -p upload=8Mbit ssh -S master lab sleep 0.3 2>>unlimited
    upload -q -p upload=8Mbit 2>quiet
    upload -p upload=8Mbit 2>warning
    $(grep -o 'nagle attach[^`]*' warning) >attached &
    until [[ -s attached ]]; do sleep 0.05; done
    upload --json held.json)sh");
  const std::string pid = std::to_string(std::stoi(read("pid")));
  EXPECT_THAT(summary()["advice"].dump(), AllOf(HasSubstr("ssh (pid " + pid), HasSubstr("attach --follow " + pid)));
  EXPECT_EQ(read("unlimited") + read("quiet"), "");
  EXPECT_THAT(read("warning"), HasSubstr("upload=8Mbit does not hold what ssh (pid " + pid));
  EXPECT_GT(json::parse(read("held.json"))["seconds"], 1.5) << result;
}

TEST_F(SummaryInLab, NamesADaemonButNotAServerThatOnlyAnswers) {
  const Result result = lab("rate=40Mbit,rtt=4ms", "jobs.sh serve http", R"sh(
    head -c 3M /dev/urandom >file
    socat UNIX-LISTEN:daemon,fork TCP:lab:80 &
    rclone -q --config rclone.conf serve http --addr 127.0.0.1:81 --http-url http://lab :http: & echo $! >pid
    rclone -q --config rclone.conf serve http --addr 127.0.0.1:82 . &
    until (($(ss -Hltn | wc -l) == 2)); do sleep 0.05; done
    nagle -v curl -s --unix-socket daemon http://lab/file 2>unix | cmp - file
    nagle -v curl -s http://127.0.0.1:81/file 2>proxied | cmp - file
    nagle -v curl -s --limit-rate 5M http://127.0.0.1:82/file 2>served | cmp - file)sh");
  EXPECT_THAT(read("unix"), AllOf(HasSubstr("socat (pid"), HasSubstr("nagle attach --follow"))) << result;
  EXPECT_THAT(read("proxied"), HasSubstr(fmt::format("nagle attach --follow {}", std::stoi(read("pid")))));
  EXPECT_THAT(read("served"), AllOf(HasSubstr("received 3.00 MiB"), Not(HasSubstr("pid"))));
}

TEST_F(SummaryInLab, FitsATerminalAndLeavesAnInteractiveSshAlone) {
  const Result result = lab("rtt=60ms", "flow listen answer", R"sh(
    jobs.sh files tree 6 1000
    (for key in $(seq 20); do sleep 0.1; printf ' '; done; echo exit; sleep 1) | script -qec 'nagle ssh lab' typed >shown
    script -qec "stty cols 60; nagle scp -qr tree lab:$PWD/copy" typescript </dev/null | tr -d '\r' >summary
    flow connect ask &
    until [[ $(ss -Htn state established) ]]; do sleep 0.05; done
    script -qec "stty cols 72; nagle status $!" typescript </dev/null | tr -d '\r' >status)sh");
  EXPECT_THAT(read("shown"), AllOf(HasSubstr("Connection to lab closed"), Not(HasSubstr("nagle:")))) << result;
  EXPECT_THAT(read("summary"), AllOf(HasSubstr("tar -c DIR | ssh HOST tar -x"), Not(ContainsRegex("[^\n]{61}"))));
  EXPECT_THAT(read("status"), AllOf(HasSubstr("round-trips"), Not(ContainsRegex("[^\n]{73}"))));
}

}  // namespace
}  // namespace nagle::test
