// The answers of older kernels and of containers, which tests/programs/other_kernel.cpp gives.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// The parameter starts a program under the library, or out of its reach.
class OtherKernels : public testing::TestWithParam<const char*>, public Scratch {
 protected:
  [[nodiscard]] Result lab(const std::string& link, const std::string& kernel, const std::string& flags,
                           const std::string& python) const {
    write("client.py", "import socket, time\n" + python);
    return sh(fmt::format("nagle lab --link {} --far \"$FAR\" -- other_kernel {} nagle -v --json summary.json {} {} "
                          "python3 client.py",
                          link, kernel, flags, GetParam()),
              {{"FAR", "socat -u TCP-LISTEN:7000 /dev/null & socat -U TCP-LISTEN:7001 /dev/zero"}});
  }

  [[nodiscard]] std::string changes() const { return nlohmann::json::parse(read("summary.json"))["changes"].dump(); }
};
INSTANTIATE_TEST_SUITE_P(, OtherKernels, testing::Values("env", "env -u LD_PRELOAD"),
                         [](const auto& test) { return test.index == 0 ? "Library" : "Supervisor"; });

// A slow start fills the buffer for a while. Autotuning must still be able to grow it when the rate goes up.
TEST_P(OtherKernels, ABufferThatCannotBeUnlockedIsNeverLocked) {
  const Result result = lab("rate=100Mbit,rtt=20ms", "no-buffer-lock", "", R"py(
peer = socket.create_connection(("lab", 7000))
for _ in range(60): peer.sendall(bytes(60000)), time.sleep(0.02)
before = peer.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
peer.sendall(bytes(8 << 20))
print(peer.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) > before))py");
  EXPECT_EQ(result.out, "True\n") << result;
  EXPECT_THAT(result.err + changes(), Not(HasSubstr("sndbuf")));
}

// The summary names a limit only after it has held for most of a second, in periods of half a second.
TEST_P(OtherKernels, AFixedBufferIsNeitherReportedAsCuredNorGivenAdviceThatFails) {
  const Result result = lab("rate=100Mbit,rtt=40ms", "no-buffer-lock", "", R"py(
peer = socket.socket()
peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32768)
peer.connect(("lab", 7000))
for _ in range(130): peer.sendall(bytes(65536)))py");
  EXPECT_THAT(result.err, HasSubstr("SO_BUF_LOCK"));
  EXPECT_THAT(result.err + changes(), AllOf(Not(HasSubstr("sndbuf=")), Not(HasSubstr("\"sndbuf"))));
}

TEST_P(OtherKernels, AClampThatCannotBeTrustedIsNotUsedAndThatIsSaidOnce) {
  for (const auto& [kernel, cause] :
       {std::pair{"idle-clamp", "ignores TCP_WINDOW_CLAMP"}, {"capping-clamp", "can hang"}}) {
    for (const std::string policy : {"download=1Mbit", "background"}) {
      const Result result = lab("rate=40Mbit,rtt=10ms,queue=400", kernel, "-p " + policy, R"py(
peer = socket.create_connection(("lab", 7001))
time.sleep(0.2)  # which shuts the window
print(len(peer.makefile("rb").read(2 << 20))))py");
      EXPECT_EQ(result.out, "2097152\n") << result;
      EXPECT_THAT(result.err, AllOf(HasSubstr(cause), HasSubstr("to the sender"), Not(HasSubstr("was clamped"))));
      EXPECT_EQ(result.err.find(cause), result.err.rfind(cause)) << result;
      EXPECT_THAT(changes(), Not(HasSubstr("download")));
    }
  }
}

}  // namespace
}  // namespace nagle::test
