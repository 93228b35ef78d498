// What `nagle CMD` and `measure` count, with the library's reports and without, and what they say when some are
// missing.
#include "supervising.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST_F(Supervising, CountsBriefConnectionsOfTheLibraryExactly) {
  const Result result = with_sink(
      "nagle --json summary.json sh -c 'for n in 1 2 3; do transfer send port ${n}000; done; exit 3'; echo $? `ls "
      "tmp`");
  EXPECT_THAT(result.out, testing::EndsWith("\n3\n")) << result;
  json expected = json::parse(R"({"format": 1, "status": 3, "bytes_sent": 6000, "bytes_received": 0, "connections": 3,
      "complete": true, "changes": [{"key": "tos", "value": "none", "connections": 3}]})");
  for (const auto& [name, value] : expected.items()) EXPECT_EQ(summary().at(name), value) << name;
}

TEST_F(Supervising, TakesNoCreditForAProgramsOwnMoveToBbr) {
  if (sh("grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control").status != 0) GTEST_SKIP() << "no bbr";
  for (const std::string child : {"$PEER", "python3 -B main.py"}) {
    const Result result = with_peer("nagle --json summary.json " + child, R"(
client, server = pair()
for name in (b"reno", b"bbr"):
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, name)
    time.sleep(0.3)
    client.send(b"x"))");
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_EQ(summary()["changes"].dump(), "[]") << child;
  }
}

TEST_F(Supervising, SaysSoIfTheLibraryCouldNotReport) {
  const Result result =
      with_peer("nagle -v --json summary.json env -u NAGLE_REPORT python3 -B main.py", "ends = pair(); time.sleep(1)");
  EXPECT_THAT(result.err, AllOf(HasSubstr("2 connections was not reported"), Not(HasSubstr("Nothing was changed"))));
  EXPECT_EQ(summary()["complete"], false);
}

TEST_F(Supervising, DoesNotCallQueuedBytesSent) {
  const Result result = sh(R"sh(python3 -c '
import socket, subprocess
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
subprocess.run(["nagle", "-v", "bash", "-c",
                f"exec 3>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}; sleep 0.5; head -c 20000 /dev/zero >&3"])')sh");
  EXPECT_THAT(result.err, testing::ContainsRegex("Sent [0-8]\\.[0-9]+ KiB.* 1[0-9.]+ KiB more is still queued"));
}

/// The last bytes leave just before the kill, so only the kernel's final counters have them.
const std::string kSendsAndIsKilled = R"(
client = socket.create_connection(("127.0.0.1", int(open("port").read())))
client.setsockopt(*TOS, 0x20)
becomes(client, TOS, 0, 1)
time.sleep(0.2)
client.sendall(bytes(300000))
os.kill(os.getpid(), 9))";
const std::string kStartSink = "transfer sink port & until [[ -s port.pid ]]; do sleep 0.01; done\n";

TEST_F(Supervising, CountsAKilledChildUnderEitherDriver) {
  const std::string launch = "rm -f port.pid; " + kStartSink + "nagle --json summary.json ";
  for (const std::string child : {"$PEER", "python3 -B main.py"}) {
    const Result result = with_peer(launch + child, kSendsAndIsKilled);
    EXPECT_EQ(summary()["status"], 137) << result;
    EXPECT_EQ(summary()["bytes_sent"], 300000) << child;
    EXPECT_EQ(summary()["connections"], 1) << child;
  }
}

TEST_F(Supervising, MeasureKeepsTheCountsOfAKilledChild) {
  const Result result =
      with_peer(kStartSink + "nagle measure -p auto --runs 1 --json summary.json -- sh -c 'python3 -B main.py; true'",
                kSendsAndIsKilled);
  for (const json& variant : variants()) {
    EXPECT_EQ(variant["bytes_sent"], 300000) << result;
    EXPECT_EQ(variant["unfinished_connections"], 0);
  }
}

