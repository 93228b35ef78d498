// What the library says, and where it keeps quiet.
#include <fcntl.h>

#include "session.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;

TEST(Messages, ABadPolicyWarnsOnceAndLeavesTheProgramUntouched) {
  const Result result =
      Session("bulk,congeston=bbr", "connect:PORT socket connect:PORT set:nodelay:1 kernel:nodelay").finish();
  EXPECT_EQ(result.out, "nodelay=1");
  EXPECT_EQ(lines_in(result.err), 1);
  EXPECT_THAT(result.err, HasSubstr("NAGLE_POLICY: unknown key 'congeston'; did you mean 'congestion'?"));
}

TEST(Messages, ABadConfigLineIsNamed) {
  EXPECT_THAT(said("", "connect:PORT", {.config = "# fine\nprofile = bluk\n"}),
              testing::ContainsRegex("nagle.conf:2: .*'bulk'"));
}

TEST(Messages, AProgramWithoutTcpOrUdpNeverReadsItsConfig) {
  EXPECT_EQ(said("", "unix write:1 say:done", {.config = "nonsense"}), "done");
}

TEST(Messages, ARefusedSettingWarnsOnceWithItsRemedy) {
  const Result result =
      Session("congestion=nonesuch,nagle=off", "connect:PORT socket connect:PORT kernel:nodelay").finish();
  EXPECT_EQ(result.out, "nodelay=1");
  EXPECT_EQ(lines_in(result.err), 1);
  EXPECT_THAT(result.err, HasSubstr("Linux has none of that name; if it is a module of your own"));
  EXPECT_THAT(result.err, HasSubstr("sudo modprobe tcp_nonesuch && echo tcp_nonesuch | sudo tee /etc/modules-load.d/"));
}

TEST(Messages, TheLogSaysWhoAskedForWhatAndWhatWasGranted) {
  Session session("bulk", "resolve connect:PORT set:tos:8", {.environment = {{"NAGLE_LOG", "HERE/log"}}});
  EXPECT_TRUE(ended_saying(session));
  EXPECT_THAT(session.scratch().read("log"),
              testing::ContainsRegex(R"(libnagle: host\[[0-9]+\]: fd [0-9]+ to 127.0.0.1:[0-9]+ \(localhost\): )"
                                     "tos: asked 0x08, set none, granted none\n"));
}

TEST(Messages, ALogThatCannotBeWrittenWarnsOnce) {
  const Result result = Session("bulk", "connect:PORT", {.environment = {{"NAGLE_LOG", "HERE/missing/log"}}}).finish();
  EXPECT_EQ(lines_in(result.err), 1);
  EXPECT_THAT(result.err, HasSubstr("NAGLE_LOG: cannot write to"));
}

TEST(Messages, ALogThatLooksLikeASwitchSaysWhereItGoes) {
  const Scratch scratch;
  const Result result = scratch.sh("NAGLE_LOG=1 LD_PRELOAD=$LIBNAGLE hold_connection </dev/null");
  EXPECT_EQ(lines_in(result.err), 1);
  EXPECT_THAT(result.err, HasSubstr("NAGLE_LOG is not a switch: the log goes to the file"));
  EXPECT_THAT(scratch.read("1"), HasSubstr("tos: asked 0x08"));
}

TEST(Messages, NothingGoesToAStderrThatIsTheConnection) {
  const Listener listener;
  Peer client = connect_to(listener.port());
  Peer served = listener.accept();
  Session session("nonsense", "use:2 write:10:3", {.environment = {{"NAGLE_LOG", "stderr"}}, .errors = served.fd()});
  served.close();
  EXPECT_TRUE(client.got_stream(30));
}

TEST(Messages, AStderrThatNobodyReadsDoesNotEndTheHost) {
  Pipe pipe;
  pipe.reader.close();
  EXPECT_EQ(said("nonsense", "default-sigpipe connect:PORT say:alive", {.errors = pipe.writer.get()}), "alive");
}

}  // namespace
}  // namespace nagle::test
