// The lab's own view of /etc.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

TEST(LabFiles, StayItsOwnWhenTheMachinesAreReplaced) {
  const Scratch scratch;
  scratch.write("inside", R"sh(
    view() { cat /etc/{passwd,hosts,nsswitch.conf,ssh/ssh_config}; }
    view >before; echo >started; read -r <replaced; view | diff before - && ssh lab 'echo $HOME')sh");
  // "The machine" is a mount namespace with a copy of /etc.
  scratch.write("machine", R"sh(
    set -e
    mkdir -p etc/ssh; cp -L /etc/{passwd,group,hosts,nsswitch.conf} etc; cp -L /etc/ssh/ssh_config etc/ssh
    mount --bind etc /etc
    mkfifo started replaced
    nagle lab -- bash inside & read -r <started
    for file in etc/{passwd,hosts,nsswitch.conf,ssh/ssh_config}; do cp "$file" new; mv new "$file"; done
    echo >replaced; wait $!)sh");
  const Result result = scratch.sh("unshare -rm bash machine");
  EXPECT_EQ(result.out, "/run/nagle-lab/home\n") << result;
}

TEST(LabFiles, ANewFileInEtcIsRefusedRatherThanLost) {
  const Result result = Scratch().sh(
      "nagle lab -- sh -c 'test -w /etc || echo refused; cat /etc/os-release' >seen\n"
      "{ echo refused; cat /etc/os-release; } | diff - seen");
  EXPECT_EQ(result.status, 0) << result;
}

}  // namespace
}  // namespace nagle::test
