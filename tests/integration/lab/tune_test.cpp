// `nagle tune`, `status` and `attach` with real ssh over emulated links.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class TuneInLab : public testing::Test {
 protected:
  /// $dot_ssh is the lab's throwaway ~/.ssh, which both ends share.
  [[nodiscard]] Result lab(const std::string& link, const std::string& script) const {
    scratch.write("script", "dot_ssh=$(getent passwd \"$EUID\" | head -n1 | cut -d: -f6)/.ssh\n" + script);
    return scratch.sh(fmt::format("XDG_CONFIG_HOME=$PWD/config nagle lab --link {} -- bash script", link));
  }

  void expect_refusal(const std::string& script, const testing::Matcher<std::string>& message) const {
    const Result result = lab("lan", script);
    EXPECT_EQ(result.status, 1) << result;
    EXPECT_THAT(result.err, message);
    EXPECT_EQ(result.out, "");
  }

  Scratch scratch;
};

TEST_F(TuneInLab, FindsMarkingAndSavesItUnderTheRealNameOfAnAlias) {
  scratch.write("config/nagle/nagle.conf", "# mine\n[match program=curl]\nnagle = off # stays\n");
  const Result result = lab("wifi-qos", R"(
    printf '%s\n' 'Host backup' 'HostName lab' 'IPQoS cs1' 'ControlMaster auto' "ControlPath $dot_ssh/master" >"$dot_ssh/config"
    ssh -fN backup
    nagle tune --budget 25s --save --json tune.json --html tune.html backup || exit
    nagle check --program ssh --to lab:22 >checked)");
  ASSERT_EQ(result.status, 0) << result;
  const json report = json::parse(scratch.read("tune.json"));
  EXPECT_EQ(report["policy"], "tos=none") << result;
  EXPECT_EQ(report["causes"], json::array({"marking"}));
  EXPECT_GT(report["speedup"]["low"], 1);
  EXPECT_THAT(result.out, AllOf(HasSubstr("nagle -p tos=none rsync"), HasSubstr("Host backup\n      IPQoS none"),
                                HasSubstr("ControlMaster")));
  EXPECT_EQ(scratch.read("config/nagle/nagle.conf"),
            "# mine\n[match program=curl]\nnagle = off # stays\n\n[match program=ssh host=lab port=22]\ntos = none\n");
  EXPECT_THAT(scratch.read("checked"), HasSubstr("nagle.conf:6"));
  EXPECT_THAT(scratch.read("tune.html"), AllOf(HasSubstr("<svg"), HasSubstr("tos=none")));
}

TEST_F(TuneInLab, KeepsItsBudgetAtOneMegabitAndLeavesNothingBehind) {
  const Result result = lab("rate=1Mbit,rtt=20ms,queue=30", R"(
    find "$dot_ssh/.." "$TMPDIR" >before
    timeout 14 nagle tune --budget 10s --json - lab || exit
    find "$dot_ssh/.." "$TMPDIR" | diff before - >&2 && ss -Htn state established >left)");
  ASSERT_EQ(result.status, 0) << result;
  const json report = json::parse(result.out);
  EXPECT_EQ(report["policy"], "off");
  EXPECT_NEAR(report["upload"]["bytes_per_second"], 120'000, 40'000);
  EXPECT_EQ(scratch.read("left"), "");
}

TEST_F(TuneInLab, EndsItsSshWhenTerminated) {
  const Result result = lab("dsl", R"sh(
    nagle tune lab & tune=$!
    until ss -Htn state established | awk '$2 > 20000 { found = 1 } END { exit !found }'; do sleep 0.05; done
    kill $tune; wait $tune; echo "status $?"
    while ss -Htnp | grep -q ssh; do sleep 0.05; done
    ls "$TMPDIR")sh");
  EXPECT_EQ(result.out, "status 143\n") << result;
}

TEST_F(TuneInLab, SaysThatAHostCannotBeReached) {
  expect_refusal("nagle tune --ssh 'ssh -p 9' lab",
                 AllOf(HasSubstr("cannot reach lab"), HasSubstr("Connection refused")));
}

TEST_F(TuneInLab, SaysThatALoginIsRefused) {
  expect_refusal(": >$dot_ssh/authorized_keys; nagle tune lab",
                 AllOf(HasSubstr("refused the login"), Not(HasSubstr("debug1"))));
}

TEST_F(TuneInLab, PointsToMeasureWhereOnlyBorgServeRuns) {
  expect_refusal(R"(sed -i 's/^/command="borg serve",restrict /' $dot_ssh/authorized_keys; nagle tune lab)",
                 AllOf(HasSubstr("restricted shell"), HasSubstr("nagle measure")));
}

