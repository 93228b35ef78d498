// `nagle CMD` and `attach --follow` on links that call for a cure.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class SupervisorInLab : public testing::Test, public Scratch {
 protected:
  void SetUp() override {
    if (sh("grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control").status != 0) GTEST_SKIP() << "no bbr";
  }

  [[nodiscard]] Result lab(const std::string& link, const std::string& far, const std::string& script) const {
    write("script", "set -e\n" + script);
    return sh("nagle lab --link " + link + " --far \"$FAR\" -- bash script", {{"FAR", far}});
  }

  [[nodiscard]] json summary() const { return json::parse(read("summary.json")); }
};

const std::string kSink = "socat -u TCP-LISTEN:9000,fork,reuseaddr OPEN:/dev/null";

TEST_F(SupervisorInLab, MovesRcloneToBbrAndSaysWhy) {
  const Result result = lab("lossy", "mkdir served; exec rclone -q serve webdav --addr :8080 served", R"(
    head -c 24M /dev/urandom >data
    while sleep 0.2; do ss -Hti dport = :8080; done >seen &
    nagle -v --json summary.json rclone -q copy --webdav-url http://lab:8080 data :webdav:
    cmp data served/data)");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(read("seen"), HasSubstr("bbr"));
  EXPECT_THAT(result.err, AllOf(ContainsRegex("[01]\\.[0-9]+% of packets.*bbr.*Mbit/s"), HasSubstr("link is full")));
  EXPECT_THAT(summary()["changes"].dump(), HasSubstr(R"("key":"congestion","value":"bbr")"));
  EXPECT_EQ(summary()["limit"], "link");
}

TEST_F(SupervisorInLab, SaysWhatTheLibraryDidForSsh) {
  const Result result = lab("lossy", kSink, R"(
    head -c 24M /dev/zero | nagle -v --json summary.json ssh -o IPQoS=cs1 lab 'cat >/dev/null')");
  EXPECT_THAT(result.err, AllOf(HasSubstr("the bulk mark"), HasSubstr("switched to bbr"),
                                ContainsRegex("of packets.*bbr.*the upload|the upload.*bbr")));
  EXPECT_GT(summary()["bytes_sent"], 24 << 20);
}

TEST_F(SupervisorInLab, NamesTheCommandForTheFarEndOfALossyDownload) {
  const Result result = lab("lossy", kSink, "nagle -v --json summary.json ssh lab head -c 2M /dev/zero >copy");
  EXPECT_THAT(result.err, HasSubstr("nagle attach --follow"));
  EXPECT_EQ(summary()["receive_limit"], "loss") << result;
  EXPECT_EQ(summary()["limit"], "idle");
}

TEST_F(SupervisorInLab, TakesBackATrialOnAConnectionThatOutlivesTheCommand) {
  // The long round trip makes the trial last, so that it is still on when the command ends.
  const Result result = lab("lossy,rtt=150ms,loss=2%", kSink, R"(
    nagle bash -c 'env -u LD_PRELOAD socat -u OPEN:/dev/zero TCP:lab:9000 &
      for _ in {1..600}; do ss -Hti | grep -q bbr && exit; sleep 0.05; done; exit 1'
    ss -Hti)");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("cubic"), Not(HasSubstr("bbr"))));
}

TEST_F(SupervisorInLab, AFollowedSshdLosesItsMarkAndGetsBbr) {
  // Under Yama only an ancestor may follow, so the shell that starts sshd becomes `nagle attach`.
  const Result result = lab("lossy", R"(/usr/sbin/sshd -D -f /run/nagle-lab/sshd_config -p 2222 -o IPQoS=cs1 &
                                        exec nagle attach --follow $!)",
                            R"(
    ssh lab 'while sleep 0.2; do ss -Hti --tos sport = :2222; done' >seen 2>&1 &
    nagle -v --json summary.json ssh -p 2222 lab head -c 24M /dev/zero | wc -c)");
  EXPECT_EQ(result.out, "25165824\n") << result;
  EXPECT_THAT(read("seen"), ContainsRegex("tos:0 [^\n]*\n[^\n]* bbr "));
  EXPECT_NE(summary()["receive_limit"], "loss") << result;
}

}  // namespace
}  // namespace nagle::test
