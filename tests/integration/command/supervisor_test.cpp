// `nagle CMD` and `attach --follow` on loopback: what they do to connections that the library does not reach.
#include <fmt/format.h>

#include "supervising.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST_F(Supervising, RemovesABulkMarkEachTimeAndLeavesOtherSettings) {
  const Result result = with_peer("nagle $PEER", R"(
client, server = pair()
client.setsockopt(*NODELAY, 1)
server.setsockopt(*TOS, 0x48)
for _ in range(3):
    client.setsockopt(*TOS, 0x20)
    assert becomes(client, TOS, 0)
print(client.getsockopt(*NODELAY), server.getsockopt(*TOS)))");
  EXPECT_EQ(result.out + result.err, "1 72\n");
}

TEST_F(Supervising, SetsAForcedKeyAgainAfterTheProgramHas) {
  const Result result = with_peer("nagle -p nagle=on,tos=ef $PEER", R"(
client, server = pair()
assert becomes(client, TOS, 0xb8)
time.sleep(1.5)
client.setsockopt(*NODELAY, 1)
client.send(b"x")
assert becomes(client, NODELAY, 0))");
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(Supervising, ReachesAStaticProgramAndAnOrphan) {
  ASSERT_EQ(sh("c++ -std=c++17 -static -o static " + source_path("tests/programs/hold_connection.cpp")).status, 0);
  const Result result = sh(R"(
    nagle -p tos=ef bash -c '(sleep 1 | setsid ./static >found &); until grep -qs found found; do sleep 0.05; done')");
  EXPECT_THAT(read("found"), HasSubstr("tos=184 carries=1")) << result;
}

TEST_F(Supervising, ReachesIpv6AndAnotherNetworkNamespace) {
  if (sh("unshare -rn ip link set lo up && hold_connection 6").status != 0) GTEST_SKIP() << "no namespaces, or no ::1";
  const Result result = sh(R"(
    sleep 1 | nagle -p tos=ef env -u LD_PRELOAD hold_connection 6
    sleep 2 | nagle env -u LD_PRELOAD unshare -rn sh -c 'ip link set lo up; exec hold_connection')");
  EXPECT_THAT(result.out, AllOf(HasSubstr("tos=184 carries=1"), HasSubstr("tos=0 carries=1"))) << result;
}

TEST_F(Supervising, FindsEachOfManyConnectionsAlsoOnADescriptorThatIsUsedAgain) {
  const Result result = with_peer("nagle -p tos=ef $PEER", R"(
pairs = [pair() for _ in range(300)]
assert all(becomes(end, TOS, 0xb8) for ends in pairs for end in ends)
for at in (7, 150):
    for end in pairs[at]:
        end.close()
    pairs[at] = pair()
    assert becomes(pairs[at][0], TOS, 0xb8, 5))");
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(Supervising, FindsASocketThatConnectsLongAfterItWasMade) {
  const Result result = with_peer("nagle -p tos=ef $PEER", R"(
unconnected = socket.socket()
ends = pair()
assert becomes(ends[0], TOS, 0xb8)
time.sleep(0.5)
unconnected.connect(listener.getsockname())
assert becomes(unconnected, TOS, 0xb8))");
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(Supervising, AppliesMatchRulesByProgramDirectionAndHost) {
  write("rules", R"(
[match program=python3* direction=in]
tos = af21
[match program=python3* direction=out host=localhost]
tos = ef
[match program=other]
tos = cs7
)");
  const Result result = with_peer("nagle --config rules $PEER", R"(
client, server = pair()
print(becomes(client, TOS, 0xb8), becomes(server, TOS, 0x48)))");
  EXPECT_EQ(result.out + result.err, "True True\n");
}

TEST_F(Supervising, AutoIsTheWeakestLayerForTheLibraryToo) {
  write("keys", "keepalive = 60s\n");
  write("off", "profile = off\n");
  const Result result = with_sink("for file in /dev/null keys off; do nagle --config $file transfer send port 1; done");
  EXPECT_EQ(result.out + result.err, "nodelay=1 tos=0\nnodelay=1 tos=0\nnodelay=1 tos=8\n");
}

TEST_F(Supervising, LeavesAConnectionToTheLibraryOrToANearerSupervisor) {
  const Result result = sh(R"(
    sleep 1 | nagle -p tos=ef nagle run -p tos=af21 -- hold_connection &
    sleep 1 | nagle -p tos=ef nagle -p tos=keep env -u LD_PRELOAD hold_connection; wait)");
  EXPECT_THAT(result.out, AllOf(HasSubstr("tos=72 "), HasSubstr("tos=8 "))) << result;
}

TEST_F(Supervising, AChildThatOnlyInheritsASocketGetsItWhenItsParentClosesIt) {
  write("rules", "[match program=python3*]\ntos = af21\n[match program=sleep]\ntos = ef\n");
  const Result result = with_peer("nagle --config rules $PEER", R"(
import subprocess
client, server = pair()
assert becomes(client, TOS, 0x48)
child = subprocess.Popen(["sleep", "30"], pass_fds=[client.fileno()])
print(becomes(client, TOS, 0xb8, 2))
seen = ["ss", "-Htn", "--tos", "sport", f"= :{client.getsockname()[1]}"]
client.close()
print(wait_until(lambda: server.send(b"x") and b"tos:0xb8" in subprocess.check_output(seen)))
child.kill())");
  EXPECT_EQ(result.out + result.err, "False\nTrue\n");
}

TEST_F(Supervising, ALibraryInNagleItselfDoesNotTouchWhatNagleSets) {
  const Result result = sh(R"sh(
    library=$(nagle run -- printenv LD_PRELOAD)
    sleep 1 | NAGLE_POLICY=tos=af21 LD_PRELOAD=$library nagle -p tos=ef env -u LD_PRELOAD hold_connection
    sleep 2 | hold_connection >attached &
    until NAGLE_POLICY=tos=af21 LD_PRELOAD=$library nagle attach -p tos=ef $! >out 2>&1 || ! kill -0 $!; do :; done
    wait)sh");
  EXPECT_THAT(result.out, HasSubstr("tos=184 ")) << result;
  EXPECT_THAT(read("attached"), HasSubstr("tos=184 ")) << read("out");
}

TEST_F(Supervising, WorksWithNoLibrary) {
  const Result result = sh(R"sh(mkdir -p alone/bin; cp "$(command -v nagle)" alone/bin
    sleep 1 | alone/bin/nagle -p tos=ef hold_connection)sh");
  EXPECT_THAT(result.out, HasSubstr("tos=184 carries=1")) << result;
  EXPECT_EQ(result.err, "");
}

TEST_F(Supervising, DoesNotDelayAFin) {
  const Result result = with_peer("nagle -p tos=ef $PEER", R"(
import signal
client, server = pair()
assert becomes(client, TOS, 0xb8) and becomes(server, TOS, 0xb8)
supervisor = os.getppid()
# A stopped supervisor cannot let go of a copy, so the FIN shows that it keeps none between its steps.
while "sigtimedwait" not in open(f"/proc/{supervisor}/wchan").read() and time.process_time() < 1:
    pass
os.kill(supervisor, signal.SIGSTOP)
client.close()
server.settimeout(5)
try:
    print(server.recv(1))
finally:
    os.kill(supervisor, signal.SIGCONT))");
  EXPECT_EQ(result.out, "b''\n") << result;
}

TEST_F(Supervising, BorrowsNothingFromTheLibraryOrWithoutANeed) {
  for (const std::string call : {"", "env -u LD_PRELOAD", "-p tos=ef,upload=1Gbit,nagle=on"}) {
    const Result result = sh("other_kernel watch-borrowing nagle --json summary.json " + call + " epoll_server 1 500");
    EXPECT_THAT(result.out + result.err, testing::MatchesRegex("[0-9]+ closed, 0 reported afterwards\n")) << call;
    EXPECT_GT(summary()["connections"], 0) << call;
  }
}

TEST_F(Supervising, BorrowsAConnectionOnceToChangeItAndNeverAListener) {
  const Result result = with_peer("other_kernel watch-borrowing nagle -p tos=ef $PEER 2>&1", R"(
client, server = pair()
assert becomes(client, TOS, 0xb8) and becomes(server, TOS, 0xb8)
for _ in range(50): client.send(b"x"), time.sleep(0.02))");
  EXPECT_EQ(result.out, "other_kernel: a socket was borrowed\nother_kernel: a socket was borrowed\n");
}

TEST_F(Supervising, DoesNotBorrowASocketWhileAChildWithTheLibraryHoldsItToo) {
  const Result result = with_peer("other_kernel watch-borrowing nagle -p tos=ef $PEER 2>&1", R"(
import subprocess
client, server = pair()
assert becomes(client, TOS, 0xb8) and becomes(server, TOS, 0xb8)
child = subprocess.Popen(["sleep", "30"], pass_fds=[client.fileno()], env={"LD_PRELOAD": os.environ["LIBNAGLE"]})
time.sleep(0.5)
client.setsockopt(*TOS, 0x20)
print(becomes(client, TOS, 0xb8, 1), flush=True)
child.kill()
print(wait_until(lambda: client.send(b"x") and client.getsockopt(*TOS) == 0xb8)))");
  EXPECT_THAT(result.out, testing::EndsWith("False\nother_kernel: a socket was borrowed\nTrue\n"));
}

TEST_F(Supervising, RemembersWhatItChangedBeforeAnExecBroughtTheLibrary) {
  const Result result = with_peer("nagle -p tos=ef --json summary.json $PEER", R"(
ends = pair()
assert all(becomes(end, TOS, 0xb8) for end in ends)
os.dup2(ends[0].fileno(), 9), os.dup2(ends[1].fileno(), 8)
script = "for _ in 1 2 3 4 5 6; do sleep 0.1; echo >&9; done"
os.execvpe("sh", ["sh", "-c", script], {"LD_PRELOAD": os.environ["LIBNAGLE"], "PATH": os.environ["PATH"]}))");
  EXPECT_EQ(summary()["changes"], json::parse(R"([{"key": "tos", "value": "ef", "connections": 2}])")) << result;
}

TEST_F(Supervising, GivesAContainerItsOwnRemedyOnce) {
  const Result result =
      with_peer("other_kernel no-borrowing nagle -p tos=ef sh -c '$PEER; $PEER'", "ends = pair(); time.sleep(0.5)");
  EXPECT_THAT(result.err, AllOf(HasSubstr("--cap-add SYS_PTRACE"), Not(HasSubstr("Yama"))));
  EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result;
}

TEST_F(Supervising, KeepsAProgramsOwnLowerRate) {
  const Result result = with_peer("nagle -p upload=88Mbit $PEER", R"(
RATE = (socket.SOL_SOCKET, 47)
client, server = pair()
assert wait_until(lambda: client.getsockopt(*RATE) > 0)
client.setsockopt(*RATE, 100037)
for _ in range(25): client.send(bytes(1000)), time.sleep(0.02)
print(client.getsockopt(*RATE)))");
  EXPECT_EQ(result.out + result.err, "100037\n");
}

TEST_F(Supervising, CountsAnMptcpConnectionOnceAndDoesNotCallARefusedLimitAChange) {
  for (const std::string child : {"$PEER", "python3 -B main.py"}) {
    const Result result = with_peer("nagle -p upload=8Mbit --json summary.json " + child, R"(
server = socket.socket(proto=262)
server.bind(("127.0.0.1", 0))
server.listen()
client = socket.socket(proto=262)
client.connect(server.getsockname())
accepted = server.accept()[0]
for _ in range(25): client.send(bytes(1000)), accepted.recv(1000), time.sleep(0.02))");
    if (result.err.find("cannot be held") == std::string::npos) GTEST_SKIP() << "no MPTCP that refuses a rate";
    EXPECT_THAT(summary()["changes"].dump(), Not(HasSubstr("upload"))) << child;
    EXPECT_EQ(summary()["connections"], 2) << child;
    EXPECT_EQ(summary()["bytes_sent"], 25000) << child;
  }
}

TEST_F(Supervising, SaysOnceThatATotalDoesNotHoldWhereTheLibraryCannotReadItsShare) {
  if (sh("unshare -ri true").status != 0) GTEST_SKIP() << "no namespaces";
  for (const auto& [wrapper, count] :
       {std::pair{"env", "0\n"}, {"unshare -ri", "1\n"}, {"env -u NAGLE_SHARES", "1\n"}}) {
    const Result result = with_peer(
        fmt::format("nagle -p upload=8Mbit {} python3 -B main.py 2>&1 | grep -c 'not for the total'", wrapper),
        "ends = pair(), pair(); time.sleep(0.5)");
    EXPECT_EQ(result.out, count) << wrapper;
  }
}

TEST_F(Supervising, SharesOutATotalFromARelativePathAndWithdrawsItAtItsEnd) {
  write("rules", "upload = 8Mbit\n");
  const Result result = with_peer(R"(
    nagle --config ./rules bash -c 'python3 -B main.py & until [[ -e shared ]]; do sleep 0.02; done' | cat)",
                                  R"(
import threading
def forever(work, end):
    def repeat():
        while True: work(end)
    threading.Thread(target=repeat, daemon=True).start()
pairs = [pair() for _ in range(4)]
for client, server in pairs:
    forever(lambda end: end.sendall(bytes(65536)), client)
    forever(lambda end: end.recv(1 << 20), server)
def rate():
    return pairs[0][0].getsockopt(socket.SOL_SOCKET, 47)
time.sleep(1)
print(wait_until(lambda: rate() < 500000, 5))
touch("shared")
print(wait_until(lambda: rate() > 800000, 2)))");
  EXPECT_EQ(result.out, "True\nTrue\n") << result;
}

TEST_F(Supervising, LeavesNoSharedMemoryBehindWhenItIsKilled) {
  const Result result = sh(R"sh(
    nagle -p upload=8Mbit sh -c 'set -- $NAGLE_SHARES; echo $1 >segment; ipcs -m -i $1 | grep -c bytes=; kill -9 $PPID'
    for _ in {1..100}; do ipcs -m -i "$(<segment)" 2>&1 | grep -q bytes= || exit 0; sleep 0.05; done; exit 1)sh");
  EXPECT_EQ(result.out, "1\n");
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(Supervising, SaysOnceWhatCannotWorkButOnlyIfAskedOrVerbose) {
  write("rules", "coalesce = cork\ntos = ef\n");
  const std::string python = "assert all(becomes(pair()[0], TOS, 0xb8) for _ in range(2))";
  EXPECT_EQ(with_peer("nagle --config rules $PEER", python).err, "");
  EXPECT_EQ(with_peer("nagle -q -p coalesce=cork,tos=ef $PEER", python).err, "");
  for (const std::string flags : {"-v --config rules", "-p coalesce=cork,tos=ef"}) {
    EXPECT_EQ(with_peer("nagle " + flags + " $PEER 2>&1 | grep -c 'coalesce cannot work'", python).out, "1\n") << flags;
  }
}

TEST_F(Supervising, TheLibraryWarnsByTheSameRule) {
  write("rules", "congestion = absent\n");
  for (const std::string flags : {"--config rules", "-q -p congestion=absent", "--config rules -p tos=ef"}) {
    EXPECT_EQ(with_sink("nagle " + flags + " transfer send port 1").err, "") << flags;
  }
  for (const std::string flags : {"-v --config rules", "-p congestion=absent", "-q nagle run --config rules --"}) {
    EXPECT_THAT(with_sink("nagle " + flags + " transfer send port 1").err, HasSubstr("libnagle: transfer")) << flags;
  }
}

TEST_F(Supervising, SaysOnceThatItMayNotReachAProcessAndRunsIt) {
  const Result result = sh(R"sh(
    cp "$(command -v nagle)" "$(command -v hold_connection)" . && chmod 755 . nagle hold_connection
    ((EUID)) || as_user='setpriv --reuid=65534 --regid=65534 --clear-groups'
    sleep 1 | $as_user ./nagle -p tos=ef ./hold_connection 4 protected 2>errors
    grep -c 'cannot reach the sockets of hold_connection' errors)sh");
  EXPECT_THAT(result.out, testing::ContainsRegex("tos=8 carries=1.*\n1\n")) << result;
}

TEST_F(Supervising, SummarisesASlowRunOnATerminalAndAnyWhenVerbose) {
  const auto lines = [this](const std::string& call) { return std::stoi(with_sink(call + " | grep -c nagle:").out); };
  EXPECT_EQ(lines("nagle transfer send port 1 2>&1"), 0);
  EXPECT_EQ(lines("script -qec 'nagle transfer send port 1' typescript"), 0);
  EXPECT_EQ(lines("script -qec 'nagle -q sleep 1.1' typescript"), 0);
  for (const char* call : {"script -qec 'nagle sleep 1.1' typescript",
                           "script -qec 'nagle -p upload=1Mbit true' typescript", "nagle -v true 2>&1"}) {
    EXPECT_THAT(lines(call), AllOf(testing::Ge(2), testing::Le(5))) << call;
  }
  EXPECT_THAT(with_sink("nagle -v transfer send port 2048").err,
              AllOf(HasSubstr("Sent 2.00 KiB"), HasSubstr("Removed the bulk mark.")));
}

TEST_F(Supervising, AppendsOneLineForEachRunAndKeepsWhatWasThere) {
  write("history", "{\"cut\": ");
  const Result result = sh(R"sh(
    for n in 1 2 3 4 5 6; do nagle --json-append history --json summary$n.json sh -c "exit $n" & done; wait
    head -n 1 history; tail -n +2 history | jq -Rc 'fromjson? | [.format, .command, .status]' | sort
    nagle --json-append absent/history touch ran; echo $? $(ls ran 2>&-))sh");
  std::string expected = "{\"cut\": \n";
  for (int status = 1; status <= 6; ++status) expected += fmt::format("[1,\"sh\",{}]\n", status);
  EXPECT_EQ(result.out, expected + "125\n") << result;
}

TEST_F(Supervising, FollowReachesLaterConnectionsAndAChildThatOutlivesTheServer) {
  const Result result = with_peer(R"(
    $PEER & until [[ -e ready ]]; do sleep 0.02; done
    nagle attach --follow $! | { read -r line; echo "$line"; touch followed; cat; }
    echo "${PIPESTATUS[0]}"; cat result)",
                                  R"(
touch("ready")
wait_for_file("followed")
parent = os.getpid()
seen = False
if os.fork() == 0:
    os.setsid()
    for turn in range(2):
        client, server = pair()
        server.setsockopt(*TOS, 0x08)
        seen = becomes(server, TOS, 0)
        touch("first")
        wait_until(lambda: os.getppid() != parent)
    print(seen, file=open("result", "w"), flush=True)
wait_for_file("first"))");
  EXPECT_THAT(result.out, testing::MatchesRegex("Following python3.*\n0\nTrue\n")) << result;
}

TEST_F(Supervising, FollowSaysThatAProcessHasAnotherSupervisor) {
  const Result result = sh(R"(
    nagle env -u LD_PRELOAD sh -c 'echo $$ >pid; exec sleep 1' &
    until [[ -s pid ]]; do sleep 0.02; done; nagle attach --follow $(<pid))");
  EXPECT_THAT(result.err, HasSubstr("another nagle"));
}

TEST_F(Supervising, FollowEndsWellOnSigtermAndFailsWithoutAProcess) {
  const Result result = sh(R"(
    sleep 30 & nagle attach --follow $! >out &
    until [[ -s out ]]; do sleep 0.02; done; kill $!; wait $!; echo $?
    nagle attach --follow 2147483647; echo $?)");
  EXPECT_EQ(result.out, "0\n1\n") << result;
}

}  // namespace
}  // namespace nagle::test
