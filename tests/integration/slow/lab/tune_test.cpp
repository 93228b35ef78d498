// `nagle tune`, `status` and `attach` on emulated links, where a finding takes long.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/tune_lab.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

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

}  // namespace
}  // namespace nagle::test
