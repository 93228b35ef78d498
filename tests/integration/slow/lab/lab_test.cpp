#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Lab : public testing::Test {
 protected:
  [[nodiscard]] Result sh(const std::string& script) const {
    return scratch_.sh(fmt::format("PATH=$PATH:'{}'\n{}", build_path("examples"), script));
  }

  /// What the script printed. It must succeed.
  [[nodiscard]] std::string output_of(const std::string& script) const {
    const Result result = sh("set -eo pipefail\n" + script);
    EXPECT_EQ(result.status, 0) << result;
    return result.out;
  }

  /// The median time of a round of `workload`, in milliseconds. A busy machine can only make it longer.
  [[nodiscard]] double milliseconds(const std::string& link, const std::string& habits) const {
    return std::stod(output_of(
        fmt::format("nagle lab --link {} --far 'workload serve lab 7000' -- workload send lab 7000 {}", link, habits)));
  }

  /// One of the sender's counters, as nstat names it, after 2 MiB have arrived intact.
  [[nodiscard]] int counter_after_upload(const std::string& link, const std::string& counter) const {
    return std::stoi(output_of(fmt::format(R"sh(
      nagle lab --link {} --far 'workload serve lab 7000' -- sh -c '
        workload send lab 7000 writes=32 size=64K >/dev/null && nstat -asz {}' | awk '/Tcp/ {{print $2}}')sh",
                                           link, counter)));
  }

  Scratch scratch_;
};

TEST_F(Lab, TheCommandKeepsItsStreamsDirectoryAndStatus) {
  const Result result = sh("echo in >file; nagle lab -- sh -c 'cat - file; echo err >&2; exit 7' <<<stdin");
  EXPECT_EQ(result.status, 7);
  EXPECT_EQ(result.out, "stdin\nin\n");
  EXPECT_EQ(result.err, "err\n");
}

TEST_F(Lab, EndsAsEnvDoes) {
  EXPECT_EQ(sh("nagle lab -- no-such-program").status, 127);
  EXPECT_EQ(sh("touch plain; nagle lab -- ./plain").status, 126);
  EXPECT_EQ(sh("nagle lab -- sh -c 'kill -USR1 $$'").status, 128 + SIGUSR1);
}

TEST_F(Lab, ItsOwnFailureIs125AndStartsNothing) {
  for (const auto& [flags, cause] : {std::pair{"--link losy", "'lossy'"},
                                     {"--link congestion=cubik", "'cubic'"},
                                     {"--far 'echo far' --far-policy losy", "--far-policy: "},
                                     {"--far-policy ,", "--far-policy: the policy is empty"},
                                     {"--far 'exit 3'", "exit status 3"}}) {
    const Result result = sh(fmt::format("nagle lab {} -- echo started", flags));
    EXPECT_EQ(result.status, 125) << result;
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
}

TEST_F(Lab, SshReachesAnotherNetworkNamespaceWithoutTouchingTheUsersFiles) {
  EXPECT_EQ(output_of(R"sh(
    state() { cat /etc/{hosts,passwd} /proc/net/route /proc/sys/net/ipv4/tcp_{sack,congestion_control}; find .; }
    before=$(state)
    { readlink /proc/self/ns/net
      nagle lab --link sack=off -- sh -c 'readlink /proc/self/ns/net; ssh lab readlink /proc/self/ns/net'
    } | sort -u | wc -l
    [[ $(state) == "$before" && ! -e /run/nagle-lab ]])sh"),
            "3\n");
}

TEST_F(Lab, AnOrdinaryUserGetsSshATerminalAndRsync) {
  // Root becomes nobody, who may not be able to reach the build.
  const char* as_user = geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "";
  EXPECT_THAT(output_of(fmt::format(R"sh(
    cp "$(command -v nagle)" .; head -c 100K /dev/urandom >data; chmod 777 .; chmod a+rx nagle data
    PATH=/usr/bin:/bin {} ./nagle lab -- sh -c 'ssh -tt lab "test \$(id -u) != 0 && tty" && rsync data "lab:$PWD/copy"'
    cmp data copy)sh",
                                    as_user)),
              HasSubstr("/dev/pts/"));
}

TEST_F(Lab, WhereUserNamespacesAreRestrictedItSaysWhatToDo) {
  // The limit belongs to the user namespace that unshare makes.
  const Result result = sh("unshare -r sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; nagle lab -- echo started'");
  EXPECT_EQ(result.status, 125);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, AllOf(HasSubstr("user namespaces"), HasSubstr("sudo sysctl -w user.max_user_namespaces")));
}

