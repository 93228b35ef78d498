#include "transfer.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class CheckCommand : public testing::Test, public Scratch {
 protected:
  [[nodiscard]] Result check(const std::string& config, const std::string& flags = "") const {
    write("my.conf", config);
    return sh(kUnprivileged + "nagle check --config my.conf " + flags);
  }
};

TEST_F(CheckCommand, SaysWhenTheDefaultAppliesAndWhenItDoesNot) {
  EXPECT_THAT(check("").out,
              AllOf(ContainsRegex("auto +the default\n +tos=none +the default"), HasSubstr("so it gets the default")));
  EXPECT_THAT(check("", "-p sndbuf=auto").out,
              AllOf(Not(ContainsRegex("\n  tos=")), HasSubstr("in place of the default")));
  EXPECT_THAT(check("profile = off").out, HasSubstr("nothing is changed: profile off, from my.conf:1"));
}

TEST_F(CheckCommand, NamesTheLayerThatEachSettingCameFrom) {
  write(".config/nagle/nagle.conf", "profile = bulk\nmss = 1200\nmax_rate = 1Mbit\n");
  const Result result = sh("NAGLE_POLICY=max_rate=2Mbit nagle check -p tos=ef");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(ContainsRegex("nagle=on +profile bulk, from [^\n]*nagle.conf:1"),
                                ContainsRegex("mss=1200 +[^\n]*nagle.conf:2"),
                                ContainsRegex("max_rate=2Mbit +NAGLE_POLICY"), ContainsRegex("tos=ef +-p")));
}

TEST_F(CheckCommand, ShowsWhichSectionsApplyToAConnection) {
  const std::string config =
      "[match program=ssh host=*.example.org port=22]\ntos = ef\n[match address=127.0.0.0/8,::1]\ntos = cs1\n";
  EXPECT_THAT(check(config, "--program /usr/bin/ssh --to 127.0.0.1:22").out,
              AllOf(ContainsRegex("tos=cs1 +my.conf:4"), ContainsRegex("port=22 +tos=ef +no"),
                    ContainsRegex("address=127.0.0.0/8,::1/128 +tos=cs1 +yes")));
  EXPECT_THAT(check(config, "--to [::1]:80").out, ContainsRegex("tos=cs1 +my.conf:4"));
  EXPECT_THAT(check(config, "--to localhost:80").out, ContainsRegex("tos=cs1 +my.conf:4"));
  EXPECT_THAT(
      check("[match program=ssh host=*.example.org port=22]\ntos = ef", "--program ssh --to a.example.org:22").out,
      ContainsRegex("tos=ef +my.conf:2"));
}

TEST_F(CheckCommand, WarnsOfWhatThisMachineWillRefuseOrClamp) {
  const Result result = check("sndbuf = 1024M\n[match port=22]\ncongestion = absent\nmark = 1\n");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, AllOf(ContainsRegex("my.conf:1: sndbuf=1G is clamped[^\n]*wmem_max"),
                                ContainsRegex("my.conf:3: congestion=absent is refused[^\n]*modprobe"),
                                ContainsRegex("my.conf:4: mark=1 is refused[^\n]*CAP_NET_ADMIN")));
}

TEST_F(CheckCommand, WarnsThatSshOwnsTheConnectionsOfBorgAndRsync) {
  EXPECT_THAT(check("[match program=borg]\nbulk").err, AllOf(HasSubstr("my.conf:1"), HasSubstr("use program=ssh")));
  EXPECT_THAT(check("", "--program rsync").err, HasSubstr("--program ssh"));
  EXPECT_EQ(check("[match program=rsync port=873]\nbulk\n[match program=rsync,ssh]\nbulk").err, "");
}

TEST_F(CheckCommand, WarnsOfARuleThatComesAfterTheHandshake) {
  EXPECT_THAT(check("[match address=10.0.0.0/8 direction=in]\nmss = 1200").err,
              HasSubstr("my.conf:2: mss comes too late"));
  EXPECT_THAT(check("[match address=10.0.0.0/8]\nrcvbuf = auto").err, HasSubstr("or add direction=out"));
  EXPECT_EQ(check("[match port=22 direction=in]\nmss = 1200\n[match address=10.0.0.0/8 direction=out]\nmss = 1200").err,
            "");
}

