// `nagle attach` on a job that runs, over loopback. The lab's tests have the rates.
#include <unistd.h>

#include "python_peer.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// `await_ready` waits for the program's touch("ready").
const std::string kStart = "await_ready() { until [[ -e ready ]]; do sleep 0.02; done; }\n";

/// It makes no call on its first connection, so the library cannot notice a change there.
const std::string kHolder = R"(
CONGESTION, RATE = (6, socket.TCP_CONGESTION, 16), (socket.SOL_SOCKET, 47, 8)
client, server = pair()
def show(connection):
    print(held(connection, *TOS), held(connection, *CONGESTION) == "reno", held(connection, *RATE), flush=True)
touch("ready")
wait_for_file("changed")
show(client)
later = pair()
time.sleep(0.5)  # for a supervisor to find it
show(later[0])
)";

class LiveJob : public WithPeer {
 protected:
  /// Starts `job` in the background, and runs `script` with its pid in $job.
  [[nodiscard]] Result change(const std::string& job, const std::string& script,
                              const std::string& python = kHolder) const {
    return with_peer(kStart + "rm -f ready changed\n" + job + " >seen & job=$!; await_ready; sleep 0.1\n" + script +
                         "\ntouch changed; wait $job; cat seen",
                     python);
  }
};

class LiveOwner : public LiveJob, public testing::WithParamInterface<const char*> {
 protected:
  static std::string program() { return GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(, LiveOwner, testing::Values("$PYTHON", "$PEER"),
                         [](const auto& test) { return test.index == 0 ? "Library" : "Supervisor"; });

TEST_P(LiveOwner, ChangesOpenAndLaterConnectionsAndPrintsThePolicy) {
  const Result result =
      change("nagle -p tos=cs1 " + program(), "nagle attach -p tos=ef -p congestion=reno,max_rate=8Mbit $job; echo $?");
  EXPECT_THAT(result.out,
              AllOf(HasSubstr("  before  auto,tos=cs1\n  after   auto,tos=ef,congestion=reno,max_rate=8Mbit\n"),
                    testing::EndsWith("\n0\n184 True 1000000\n184 True 1000000\n")))
      << result;
}

TEST_P(LiveOwner, LiftsACeilingAndNamesWhatComesTooLate) {
  const Result result = change("nagle -p max_rate=8Mbit,tos=cs1 " + program(),
                               "nagle attach -p off -p mss=1200 $(pgrep -P $job python3)");
  EXPECT_THAT(result.out, AllOf(HasSubstr("mss comes too late"), HasSubstr("keep tos=cs1"),
                                testing::EndsWith("\n32 False -1\n0 False -1\n")))
      << result;
}

TEST_P(LiveOwner, ReachesAProgramThatStartsLaterAndAnInnerJob) {
  for (const std::string inner : {"", "nagle "}) {
    const Result result =
        change("nagle sh -c \"touch ready; until [ -e changed ]; do sleep 0.02; done; " + inner + program() + '"',
               "nagle attach -p tos=ef $job");
    EXPECT_THAT(result.out, testing::EndsWith("\n184 False -1\n")) << result;
  }
  EXPECT_THAT(change("nagle nagle " + program(), "nagle attach -p tos=ef $job").out,
              testing::EndsWith("\n184 False -1\n184 False -1\n"));
}

TEST_P(LiveOwner, ReachesAListenerAndAReadThatWait) {
  const Result result = change("nagle " + program(), R"sh(
    nagle attach -p backlog=33 $job >/dev/null; ss -Hltn "sport = $(<port)" | awk '{ print $3 }'
    nagle attach -p idle_timeout=300ms $job >/dev/null)sh",
                               R"(
client, server = pair()
with open("port", "w") as file:
    print(listener.getsockname()[1], file=file)
touch("ready")
try:
    client.recv(1)
except OSError:
    print("cut"))");
  EXPECT_EQ(result.out, "33\ncut\n") << result;
}

TEST_F(LiveJob, AMistakeChangesNothing) {
  const Result result = change("nagle -p tos=cs1 $PYTHON", R"(
    for wrong in uplaod=1Mbit congestion=nosuchthing source=127.0.0.1 ''; do nagle attach -p tos=ef -p "$wrong" $job; echo $?; done)");
  EXPECT_EQ(result.out, "2\n1\n1\n2\n32 False -1\n32 False -1\n") << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("did you mean 'upload'"),
                                HasSubstr("nothing was changed: congestion=nosuchthing is refused")));
}

