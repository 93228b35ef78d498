// Options by their C names, and the keys of listeners and UDP sockets: what the kernel has, and when.
#include <fmt/format.h>

#include "policy/options.hpp"
#include "python_peer.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using AnyOption = WithPeer;

// The compiler and the machine's own headers say what each name means, not the option table.
TEST_F(AnyOption, EachRowHasTheNumberThatTheHeadersGiveItsName) {
  std::string source =
      "#include <sys/socket.h>\n#include <linux/in.h>\n#include <linux/in6.h>\n#include <linux/tcp.h>\n";
  for (const Option& option : kIntegerOptions) {
    const std::string_view prefix = option.name.substr(0, option.name.find('_'));
    source += fmt::format("#ifdef {0}\nstatic_assert({0} == {1} && {2}{3} == {4});\nknown\n#endif\n", option.name,
                          option.number, prefix == "SO" ? "SOL_" : "IPPROTO_", prefix == "SO" ? "SOCKET" : prefix,
                          option.level);
  }
  write("rows.cpp", source);
  const Result result = sh("c++ -Dknown= -fsyntax-only rows.cpp && c++ -E rows.cpp | grep -cx known");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_GE(std::stoul(result.out), kIntegerOptions.size() - 8);
}

TEST_F(AnyOption, IsSetBeforeBind) {
  const std::string second_listener = R"(
first, second = socket.socket(), socket.socket()
for each in first, second:
    each.bind(first.getsockname() if each is second else ("127.0.0.1", 0))
    each.listen()
dual = socket.socket(socket.AF_INET6)
dual.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
dual.bind(("::", 0))
dual.listen()
print(socket.socket().connect_ex(("127.0.0.1", dual.getsockname()[1])) != 0))";
  EXPECT_THAT(output_of("nagle run -- $PYTHON", second_listener), HasSubstr("Address already in use"));
  EXPECT_EQ(output_of("nagle run -p SO_REUSEPORT=1,IPV6_V6ONLY=on -- $PYTHON", second_listener), "True\n");
}

TEST_F(AnyOption, ASectionFindsABindByItsPort) {
  write("rules", "[match port=4999]\nIP_FREEBIND = on\n");
  EXPECT_EQ(output_of("nagle run --config rules -- $PYTHON", R"(
for port in 4999, 4998:
    try:
        socket.socket().bind(("192.0.2.1", port))
        print("bound")
    except OSError as error:
        print(error.strerror))"),
            "bound\nCannot assign requested address\n");
}

// The listener drops every packet that has fewer than 10 hops left.
TEST_F(AnyOption, IsSetBeforeConnectAndThePeerSeesIt) {
  write("rules", "[match direction=out]\nIP_TTL = 9\n");
  const std::string picky_server = R"(
listener.setsockopt(socket.IPPROTO_IP, 21, 10)
client = socket.socket()
client.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 200)
client.settimeout(0.5)
print(client.connect_ex(listener.getsockname()) == 0))";
  EXPECT_EQ(output_of("nagle run -- $PYTHON", picky_server), "True\n");
  EXPECT_EQ(output_of("nagle run --config rules -- $PYTHON", picky_server), "False\n");
}

TEST_F(AnyOption, WinsOverTheProgramWhichReadsBackItsOwnValue) {
  const Result result = with_peer(
      "NAGLE_LOG=stderr nagle run --stats -p "
      "IP_TTL=9,TCP_THIN_LINEAR_TIMEOUTS=on,TCP_DEFER_ACCEPT=1,IPV6_UNICAST_HOPS=7 -- $PYTHON",
      R"(
TTL, THIN, DEFER = (socket.IPPROTO_IP, socket.IP_TTL), (6, 16), (6, socket.TCP_DEFER_ACCEPT)
client = socket.create_connection(listener.getsockname())
client.send(b"x")
server = listener.accept()[0]
client.setsockopt(*TTL, 33)
udp = socket.socket(type=socket.SOCK_DGRAM)
print(client.getsockopt(*TTL), held(client, *TTL), held(server, *TTL), held(server, *THIN), held(listener, *DEFER),
      held(client, *DEFER), held(udp, *TTL) != 9))");
  EXPECT_EQ(result.out, "33 9 9 1 1 0 True\n") << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("IP_TTL: asked 33, set 9, granted 9"),
                                testing::ContainsRegex("IP_TTL +33 +9 +9"), Not(HasSubstr("refused"))));
}

TEST_F(AnyOption, WorksFromOutsideOrSaysThatItCannot) {
  const std::string said =
      output_of("nagle -p IP_TTL=9,SO_REUSEPORT=1,TCP_SYNCNT=2,family=ipv4,TCP_FASTOPEN=7 $PEER", R"(
client, server = pair()
print(becomes(client, (socket.IPPROTO_IP, socket.IP_TTL), 9), becomes(listener, (6, socket.TCP_FASTOPEN), 7)))");
  EXPECT_THAT(said, AllOf(HasSubstr("True True"),
                          HasSubstr("SO_REUSEPORT cannot work: it must be set before the socket is bound"),
                          HasSubstr("TCP_SYNCNT cannot work"), HasSubstr("family cannot work")));
}

