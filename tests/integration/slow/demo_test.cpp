#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Result run(const std::string& script) {
  return Scratch().sh(script, {{"NAGLE_BUILD", build_path("")}, {"DEMO", source_path("examples/demo.sh")}});
}

auto shows_every_program() {
  return AllOf(HasSubstr("IPQoS"), HasSubstr("== ssh"), HasSubstr("== rsync"), HasSubstr("== borg"),
               HasSubstr("== A restore"), testing::ContainsRegex("background borg .* median ping [23][0-9] ms"),
               HasSubstr("== A chatty"), HasSubstr("nothing helps"), HasSubstr("faster"));
}

TEST(Demo, ShowsEveryProgramBeforeAndAfter) {
  const Result result = run("\"$DEMO\"");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(shows_every_program(), testing::ContainsRegex("nagle rclone [^\n]*faster"),
                                testing::ContainsRegex("sshd followed [^\n]*faster")));
}

TEST(Demo, WithoutBbrGivesTheSudoCommandAndShowsTheRest) {
  const Result result = run(R"sh(echo reno cubic >loaded
    unshare -rm sh -c 'mount --bind loaded /proc/sys/net/ipv4/tcp_available_congestion_control && "$DEMO"')sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(shows_every_program(), HasSubstr("sudo modprobe tcp_bbr"), Not(HasSubstr("loses 1%"))));
}

}  // namespace
}  // namespace nagle::test
