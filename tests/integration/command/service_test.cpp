// nagle@.service. No systemd runs in a test, so its tools judge the unit, and a script runs the unit's commands.
#include <gmock/gmock.h>
#include <unistd.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;

class Service : public testing::Test, public Scratch {
 protected:
  [[nodiscard]] Result run(const std::string& shell, const std::string& script) const {
    write("script", "set -e\n" + script);
    return sh(shell + " script", {{"UNIT", source_path("packaging/systemd/nagle@.service")},
                                  {"RUN_UNIT", source_path("tests/support/systemd-unit.sh")}});
  }
};

TEST_F(Service, SystemdFindsNoFaultInItAndEnablesItWithTheServer) {
  write("root/lib/systemd/system/web.service", "[Service]\nExecStart=/bin/true\n");
  const Result result = run("bash", R"sh(
    cp "$UNIT" root/lib/systemd/system
    SYSTEMD_UNIT_PATH=$PWD/root/lib/systemd/system: systemd-analyze verify --man=no nagle@web.service 2>&1 | grep nagle || true
    systemctl --quiet --root=root enable nagle@web
    find root/etc -type l)sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.out, "root/etc/systemd/system/web.service.wants/nagle@web.service\n");
}

TEST_F(Service, EndsWithoutARestartWhileTheServerIsNotRunning) {
  if (sh("unshare -r true").status != 0) GTEST_SKIP() << "this needs user namespaces";
  EXPECT_EQ(run("unshare -r bash", R"sh("$RUN_UNIT" "$UNIT" web 0)sh").status, 7);
  EXPECT_EQ(run("bash", R"sh(grep -x 'RestartPreventExitStatus=.*\b7\b.*' "$UNIT")sh").status, 0);
}

TEST_F(Service, FollowsAGoServerAndLeavesItRunningWhenStopped) {
  if (sh("unshare -rmn true").status != 0) GTEST_SKIP() << "this needs user namespaces";
  write("etc/nagle.conf", "[match program=rclone direction=in]\ntos = 0x28\n");
  write("files/page", "served\n");
  // As root, the server belongs to another user, as most do.
  const Result result = run(geteuid() == 0 ? "AS='setpriv --reuid=65534' unshare -mn bash" : "unshare -rmn bash", R"sh(
    ip link set lo up; mount --bind etc /etc; chmod -R a+rX files
    await() { for _ in {1..1000}; do ss -Htn "${@:2}" | grep -q "$1" && return; sleep 0.01; done; return 1; }
    mount --bind files /mnt
    HOME=/mnt XDG_CONFIG_HOME= $AS rclone serve http --config= --addr 127.0.0.1:8000 /mnt & server=$!
    await :8000 --listening
    "$RUN_UNIT" "$UNIT" web $server >&2 & unit=$!
    for _ in first later; do
      exec 3<>/dev/tcp/127.0.0.1/8000
      await tos:0x28 --tos state established sport = :8000
      exec 3>&-
    done
    kill $unit; wait $unit
    curl --silent --noproxy '*' http://127.0.0.1:8000/page
    kill $server)sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("served"));
}

}  // namespace
}  // namespace nagle::test
