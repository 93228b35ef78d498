// The released interface, which a later change must not drop. See tests/released/README.md.
#include "support/released.hpp"

#include <fmt/format.h>

#include "transfer.hpp"

namespace nagle::test {
namespace {

class Released : public WithSink {
 protected:
  /// The settings that `nagle check` shows as being in force, on one line.
  [[nodiscard]] std::string settings(const std::string& flags, const std::string& variables = "") const {
    const Result result = sh(fmt::format(
        "set -o pipefail; {} nagle check {} | awk '/^$/ {{ done = 1 }} !done && /^  / {{ print $1 }}' | xargs",
        variables, flags));
    EXPECT_EQ(result.status, 0) << result;
    return result.out.substr(0, result.out.find('\n'));
  }
};

TEST_F(Released, TheExampleConfigGivesTheSameSettings) {
  const std::string config = "--config " + source_path("tests/released/nagle.conf") + ' ';
  // A section that matches by address makes `check` resolve a name, so those cases use the config without that one.
  ASSERT_EQ(sh("sed '/address=192/,+1d' " + source_path("tests/released/nagle.conf") + " >by-name").status, 0);
  EXPECT_EQ(settings(config), "nothing");
  EXPECT_EQ(settings(config + "--program ssh --to 192.168.1.20:22"), "tos=none");
  EXPECT_EQ(settings(config + "--program curl --to 192.168.1.20:22"), "nothing");
  EXPECT_EQ(settings(config + "--to 127.0.0.1:5432"), "nagle=off notsent_lowat=16K quickack=on");
  EXPECT_EQ(settings(config + "--program iperf3"), "sndbuf=auto rcvbuf=auto");
  EXPECT_EQ(settings(config + "--to 127.0.0.1:2003"), "coalesce=cork coalesce_delay=5ms");
  for (const std::string host : {"backup.example.org", "eu.backup.example.org"}) {
    EXPECT_EQ(settings("--config by-name --program ssh --to " + host + ":22"),
              "tos=none congestion=bbr max_rate=20Mbit keepalive=60s:10s:6");
  }
  const Result loaded = with_sink("NAGLE_CONFIG=" + source_path("tests/released/nagle.conf") +
                                  " LD_PRELOAD=$LIBNAGLE transfer send port 1");
  EXPECT_EQ(loaded.out + loaded.err, "nodelay=1 tos=8\n");
}

TEST_F(Released, AConfigWithEveryKeyOpensWhole) {
  const Result result = sh(R"(
    set -o pipefail; cd "$RELEASED"
    nagle check --config every-key.conf | grep '^every-key.conf:' | tr -s ' ' | diff every-key.sections -)",
                           {{"RELEASED", source_path("tests/released")}});
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(Released, EveryProfileSetsTheSameKeys) {
  EXPECT_EQ(settings("-p off"), "nothing");
  EXPECT_EQ(settings("-p bulk"), "nagle=on tos=none");
  EXPECT_EQ(settings("-p interactive"), "nagle=off notsent_lowat=16K quickack=on");
  EXPECT_EQ(settings("-p profile=lossy"), "tos=none congestion=bbr");
  EXPECT_EQ(settings("-p auto"), "auto");
  EXPECT_EQ(settings("-p background"), "auto max_delay=10ms");
}

TEST_F(Released, EveryKeyTakesItsValues) {
  for (const std::string keys :
       {"nagle=on tos=af21 sndbuf=4M rcvbuf=64K congestion=reno max_rate=20Mbit notsent_lowat=16K mss=1400 "
        "keepalive=60s:10s:5 user_timeout=30s quickack=on priority=3 mark=7 coalesce=buffer coalesce_size=64K "
        "coalesce_delay=1ms",
        "nagle=off tos=0x10 sndbuf=auto rcvbuf=auto max_rate=none keepalive=off coalesce=cork",
        "nagle=keep tos=none coalesce=off"}) {
    EXPECT_EQ(settings("-p '" + keys + "'"), keys);
  }
}

TEST_F(Released, EveryVariableReachesTheCommandAndTheLibrary) {
  write(".config/nagle/nagle.conf", "tos = cs1\n");
  write("xdg/nagle/nagle.conf", "tos = cs2\n");
  write("named", "tos = cs3\n");
  int number = 0;
  for (const std::string variable : {"", "XDG_CONFIG_HOME=$PWD/xdg", "NAGLE_CONFIG=named", "NAGLE_POLICY=tos=cs4"}) {
    EXPECT_EQ(settings("", variable), fmt::format("tos=cs{}", ++number));
    EXPECT_EQ(with_sink(variable + " LD_PRELOAD=$LIBNAGLE transfer send port 1").out,
              fmt::format("nodelay=1 tos={}\n", number * 32));
  }
  EXPECT_NE(with_sink("NAGLE_LOG=stderr nagle run -- transfer send port 1").err, "");
  EXPECT_EQ(with_sink("NAGLE_LOG=$PWD/log nagle run -- transfer send port 1 && test -s log").status, 0);
}

TEST_F(Released, EveryCommandAndFlagEndsWithTheSameStatus) {
  for (const std::string program : {"ssh", "rsync", "borg"}) write("bin/" + program, "#!/bin/sh\nexit $1\n");
  write("plain", "");
  ASSERT_EQ(sh("chmod +x bin/*").status, 0);
  for (const auto& [call, status] : std::vector<std::pair<std::string, int>>{
           {"nagle --version", 0},
           {"nagle --help && nagle -h && nagle help", 0},
           {"for c in run check measure tune status attach lab; do nagle $c --help && nagle $c -h || exit; done", 0},
           {"nagle", 2},
           {"nagle no-such-command", 2},
           {"nagle-ssh 7", 7},
           {"nagle-rsync 8", 8},
           {"nagle-borg 9", 9},
           {"nagle run -p bulk --policy tos=ef --config plain --stats -- sh -c 'exit 7'", 7},
           {"nagle run -p wrong -- true", 125},
           {"nagle run -- ./plain", 126},
           {"nagle run -- ./absent", 127},
           {"nagle check -p bulk --policy tos=ef --config plain --program sh --to 127.0.0.1:22", 0},
           {"nagle check -p wrong", 2},
           {"nagle measure -p bulk --policy lossy --runs 1 --warmup 1 --prepare true --input plain --scan n=1 "
            "--json out.json --html out.html -- echo {n} && test -s out.json -a -s out.html",
            0},
           {"nagle measure --runs 1 -- false", 1},
           {"nagle measure --runs 0 -- true", 2},
           {"nagle tune --budget 2s --ssh false --save --json out.json --html out.html host", 1},
           {"nagle tune", 2},
           {"nagle status --json out.json $$", 0},
           {"nagle status 2147483647", 1},
           {"nagle status wrong", 2},
           {"sleep 20 | hold_connection | { read -r pid; nagle attach -p bulk --policy tos=ef $pid; echo $? >status; } "
            "&\n"
            "until [[ -s status ]]; do sleep 0.02; done; exit $(<status)",
            0},
           {"nagle attach -p bulk 2147483647", 1},
           {"nagle attach $$", 2},
           {"nagle lab --link wrong -- true", 125}}) {
    const Result result = sh("PATH=$PWD/bin:$PATH\n" + call);
    EXPECT_EQ(result.status, status) << call << '\n' << result;
  }
}

TEST_F(Released, SummaryWritesEveryField) {
  expect_released_fields("summary", with_sink("nagle -p tos=ef --json out transfer send port 1000 >&2 && cat out"));
}

TEST_F(Released, StatusWritesEveryField) {
  expect_released_fields("status", sh(R"(
    read -r pid < <(sleep 20 | hold_connection)
    nagle status --json - $pid)"));
}

TEST_F(Released, MeasureWritesEveryField) {
  expect_released_fields("measure", sh(R"(
    nagle measure -p bulk -p tos=ef --runs 2 --scan n=1000 --serve 'transfer sink port' --json - -- \
      sh -c 'transfer send port {n} | grep -v tos=184')"));
}

}  // namespace
}  // namespace nagle::test