TEST_F(CheckCommand, WarnsOfAKeyThatDoesNothingAlone) {
  EXPECT_THAT(check("coalesce_size = 8K").err, HasSubstr("does nothing without coalesce"));
  EXPECT_EQ(check("coalesce_size = 8K", "-p coalesce=cork").err, "");
}

TEST_F(CheckCommand, WarnsOfAProgramThatCannotBePreloaded) {
  ASSERT_EQ(sh("echo 'int main(void) {}' | cc -static -o tool -x c -").status, 0);
  EXPECT_THAT(check("", "--program ./tool").err, HasSubstr("statically linked"));
  write("my.conf", "[match program=tool]\nbulk");
  EXPECT_THAT(sh("PATH=~:$PATH nagle check --config my.conf").err, ContainsRegex("my.conf:1: .*statically linked"));
}

TEST_F(CheckCommand, SaysWhenASectionFailsOnlyForWantOfAPort) {
  EXPECT_THAT(check("[match port=22]\nlossy", "--to localhost").err, HasSubstr("names no port"));
  EXPECT_THAT(check("[match port=22]\nlossy", "--to localhost:80").err, testing::Not(HasSubstr("names no port")));
}

TEST_F(CheckCommand, RefusesBadInputWithItsPlaceAndTheNearestWord) {
  for (const auto& [flags, message] :
       std::map<std::string, std::string>{{"-p losy", "did you mean 'lossy'"},
                                          {"--to host:ssh", "port from 1 to 65535"},
                                          {"--to me@host:22", "is not HOST:PORT"},
                                          {"--progam ssh", "did you mean '--program'"}}) {
    const Result result = check("", flags);
    EXPECT_EQ(result.status, 2) << result;
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

TEST(Help, EveryCommandHasIt) {
  const Scratch scratch;
  for (const std::string command : {"run", "check", "measure", "lab", "tune", "attach", "status"}) {
    const Result result = scratch.sh("nagle " + command + " --help");
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_THAT(result.out, HasSubstr("nagle " + command + " [OPTIONS]"));
    EXPECT_EQ(scratch.sh("nagle help " + command).out, result.out);
  }
}

TEST(Help, CommonMistakesAreAnsweredWithWhatToType) {
  struct Case {
    std::string call;
    int status;
    std::string advice;
  };
  const Scratch scratch;
  scratch.write("big.tar", "data");
  for (const auto& [call, status, advice] :
       std::vector<Case>{{"mesure", 2, "did you mean 'measure'"},
                         {"version", 2, "did you mean '--version'"},
                         {"./absent", 2, "unknown command"},
                         {"-p lossy", 2, "need a command"},
                         {"--jsn out true", 2, "did you mean '--json'"},
                         {"-p losy true", 125, "did you mean 'lossy'"},
                         {"-q -v true", 125, "excludes"},
                         {"--json absent/out true", 125, "cannot write absent/out"},
                         {"attach -p bulk --config big.tar 1", 2, "--config needs --follow"},
                         {"frobnicate", 2, "use one of run, check"},
                         {"-p lossy run -- true", 2, "the command comes before '-p'"},
                         {"status --json", 2, "--json needs a value: --json FILE"},
                         {"status ssh", 2, "'ssh' is not a process id"},
                         {"attach lossy 1", 2, "nagle attach -p POLICY PID"},
                         {"check lossy", 2, "-p for a policy"},
                         {"run", 125, "nagle run -- CMD"},
                         {"run lossy -- true", 127, "a policy follows -p"},
                         {"lab lossy -- true", 127, "a link follows --link"},
                         {"measure --runs 1 -- true <big.tar", 0, "name the file with --input"}}) {
    const Result result = scratch.sh("nagle " + call);
    EXPECT_EQ(result.status, status) << call << '\n' << result;
    EXPECT_THAT(result.err, HasSubstr(advice)) << call;
  }
}

}  // namespace
}  // namespace nagle::test
