// `nagle tune`, `status` and `attach` with real ssh over emulated links.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/tune_lab.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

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