TEST_F(Lab, Iperf3FindsItsServerByName) {
  EXPECT_THAT(output_of("nagle lab --far 'iperf3 -s' -- iperf3 -c lab -n 1M"),
              AllOf(HasSubstr("connected to 198.18.0.2"), Not(HasSubstr("Server listening"))));
}

TEST_F(Lab, TheFarEndInheritsNeitherTheLibraryNorItsPolicy) {
  const std::string far = output_of(R"sh(
    unset LIBNAGLE
    nagle run -p tos=0x10 -- env NAGLE_POLICY=nagle=on nagle lab --far 'env >far; exec workload serve lab 7000' -- \
      sh -c 'grep -q libnagle /proc/self/maps && ssh lab "env; cat /proc/\$PPID/maps; ss --tos -Ht" && cat far')sh");
  EXPECT_THAT(far, AllOf(HasSubstr("tos:"), Not(HasSubstr("tos:0x10")), Not(HasSubstr("libnagle.so")),
                         Not(HasSubstr("NAGLE_POLICY")), Not(HasSubstr("NAGLE_OVERRIDE"))));
}

TEST_F(Lab, TheFarPolicyAloneReachesTheSocketsOfSshdAndOfTheFarCommand) {
  scratch_.write(".config/nagle/nagle.conf", "max_rate = 8Mbit\n");
  scratch_.write("look", R"sh(
    exec 3<>/dev/tcp/lab/7000
    ssh lab 'sleep 0.3; ss -HOti --tos sport = :22 >'"$PWD"'/sshd; ss -HOti --tos sport = :7000' >server
    ss -HOti --tos dport = :7000 >near)sh");
  EXPECT_EQ(output_of("NAGLE_POLICY=max_rate=8Mbit nagle lab --far 'workload serve lab 7000 >port' "
                      "--far-policy tos=0x28 --far-policy congestion=reno -- bash look"),
            "");
  for (const char* socket : {"sshd", "server"}) {
    EXPECT_THAT(scratch_.read(socket), AllOf(HasSubstr("tos:0x28"), HasSubstr(" reno "), Not(HasSubstr("/8000000bps")),
                                             Not(HasSubstr("/8Mbps"))))
        << socket;
  }
  EXPECT_THAT(scratch_.read("near"), AllOf(HasSubstr("tos:0 "), HasSubstr(" cubic ")));
}

TEST_F(Lab, TheFarPolicyReachesAGoServer) {
  scratch_.write("look", R"sh(
    exec 3<>/dev/tcp/lab/8000
    for _ in {1..20}; do ssh lab ss -Htn --tos sport = :8000 | grep tos:0x28 && exit; done)sh");
  EXPECT_THAT(
      output_of("nagle lab --far 'rclone serve http --config= --addr lab:8000 .' --far-policy tos=0x28 -- bash look"),
      HasSubstr("198.18.0.2:8000"));
}

TEST_F(Lab, BothEndsAndLoopbackUseTheLinksCongestionControl) {
  for (const auto& [link, control] : {std::pair{"lan", "cubic"}, {"congestion=reno", "reno"}}) {
    EXPECT_EQ(output_of(fmt::format(R"sh(
      nagle lab --link {} --far 'workload serve lab 7000' -- bash -c '
        exec 3<>/dev/tcp/lab/7000; ss -Hti; ssh lab ssh 127.0.0.1 ssh lab ss -Hti; exit' | grep -cE '^\s+{} ')sh",
                                    link, control)),
              "7\n");
  }
}

TEST_F(Lab, SackIsNegotiatedUnlessTurnedOff) {
  EXPECT_THAT(output_of("nagle lab -- ssh lab ss -Htio"), HasSubstr(" sack "));
  EXPECT_THAT(output_of("nagle lab --link sack=off -- ssh lab ss -Htio"),
              AllOf(HasSubstr("cwnd"), Not(HasSubstr(" sack "))));
}

TEST_F(Lab, NothingCrossesSoonerThanTheLinkAllows) {
  EXPECT_GE(milliseconds("rtt=50ms", "rounds=3"), 50);
  EXPECT_GE(milliseconds("rate=8Mbit", "writes=4 size=50000"), 200);
  EXPECT_GE(milliseconds("police=8Mbit,police_burst=50000", "writes=5 size=50000"), 200);
  EXPECT_GE(milliseconds("packet_cost=10ms", "size=14480"), 100);
}