TEST_F(LiveJob, AStoppedJobIsNotChangedLater) {
  const Result result = change("nagle -p tos=cs1 $PYTHON",
                               "kill -STOP $job; nagle attach -p tos=ef $job; echo $?; kill -CONT $job; sleep 0.3");
  EXPECT_EQ(result.out, "1\n32 False -1\n32 False -1\n") << result;
}

TEST_F(LiveJob, KeepsEachSectionsOtherKeys) {
  write("rules", "[match direction=out]\ntos = cs1\n[match direction=in]\ntos = af21\n");
  const Result result = change("nagle --config rules $PYTHON", "nagle attach -p congestion=reno $job");
  EXPECT_THAT(result.out, AllOf(HasSubstr("after   auto,tos=cs1,congestion=reno"),
                                HasSubstr("after   auto,tos=af21,congestion=reno"),
                                testing::EndsWith("\n32 True -1\n32 True -1\n")))
      << result;
}

// The supervisor cannot match a pattern of hosts, so it must not carry out the config's keys in the library's place.
TEST_F(LiveJob, LeavesAConnectionWhatOnlyTheLibraryKnowsToMatch) {
  write("rules", "[match direction=out]\nidle_timeout = 200ms\n[match host=local*]\nidle_timeout = none\n");
  const Result result = change("nagle --config rules $PYTHON", "nagle attach -p tos=ef $job >/dev/null; sleep 0.6", R"(
client = socket.create_connection(("localhost", listener.getsockname()[1]))
touch("ready")
wait_for_file("changed")
print(client.send(b"x")))");
  EXPECT_EQ(result.out, "1\n") << result;
}

TEST_F(LiveJob, LiftsALimitThatAnEarlierProgramLeftOnTheSocket) {
  const Result result = change("nagle -p upload=8Mbit $PYTHON", R"sh(
    rate() { ss -Htni "dport = $(<ready)" | grep -c 'pacing_rate [0-9]*bps/'; }
    rate; nagle attach -p upload=none $job >/dev/null; rate)sh",
                               R"(
client = socket.create_connection(listener.getsockname())
client.send(b"x")
for each in client, listener:
    each.set_inheritable(True)
os.execvp("sh", ["sh", "-c", f"echo {listener.getsockname()[1]} >ready; until [ -e changed ]; do sleep 0.02; done"]))");
  EXPECT_EQ(result.out, "1\n0\n") << result;
}

TEST_F(LiveJob, NagleOnOutlastsAStreamThatAutoHadJoined) {
  const Result result = change("nagle $PYTHON", "nagle attach -p nagle=on $job >/dev/null", R"(
client, server = pair()
client.setsockopt(*NODELAY, 1)
assert wait_until(lambda: sum(client.send(b"x") for _ in range(5000)) and held(client, *NODELAY) == 0)
touch("ready")
wait_for_file("changed")
client.send(b"x")
os.system("true")
print(held(client, *NODELAY)))");
  EXPECT_EQ(result.out, "0\n") << result;
}

TEST_F(LiveJob, AListenerTakesAKeyThatIsTooLateForItsConnections) {
  const Result result =
      change("nagle $PYTHON", "for key in keepalive=60s mss=1000; do nagle attach -p $key $job >/dev/null; done", R"(
client, server = pair()
touch("ready")
assert wait_until(lambda: client.send(b"x") and os.path.exists("changed"))
print(held(listener, 6, socket.TCP_MAXSEG)))");
  EXPECT_EQ(result.out, "1000\n") << result;
}

TEST_F(LiveJob, AnOuterChangeLeavesAnInnerJobsOtherKeys) {
  const Result result = change("nagle nagle $PYTHON", R"sh(
    nagle attach -p tos=cs1 $job; nagle attach -p tos=ef $(pgrep -P $job -x nagle); nagle attach -p congestion=reno $job)sh");
  EXPECT_THAT(result.out, testing::EndsWith("\n184 True -1\n184 True -1\n")) << result;
}

