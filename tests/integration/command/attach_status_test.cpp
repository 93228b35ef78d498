// `nagle attach` and `nagle status` against real processes on loopback.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kUntouched = "found nodelay=1 tos=8 carries=1";

/// Runs `script` while `holder` runs as $pid, and ends with the script's status. The holder's last words go to the
/// file `found`. $root is the pid of what was started.
Result while_holding(const Scratch& scratch, const std::string& holder, const std::string& script) {
  return scratch.sh(fmt::format(R"(
    mkfifo to from
    {} <to >from &
    root=$!
    exec 3>to 4<from
    read -r pid <&4
    ({}) 3>&- 4<&-
    status=$?
    exec 3>&-
    cat <&4 >found
    exit $status)",
                                holder, script));
}

/// Root may inspect anything, so it asks as nobody. Anyone else meets a process that has protected itself.
Result as_stranger(const Scratch& scratch, const std::string& arguments) {
  return while_holding(scratch, "hold_connection 4 protected",
                       fmt::format(R"sh(
    ((EUID == 0)) || exec nagle {0}
    cp "$(command -v nagle)" . && chmod 755 . nagle
    setpriv --reuid=65534 --regid=65534 --clear-groups ./nagle {0})sh",
                                   arguments));
}

TEST(Attach, EntersANetworkThroughTheUserNamespaceThatOwnsIt) {
  const Scratch scratch;
  const std::string as_user = geteuid() == 0 ? "setpriv --reuid=65534 --regid=65534 --clear-groups " : "";
  if (scratch.sh(as_user + "unshare -rn unshare -r true").status != 0) GTEST_SKIP() << "no namespaces";
  ASSERT_EQ(scratch.sh("cp $(command -v nagle hold_connection) . && chmod 755 . nagle hold_connection").status, 0);
  const Result result =
      while_holding(scratch, as_user + "unshare -rn sh -c 'ip link set lo up; exec unshare -r ./hold_connection'",
                    as_user + "./nagle attach -p tos=ef $pid");
  EXPECT_THAT(scratch.read("found"), HasSubstr("tos=184")) << result;
}

TEST(Attach, SaysWhatToDoAboutOnesOwnProcessInANetworkThatRootMade) {
  const Scratch scratch;
  if (geteuid() != 0 || scratch.sh("unshare -n true").status != 0) GTEST_SKIP() << "this needs root";
  const std::string as_user = "setpriv --reuid=65534 --regid=65534 --clear-groups ";
  ASSERT_EQ(scratch.sh("cp $(command -v nagle hold_connection) . && chmod 755 . nagle hold_connection").status, 0);
  const Result result =
      while_holding(scratch, "unshare -n sh -c 'ip link set lo up; exec " + as_user + "./hold_connection'",
                    fmt::format("{0} || nsenter -n -t $pid {0}", as_user + "./nagle attach -p tos=ef $pid"));
  EXPECT_THAT(result.err, AllOf(HasSubstr("another network namespace"), HasSubstr("run nagle inside it")));
  EXPECT_THAT(scratch.read("found"), HasSubstr("tos=184")) << result;
}

TEST(Attach, ChangesALiveConnectionAndShowsEachOptionBeforeAndAfter) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "hold_connection", "nagle attach -p bulk,congestion=reno $pid");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(ContainsRegex("nagle +off +on"), ContainsRegex("tos +0x08 +none")));
  EXPECT_EQ(scratch.read("found"), "found nodelay=0 tos=0 carries=1 congestion=reno\n");
}

TEST(Attach, IsUndoneByTheValuesThatItShowedAsBefore) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "hold_connection", R"sh(
    set -e
    column() { awk -v at="$1" '/^  / && $1 != "key" { print $1 "=" $at } /^$/ { exit }' "$2"; }
    policy=bulk,sndbuf=64K,congestion=reno,max_rate=5Mbit,notsent_lowat=16K,keepalive=9s,user_timeout=9s,priority=3
    nagle attach -p $policy $pid >changed
    nagle attach -p "$(column 2 changed)" $pid >undone
    diff <(column 2 changed) <(column 3 undone)
    column 3 undone)sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("max_rate=none"), HasSubstr("notsent_lowat=0")));
}

