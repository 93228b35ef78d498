// What `nagle tune` refuses before it logs in anywhere. The rest is tested in the lab.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;

TEST(Tune, RefusesABadBudget) {
  const Scratch scratch;
  for (const std::string budget : {"60", "soon", "1ms"}) {
    const Result result = scratch.sh("nagle tune --ssh 'touch started;:' host --budget " + budget);
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, HasSubstr("--budget: '" + budget + "'"));
  }
  EXPECT_FALSE(std::filesystem::exists(scratch.path("started")));
}

TEST(Tune, RefusesToSaveIntoABrokenConfigBeforeItMeasures) {
  const Scratch scratch;
  scratch.write(".config/nagle/nagle.conf", "# mine\nnagel = on\n");
  const Result result = scratch.sh("nagle tune --save --ssh 'touch started;:' host");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("nagle.conf:2"));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("started")));
}

TEST(Tune, SaysThatTheSshCommandIsMissing) {
  const Result result = Scratch().sh("nagle tune --ssh no-such-ssh host");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("`no-such-ssh` ended with exit status 127"));
}

TEST(Tune, HandsTheHostToSshAsOneWordThatIsNoOption) {
  const Scratch scratch;
  scratch.write("fake-ssh", "printf '%s\\n' \"$@\" >arguments; exit 255\n");
  const Result result = scratch.sh("nagle tune --ssh 'sh fake-ssh' -- '-a b; $c'");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(scratch.read("arguments"), HasSubstr("\n--\n-a b; $c\n"));
}

TEST(Tune, NamesAFlagOfTheSshCommandThatWouldKeepItFromSending) {
  for (const std::string flag : {"-n", "-N", "-f"}) {
    const Result result = Scratch().sh("nagle tune --ssh 'ssh -F none -p 9 " + flag + "' 127.0.0.1");
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_THAT(result.err, HasSubstr("--ssh: leave out " + flag));
  }
}

TEST(Tune, GivesDropbearsClientNoneOfOpenSshsOptions) {
  const Scratch scratch;
  scratch.write("client", "echo \"$@\" >>calls; exec dbclient -V\n");
  const Result result = scratch.sh("nagle tune --ssh 'sh client' host");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("Dropbear's client"));
  EXPECT_EQ(scratch.read("calls"), "-V\n");
}

TEST(Tune, GivesUpOnALoginThatNeverEnds) {
  const Result result = Scratch().sh("nagle tune --budget 2s --ssh 'sleep 1000;:' host");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("did not finish the login"));
}

}  // namespace
}  // namespace nagle::test