TEST_F(AnyOption, IsCompletedAndChecked) {
  EXPECT_THAT(sh("nagle --complete check -p auto,SO_REUSE").out,
              AllOf(HasSubstr("auto,SO_REUSEADDR="), HasSubstr("auto,SO_REUSEPORT=")));
  EXPECT_THAT(sh("nagle --complete check -p SO_REUSEADDR=o").out, HasSubstr("SO_REUSEADDR=on"));
  write("rules", "[match address=10.0.0.0/8]\nSO_REUSEADDR = 1\nbacklog = 99\nfamily = ipv4\n");
  EXPECT_THAT(sh("nagle check --config rules").err,
              AllOf(HasSubstr("rules:2: SO_REUSEADDR misses"), HasSubstr("rules:3: backlog does nothing"),
                    HasSubstr("rules:4: family does nothing")));
  EXPECT_THAT(sh(kUnprivileged + "nagle check -p IP_TRANSPARENT=1,udp_rcvbuf=900M").err,
              AllOf(HasSubstr("IP_TRANSPARENT=1 is refused: it needs CAP_NET_ADMIN"), HasSubstr("net.core.rmem_max=")));
}

const std::string kQueueAndBuffers = R"(
import struct
RCVBUF, SNDBUF = (socket.SOL_SOCKET, socket.SO_RCVBUF), (socket.SOL_SOCKET, socket.SO_SNDBUF)
udp, (client, server) = socket.socket(type=socket.SOCK_DGRAM), pair()
udp.setsockopt(*RCVBUF, 10000)
udp.bind(("127.0.0.1", 0))
def state():
    backlog = struct.unpack_from("I", listener.getsockopt(6, socket.TCP_INFO, 32), 28)[0]
    return backlog, held(udp, *RCVBUF), held(udp, *SNDBUF)
touch("ready")
print(wait_until(lambda: state() == (77, 100000, 60000)), held(client, *RCVBUF) != 100000, udp.getsockopt(*RCVBUF)))";
const std::string kBoundKeys = " -p backlog=77,udp_rcvbuf=50000,udp_sndbuf=30000 ";

TEST_F(AnyOption, TheLibrarySizesAListenersQueueAndUdpBuffers) {
  EXPECT_EQ(output_of("nagle run" + kBoundKeys + "$PYTHON", kQueueAndBuffers), "True True 20000\n");
}

TEST_F(AnyOption, SoDoTheSupervisorAndAttach) {
  EXPECT_THAT(output_of("nagle -v" + kBoundKeys + "sh -c \"$PEER\"", kQueueAndBuffers + "\ntime.sleep(0.6)"),
              AllOf(HasSubstr("True True"), HasSubstr("77 callers"), HasSubstr("UDP a receive buffer of 50000")));
  EXPECT_THAT(
      output_of("rm ready; $PEER & until [[ -e ready ]]; do sleep 0.02; done; nagle attach" + kBoundKeys + "$! && wait",
                kQueueAndBuffers),
      AllOf(HasSubstr("True True"), testing::ContainsRegex("backlog +512 +77"),
            testing::ContainsRegex("udp_rcvbuf +10000 +50000")));
}

TEST_F(AnyOption, ASectionFindsAUdpSocketByItsPortOrItsPeer) {
  write("rules", "[match direction=in port=4999]\nudp_rcvbuf = 50000\n[match address=127.0.0.9]\nudp_rcvbuf = 30000\n");
  EXPECT_EQ(output_of("nagle run --config rules -- $PYTHON", R"(
bound, connected, other = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(3))
bound.bind(("127.0.0.8", 4999))
connected.connect(("127.0.0.9", 4999))
other.bind(("127.0.0.1", 0))
sizes = [held(each, socket.SOL_SOCKET, socket.SO_RCVBUF) for each in (bound, connected, other)]
print(sizes[:2], sizes[2] not in sizes[:2]))"),
            "[100000, 60000] True\n");
}

TEST_F(AnyOption, FamilyLeavesWrittenAddressesAndListenersAlone) {
  const std::string lookups = R"(
def families(*arguments, **more):
    try:
        return sorted({entry[0].name for entry in socket.getaddrinfo(*arguments, **more)})
    except socket.gaierror:
        return None
print(families("localhost", 80, flags=socket.AI_ADDRCONFIG), families("localhost", 80, socket.AF_INET6), families("::1", 80),
      families(None, 80, flags=socket.AI_PASSIVE)))";
  EXPECT_EQ(output_of("nagle run -p family=ipv4 -- $PYTHON", lookups),
            "['AF_INET'] None ['AF_INET6'] ['AF_INET', 'AF_INET6']\n");
}

}  // namespace
}  // namespace nagle::test