TEST(Attach, TakesSeveralPoliciesAsLayers) {
  const Scratch scratch;
  while_holding(scratch, "hold_connection", "nagle attach -p bulk -p tos=af21 $pid");
  EXPECT_THAT(scratch.read("found"), HasSubstr("nodelay=0 tos=72"));
}

TEST(Attach, ReachesDescendants) {
  const Scratch scratch;
  const Result result = while_holding(scratch, R"(sh -c 'sh -c "hold_connection; true"; true')",
                                      "((root != pid)) && nagle attach -p tos=af21 $root");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(scratch.read("found"), HasSubstr("nodelay=1 tos=72 carries=1"));
}

TEST(Attach, ReachesAStaticProgram) {
  const Scratch scratch;
  const Result built =
      scratch.sh("c++ -std=c++17 -static -o static " + source_path("tests/programs/hold_connection.cpp"));
  ASSERT_EQ(built.status, 0) << built;
  const Result result = while_holding(scratch, "./static", "nagle attach -p bulk $pid");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(scratch.read("found"), HasSubstr("nodelay=0 tos=0 carries=1"));
}

TEST(Attach, SetsTheTrafficClassOverIpv6) {
  const Scratch scratch;
  if (scratch.sh("hold_connection 6").status != 0) GTEST_SKIP() << "this machine has no ::1";
  const Result result = while_holding(scratch, "hold_connection 6", "nagle attach -p tos=ef $pid");
  EXPECT_THAT(result.out, HasSubstr("[::1]:")) << result;
  EXPECT_THAT(scratch.read("found"), HasSubstr("tos=184 carries=1"));
}

TEST(Attach, NamesTheKeysThatCannotWorkFromOutsideOrThisLate) {
  const Scratch scratch;
  const Result result =
      while_holding(scratch, "hold_connection", "nagle attach -p tos=none,coalesce=cork,mss=1000,rcvbuf=64K $pid");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("coalesce was not applied"), HasSubstr("mss was not applied"),
                                HasSubstr("rcvbuf may come too late")));
  EXPECT_THAT(scratch.read("found"), HasSubstr("tos=0"));
}

TEST(Attach, FailsIfNoKeyCanWork) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "hold_connection", "nagle attach -p coalesce=buffer $pid");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(scratch.read("found"), HasSubstr(kUntouched));
}

TEST(Attach, LeavesTheSteeredKeysToFollow) {
  for (const std::string policy : {"upload=1Mbit", "download=1Mbit", "background"}) {
    const Result result = while_holding(Scratch(), "hold_connection", "nagle attach -p " + policy + " $pid");
    EXPECT_THAT(result.out, AllOf(HasSubstr("Use `nagle attach --follow`"), Not(HasSubstr("nagle run")))) << result;
  }
}

TEST(Attach, ChangesNothingForAPolicyThatNamesAWayOut) {
  for (const std::string flags : {"-p bulk,source=127.0.0.9", "--follow -p interface=lo"}) {
    const Scratch scratch;
    const Result result = while_holding(scratch, "hold_connection", "nagle attach " + flags + " $pid");
    EXPECT_EQ(result.status, 1) << result;
    EXPECT_THAT(result.err, HasSubstr("cannot work from outside"));
    EXPECT_THAT(scratch.read("found"), HasSubstr(kUntouched));
  }
}

TEST(Attach, ReportsWhatTheKernelRefuses) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "hold_connection", "nagle attach -p congestion=nosuch $pid");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("congestion=nosuch is refused"));
}

TEST(Attach, AutoRemovesBulkMarkingAndLeavesNagleAlone) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "hold_connection", "nagle attach -p auto $pid");
  EXPECT_THAT(result.out, HasSubstr("cannot keep adapting")) << result;
  EXPECT_THAT(scratch.read("found"), HasSubstr("nodelay=1 tos=0"));
}