TEST_F(LiveJob, ChangesAServerThatIsFollowedByEitherPid) {
  const Result result = change("$PEER", R"(
    nagle attach --follow -p tos=cs1 $job >following & until [[ -s following ]]; do sleep 0.02; done
    nagle attach -p tos=ef $job; nagle attach -p congestion=reno $!; nagle attach --follow -p max_rate=8Mbit $job)");
  EXPECT_THAT(result.out, AllOf(HasSubstr("before  auto,tos=cs1\n"), Not(HasSubstr("Following")),
                                testing::EndsWith("\n184 True 1000000\n184 True 1000000\n")))
      << result;
}

// Or else whoever logs in through a followed sshd would change everybody's connections with their own program's.
TEST_F(LiveJob, AProgramInASessionOfItsOwnIsNoPartOfAFollowedServer) {
  const Result result = change("bash -c \"setsid $PEER; :\"", R"(
    nagle attach --follow $job >following & until [[ -s following ]]; do sleep 0.02; done
    nagle attach -p tos=ef $(pgrep -P $job))");
  EXPECT_THAT(result.out, AllOf(Not(HasSubstr("The policy of")), testing::EndsWith("\n184 False -1\n0 False -1\n")))
      << result;
}

TEST_F(LiveJob, OnlyItsUserAndRootMayChangeIt) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes root to act as two other users";
  // The last try sends the request by itself, since a stranger need not use our command.
  write("stranger.py", R"py(
import contextlib, re, socket, sys, time
name = re.search(rf"@(nagle-job/\d+/{sys.argv[1]}/\S+)", open("/proc/net/unix").read())[1]
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
    caller.connect("\0" + name)
    with contextlib.suppress(BrokenPipeError):
        caller.send(b"tos=af21")
    time.sleep(0.5)
)py");
  const Result result = with_peer(kStart + R"sh(
    mkdir bin lib; cp "$(command -v nagle)" bin; cp "$LIBNAGLE" lib; cp "$PYTHONPATH/peer.py" .; chmod -R a+rwX .
    PATH=$PWD/bin:/usr/bin:/bin
    as() { exec setpriv --reuid="$1" --regid="$1" --clear-groups "${@:2}"; }
    as 61001 nagle -p tos=cs1 $PYTHON >seen & job=$!; await_ready
    for user in 61001 0 61002; do
      (as $user nagle attach -p "$(case $user in 61001) echo congestion=reno ;; 0) echo max_rate=8Mbit ;; *) echo tos=ef ;; esac)" $job) >/dev/null
      echo $?
    done
    (as 61002 python3 stranger.py $job); echo $?
    touch changed; wait; cat seen)sh",
                                  kHolder);
  EXPECT_EQ(result.out, "0\n0\n1\n0\n32 True 1000000\n32 True 1000000\n") << result;
  EXPECT_THAT(result.err, HasSubstr("the job is another user's"));
}

TEST_F(LiveJob, LeavesNothingBehindWhenKilledAndListensOnNoNetwork) {
  const Result result = sh(R"sh(
    mkdir run; export XDG_RUNTIME_DIR=$PWD/run TMPDIR=$PWD/run
    nagle sh -c 'echo $$ ${NAGLE_SHARES%% *} >ids; exec sleep 20' & job=$!
    until [[ -s ids ]]; do sleep 0.02; done; read -r command segment <ids
    nagle attach -p upload=1Mbit $job >/dev/null; echo $?
    traces() { echo "$(grep -c "@nagle-job/[0-9]*/$job/" /proc/net/unix) $(awk -v id="$segment" '$2 == id' /proc/sysvipc/shm | wc -l)"; }
    traces; ss -Hanptuw | grep -c "pid=$job,"
    kill -KILL $job $command; wait
    for _ in {1..200}; do [[ $(traces) == '0 0' ]] || sleep 0.02; done
    traces; ls -A run)sh");
  EXPECT_EQ(result.out, "0\n1 1\n0\n0 0\n") << result;
}

TEST_F(LiveJob, WithoutASupervisorALimitAsksForANewStart) {
  const Result result = change("nagle run -- $PYTHON", "nagle attach -p upload=1Mbit $job");
  EXPECT_THAT(result.out + result.err,
              AllOf(HasSubstr("Start the program as `nagle CMD`"), Not(HasSubstr("--follow"))));
}

}  // namespace
}  // namespace nagle::test
