// Whose advice a run gets, from real processes.
#include "monitor/busiest.hpp"

#include <gmock/gmock.h>

#include <csignal>

#include "support/lists.hpp"
#include "support/process.hpp"
#include "support/procfs.hpp"
#include "support/shell.hpp"

namespace nagle::test {
namespace {

class Busiest : public testing::Test, public Scratch {};

TEST_F(Busiest, IsStillTheProgramThatStartedSshOnceThatHasEnded) {
  ASSERT_EQ(sh(R"sh(ln -s "$(command -v sleep)" ssh && ln -s /bin/sh restic)sh").status, 0);
  Child restic({{path("restic"), "-c", R"sh("$0" 60 & wait)sh", path("ssh")}});
  const auto last_process = [&restic] { return process_tree(restic.pid()).back(); };
  for (int tries = 0; tries < 1000 && last_process().name != "ssh"; ++tries) usleep(10'000);
  Connection connection;
  connection.owner = last_process();
  const pid_t ssh = connection.owner->pid;
  BusiestProgram busiest;
  const auto names_after_a_look = [&] {
    connection.last_traffic = connection.last.sample.time += 1s;
    busiest.read(connection);
    return map_each(busiest.lineage({}), &Invocation::name);
  };

  EXPECT_THAT(names_after_a_look(), testing::ElementsAre("ssh", "restic"));
  restic.send(SIGKILL);
  restic.wait();
  EXPECT_THAT(names_after_a_look(), testing::ElementsAre("ssh", "restic"));
  kill(ssh, SIGKILL);
}

}  // namespace
}  // namespace nagle::test