TEST(Attach, ChangesNothingWithoutPermissionAndSaysWhatWouldWork) {
  const Scratch scratch;
  const Result result = as_stranger(scratch, "attach -p bulk $pid");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("nothing was changed"), HasSubstr("sudo")));
  EXPECT_THAT(scratch.read("found"), HasSubstr(kUntouched));
}

TEST(Attach, ChangesNothingAfterAMistypedPolicy) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "hold_connection", "nagle attach -p tos=none,nagel=on $pid");
  EXPECT_EQ(result.status, 2) << result;
  EXPECT_THAT(result.err, HasSubstr("'nagle'"));
  EXPECT_THAT(scratch.read("found"), HasSubstr(kUntouched));
}

TEST(Attach, SaysWhenThereIsNoProcessOrNoConnection) {
  const Scratch scratch;
  EXPECT_THAT(scratch.sh("nagle attach -p bulk 2147483647").err, HasSubstr("there is no process"));
  EXPECT_THAT(scratch.sh("sleep 30 & exec nagle attach -p bulk $!").err, HasSubstr("no TCP connection"));
}

TEST(Status, ListsBothEndsOfAProcessTreeAndNothingElse) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "hold_connection", "echo $pid >pid; nagle status --json - $pid");
  ASSERT_EQ(result.status, 0) << result;
  const auto connections = nlohmann::json::parse(result.out).at("connections");
  ASSERT_EQ(connections.size(), 2);
  EXPECT_EQ(connections[0]["local"], connections[1]["peer"]);
  EXPECT_EQ(connections[0]["tos"].get<int>() + connections[1]["tos"].get<int>(), 8);
  for (const auto& connection : connections) {
    EXPECT_EQ(connection["pid"], std::stoi(scratch.read("pid")));
    EXPECT_EQ(connection["program"], "hold_connection");
    EXPECT_EQ(connection["library"], false);
    EXPECT_EQ(connection["limit"], "idle");
    EXPECT_EQ(connection["attach"], nullptr);
  }
}

TEST(Status, WithoutAPidFindsTheUsersConnectionsAndSeesTheLibrary) {
  const Scratch scratch;
  const Result result = while_holding(scratch, "LD_PRELOAD=$LIBNAGLE NAGLE_POLICY=off hold_connection",
                                      "nagle status | grep \"^ *$pid \"");
  EXPECT_THAT(result.out, ContainsRegex("hold_connection +127.0.0.1:[0-9]+ .* 0x08 +yes +idle")) << result;
}

TEST(Status, SaysWhenAPidWasTakenForTheNameOfAFile) {
  const Scratch scratch;
  const Result result = scratch.sh("nagle status --json 123");
  EXPECT_EQ(nlohmann::json::parse(scratch.read("123")).at("format"), 1) << result;
  EXPECT_THAT(result.err, HasSubstr("use --json - 123"));
  EXPECT_EQ(scratch.sh("nagle status --json ./123").err, "");
}

TEST(Status, BlamesAReceiverThatDoesNotRead) {
  const Scratch scratch;
  scratch.write("stall.py", R"(
import os, socket, sys
listener = socket.create_server(("127.0.0.1", 0))
sender = socket.create_connection(listener.getsockname())
receiver = listener.accept()
sender.setblocking(False)
try:
    while True:
        sender.send(bytes(65536))
except BlockingIOError:
    print(os.getpid(), flush=True)
sys.stdin.read()
)");
  const Result result = while_holding(scratch, "python3 stall.py", "nagle status $pid");
  EXPECT_THAT(result.out, AllOf(HasSubstr("receiver"), Not(HasSubstr("nagle attach")))) << result;
}

TEST(Status, SaysWhatWouldWorkWithoutPermission) {
  const Scratch scratch;
  const Result result = as_stranger(scratch, "status $pid");
  EXPECT_EQ(result.status, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("sudo"));
}

}  // namespace
}  // namespace nagle::test
