#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Examples : public testing::Test {
 protected:
  [[nodiscard]] Result sh(const std::string& script) const {
    return scratch_.sh("set -e\n" + script, {{"NAGLE_BUILD", build_path("")}, {"EXAMPLES", source_path("examples")}});
  }

  Scratch scratch_;
};

TEST_F(Examples, WithoutUserNamespacesTheDemoGivesTheSudoCommandAndShowsLoopback) {
  const Result result = sh("unshare -r sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; \"$EXAMPLES/demo.sh\"'");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("sudo " + source_path("examples/demo.sh")), HasSubstr("coalesce=buffer"),
                                HasSubstr("nothing helps"), Not(HasSubstr("== ssh"))));
}

TEST_F(Examples, TheScriptsDeliverTheirData) {
  const Result result = sh(R"sh(
    export BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes BORG_RELOCATED_REPO_ACCESS_IS_OK=yes
    head -c 100K /dev/urandom >data
    nagle lab -- "$EXAMPLES/rsync-mirror.sh" data "lab:$PWD/copy"
    cmp data copy
    borg init --encryption=none repository
    nagle lab -- "$EXAMPLES/borg-backup.sh" "ssh://lab$PWD/repository" data
    borg extract --stdout "repository::$(borg list --short repository)" | cmp data)sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.err, HasSubstr("nagle: "));
}

TEST_F(Examples, TheResticScriptDeliversItsDataUnderThePolicy) {
  scratch_.write("back-up", R"sh(
    NAGLE_POLICY=tos=0x28 "$EXAMPLES/restic-backup.sh" rest:http://lab:8000/ data &
    while kill -0 $! 2>/dev/null; do ss -Htn --tos dport = :8000 >>seen; sleep 0.02; done
    wait $!)sh");
  const Result result = sh(R"sh(
    export RESTIC_PASSWORD=secret
    head -c 100K /dev/urandom >data
    restic --repo repository init
    nagle lab --link dsl --far 'rclone serve restic --config= --addr lab:8000 repository' -- bash back-up
    restic --repo repository dump latest /data | cmp data)sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(scratch_.read("seen"), HasSubstr("tos:0x28"));
}

TEST_F(Examples, TheConfigGivesWhatItsCommentsSay) {
  const Result result = sh("nagle check --config \"$EXAMPLES/nagle.conf\" --program ssh --to 192.168.1.20:22");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("tos"));
}

TEST_F(Examples, ADamagedCopyFailsTheChecksum) {
  const Result result = sh(R"sh(
    mkdir -p source received/source; echo sent >source/data; echo sant >received/source/data
    "$EXAMPLES/support/next-transfer.sh" rsync)sh");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("checksum"));
}

TEST_F(Examples, TheWorkloadFailsWhenAByteIsChangedOnTheWay) {
  scratch_.write("meddle", "socat - TCP:lab:7000 < <(stdbuf -o0 tr x y)");
  const Result result = sh(R"sh(PATH=$PATH:$NAGLE_BUILD/examples
    nagle lab --far 'workload serve lab 7000 & socat TCP-LISTEN:7001 SYSTEM:"bash meddle"' -- workload send lab 7001 size=4K)sh");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("damaged"));
}

}  // namespace
}  // namespace nagle::test