TEST_F(Lab, LossMakesTheKernelRetransmitAndTheDataStillArrives) {
  for (const char* link : {"loss=2%", "loss=2%,loss_burst=3", "police=100Mbit"}) {
    EXPECT_GE(counter_after_upload(link, "TcpRetransSegs"), 10) << link;
  }
}

TEST_F(Lab, JitterMakesTheKernelSeeReordering) {
  // A busy machine reorders a few packets by itself, when the sender moves to another core.
  EXPECT_GT(counter_after_upload("rtt=4ms,jitter=1ms", "TcpExtTCPSACKReorder"),
            3 * counter_after_upload("rtt=4ms,queue=5000", "TcpExtTCPSACKReorder"));
}

TEST_F(Lab, EachNameHasItsFamiliesAndEachEndLeavesByItsUsualAddress) {
  EXPECT_EQ(output_of(R"sh(nagle lab -- sh -c '
    for name in lab lab6 lab46; do getent ahosts $name | sed -n "s/ *STREAM.*//p" | xargs; done
    for address in 198.18.0.2 2001:2::2; do ip -o route get $address | grep -o "src [^ ]*"; done')sh"),
            "198.18.0.2\n2001:2::2\n2001:2::2 198.18.0.2\nsrc 198.18.0.1\nsrc 2001:2::1\n");
}

TEST_F(Lab, PingCrossesUnlessTheLinkHasThatFault) {
  scratch_.write("pings", R"sh(
    for target in lab lab6 '-s 1372 lab' '-s 1373 lab'; do
      (ping -c1 -W2 $target >/dev/null && echo y || echo n) >"ping $target" &
    done
    wait; cat 'ping lab' 'ping lab6' 'ping -s 1372 lab' 'ping -s 1373 lab' | xargs)sh");
  EXPECT_EQ(output_of("nagle lab -- bash pings"), "y y y y\n");
  EXPECT_EQ(output_of("nagle lab --link ipv6=dead,mtu=1400 -- bash pings"), "y n y n\n");
}

TEST_F(Lab, TheLinkChangesAtItsTimesCountedFromTheCommandsStart) {
  // The far command holds the start back for longer than the first change takes to come.
  const std::string answers = output_of(R"sh(
    nagle lab --link rtt=2ms,at=1s,rtt=300ms,at=2s,loss=100% --far 'sleep 1.1; exec workload serve lab 7000' -- \
      ping -c15 -i0.2 -W1 lab | awk -F'time=' '/time=/ {printf $2 + 0 < 300 ? "f" : "s"}')sh");
  EXPECT_THAT(answers, testing::MatchesRegex("f{1,6}s{1,6}"));
}

TEST_F(Lab, WarnsWhenItCouldNotKeepUp) {
  // The command's parent carries the packets, so while it is stopped they fall due.
  const Result result = sh(R"sh(nagle lab -- bash -c '
    kill -STOP $PPID; sleep 0.1
    for _ in {1..100}; do echo >/dev/udp/lab/9; done
    sleep 0.1; kill -CONT $PPID; ssh lab true')sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.err, HasSubstr("could not keep up"));
}

class LabEnding : public Lab, public testing::WithParamInterface<const char*> {};

TEST_P(LabEnding, LeavesNoProcessAndNoFile) {
  // One process detaches itself and ignores SIGTERM, and another is behind sshd.
  scratch_.write("inside", R"sh(
    setsid -f sh -c 'trap "" TERM; echo >ready; exec sleep 100'; read -r <ready
    ssh lab "cd '$PWD'; exec sh -c 'echo >ready; exec sleep 100'" & read -r <ready
    readlink /proc/self/ns/mnt >namespace; echo >started; read -r <finish)sh");
  EXPECT_EQ(output_of(fmt::format(R"sh(
    mkfifo ready started finish; set -m
    nagle lab --far 'workload serve lab 7000' -- bash inside &
    read -r <started; exec 3<"/proc/$!/ns/mnt"
    {}
    wait $! || true
    residents() {{ readlink /proc/[0-9]*/ns/mnt 2>/dev/null | grep -Fxf namespace || true; }}
    for _ in {{1..200}}; do [[ $(residents) ]] || break; sleep 0.1; done
    residents; ls tmp)sh",
                                  GetParam())),
            "");
}

INSTANTIATE_TEST_SUITE_P(Endings, LabEnding,
                         testing::Values("echo >finish", "kill -INT -$!", "kill -TERM $!", "kill -KILL $!",
                                         "kill -KILL -$!"));

}  // namespace
}  // namespace nagle::test