TEST_F(Supervising, StopsAskingABusyProgramForReportsAndSaysSo) {
  const Result result = with_peer("nagle --json summary.json python3 -B main.py", R"(
report = os.environ["NAGLE_REPORT"]
assert wait_until(lambda: pair() and not os.path.exists(report), 60))");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(summary()["complete"], false);
}

/// rclone is written in Go, and Debian's is linked dynamically: it loads the library and bypasses it.
class WithRclone : public Supervising {
 protected:
  /// `call` goes before an upload of a second's length. Its output is what ss saw of the sender, then the checksums.
  [[nodiscard]] Result upload(const std::string& call) const {
    return sh(R"sh(
      head -c 1M /dev/urandom >data; mkdir served
      rclone serve webdav --addr 127.0.0.1:0 served 2>log &
      until port=$(ss -Htlnp | awk "/pid=$!,/"' { sub(/.*:/, "", $4); print $4 }'); [[ $port ]]; do sleep 0.05; done
      while sleep 0.05; do ss -Htn --tos dport = ":$port"; done >seen &
      )sh" + call +
              R"sh( rclone -q copy -I --bwlimit 1M --webdav-url "http://127.0.0.1:$port" data :webdav: &&
      cmp data served/data)sh");
  }
};

TEST_F(WithRclone, IsDrivenFromOutsideAndCounted) {
  const Result result = upload("nagle -p tos=ef,nagle=on --json summary.json");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(read("seen"), HasSubstr("tos:0xb8"));
  EXPECT_NEAR(summary()["bytes_sent"].get<double>(), 1024 * 1024, 10'000);
  EXPECT_THAT(summary()["changes"].dump(), AllOf(HasSubstr(R"("value":"ef")"), HasSubstr(R"("value":"on")")));
}

TEST_F(WithRclone, IsMeasuredUnderEachPolicy) {
  const Result result = upload("nagle measure -p tos=ef --runs 1 --json summary.json --");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.err, Not(HasSubstr("warning")));
  EXPECT_THAT(read("seen"), AllOf(HasSubstr("tos:0xb8"), HasSubstr("tos:0 ")));
  for (const json& variant : variants()) EXPECT_NEAR(variant["bytes_sent"].get<double>(), 1 << 20, 10'000);
}

/// Another program closes connections fast, in a network namespace where that disturbs no other test. Then the command,
/// which the library does not reach, sends 300,000 bytes and ends at once.
class BesideChurn : public Supervising {
 protected:
  void SetUp() override {
    if (sh("unshare -rn ip link set lo up").status != 0) GTEST_SKIP() << "this needs user namespaces";
  }

  [[nodiscard]] Result send(const std::string& call) const {
    write("neighbour.py", R"(
from peer import *
with socket.create_server(("127.0.0.1", 7000)) as sink:
    touch("ready")
    while True:
        with sink.accept()[0] as sender:
            end = time.monotonic() + 1
            while time.monotonic() < end:
                pair()
            sender.send(b"x")
            while sender.recv(65536):
                pass)");
    write("script", "ip link set lo up; (python3 -B neighbour.py &)\nuntil [[ -e ready ]]; do sleep 0.01; done\n" +
                        call + " $PEER");
    return with_peer("unshare -rn bash script", R"(
client = socket.create_connection(("127.0.0.1", 7000))
client.recv(1)
client.sendall(bytes(300000))
os._exit(0))");
  }
};

TEST_F(BesideChurn, MeasureCountsEveryByte) {
  const Result result = send("nagle measure -p auto --runs 1 --json summary.json --");
  EXPECT_THAT(result.err, Not(HasSubstr("warning")));
  for (const json& variant : variants()) EXPECT_EQ(variant["bytes_sent"], 300000) << result;
}

TEST_F(BesideChurn, TheSummaryCountsEveryByteOrSaysThatItMayNotHave) {
  const Result result = send("nagle -v --json summary.json");
  const bool is_complete = summary().at("complete");
  EXPECT_TRUE(!is_complete || summary()["bytes_sent"] == 300000) << summary();
  EXPECT_EQ(result.err.find("Sent at least") == std::string::npos, is_complete) << result;
}

}  // namespace
}  // namespace nagle::test