TEST_F(TuneInLab, NeverAsksForAPassword) {
  expect_refusal(R"sh(
    ssh-keygen -q -t ed25519 -N '' -f key
    "$(command -v sshd)" -f /dev/null -h "$PWD/key" -o ListenAddress=127.0.0.1:2222 -o PidFile=none
    until ss -Htln | grep -q :2222; do sleep 0.05; done
    nagle tune --ssh 'ssh -p 2222 -o NoHostAuthenticationForLocalhost=yes -o PubkeyAuthentication=no' 127.0.0.1)sh",
                 AllOf(HasSubstr("would ask for a password"), HasSubstr("nagle measure")));
}

/// A program with a small fixed send buffer. While the size is fixed it writes only when there is room, so the
/// kernel never counts it as waiting. Afterwards it blocks, since only that makes autotuning grow a buffer.
class FixedSendBufferInLab : public TuneInLab {
 protected:
  [[nodiscard]] Result with_sink(const std::string& script) const {
    scratch.write("send.py", R"(
import ctypes, fcntl, socket, struct, sys, termios, time
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)  # PR_SET_PTRACER_ANY, for machines with Yama
sender = socket.socket()
sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
sender.connect(("lab", 9000))
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    queued, = struct.unpack("i", fcntl.ioctl(sender, termios.TIOCOUTQ, bytes(4)))
    fixed = sender.getsockopt(socket.SOL_SOCKET, 72)  # SO_BUF_LOCK
    if not fixed or queued < 0.7 * 2 * 65536:
        sender.send(bytes(14480))
    else:
        time.sleep(0.001)
print(sender.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF))
)");
    return lab("rate=100Mbit,rtt=40ms --far 'socat -u TCP-LISTEN:9000,fork,reuseaddr OPEN:/dev/null'", script);
  }
};

TEST_F(FixedSendBufferInLab, StatusNamesItAndAttachAutoLetsItGrow) {
  const Result result = with_sink(R"(
    python3 send.py 5 >size & sleep 1
    nagle status --json status.json $! && nagle attach -p auto $! && wait)");
  ASSERT_EQ(result.status, 0) << result;
  const json connection = json::parse(scratch.read("status.json")).at("connections").at(0);
  EXPECT_EQ(connection["limit"], "buffer") << result;
  EXPECT_THAT(connection["attach"].dump(), HasSubstr("sndbuf=auto"));
  EXPECT_THAT(result.out, testing::ContainsRegex("The socket's buffer lets only.*\n.*key.*\n +sndbuf +64K +auto"));
  EXPECT_GT(std::stoi(scratch.read("size")), 2 * 65536) << result;
}

TEST_F(FixedSendBufferInLab, MeasureNamesIt) {
  const Result result = with_sink("nagle measure -p sndbuf=auto --runs 1 --json - -- python3 send.py 2");
  ASSERT_EQ(result.status, 0) << result;
  const json variants = json::parse(result.out).at("variants");
  EXPECT_EQ(variants[0]["limit"], "buffer") << result;
  EXPECT_NE(variants[1]["limit"], "buffer") << result;
}

TEST_F(TuneInLab, AttachReachesAnotherNetworkNamespace) {
  const Result result = lab("lan", R"sh(
    mkfifo to from
    unshare -rn sh -c 'ip link set lo up && exec hold_connection' <to >from &
    exec 3>to 4<from
    read -r pid <&4
    nagle attach -p auto,nagle=on $pid 3>&- >&2
    exec 3>&-
    cat <&4)sh");
  EXPECT_THAT(result.out, HasSubstr("nodelay=0 tos=0 carries=1")) << result;
}

TEST_F(TuneInLab, StatusNamesLossAndItsAttachCommandCuresTheRunningUpload) {
  // Under Yama only an ancestor may attach, so the shell that starts ssh becomes `nagle attach`.
  const Result result = lab("lossy", R"sh(
    head -c 24M /dev/urandom >data
    sha256sum <data
    (
      ssh lab sha256sum <data &
      for _ in $(seq 15); do
        cure=$(nagle status $! | grep -o 'nagle attach -p congestion=bbr .*') && break
      done
      exec $cure >attached
    ) | cat)sh");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(scratch.read("attached"),
              AllOf(StartsWith("ssh (pid "), testing::ContainsRegex("congestion +cubic +bbr")));
  const std::string checksum = result.out.substr(0, result.out.find('\n') + 1);
  EXPECT_EQ(result.out, checksum + checksum);
}

}  // namespace
}  // namespace nagle::test
