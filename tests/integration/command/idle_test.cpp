// `idle_timeout` under both owners. A cut must be an error at both ends, however often they ask.
#include "python_peer.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class IdleTimeout : public WithPeer, public testing::WithParamInterface<const char*> {
 protected:
  /// Only the client has the key. `outcome` gives a call's result, or "error".
  [[nodiscard]] Result run(const std::string& python) const {
    write("rules", "[match direction=out]\nidle_timeout = 500ms\n");
    return with_peer(GetParam(), R"(
import select, sys, threading
def outcome(call, *arguments):
    try:
        return call(*arguments)
    except OSError as error:
        print(error.strerror, file=sys.stderr)
        return "error"
client, server = pair()
)" + python);
  }
  static bool has_library() { return std::string_view(GetParam()).ends_with("$PYTHON"); }
};
INSTANTIATE_TEST_SUITE_P(, IdleTimeout,
                         testing::Values("nagle run --config rules -- $PYTHON", "nagle --config rules $PEER"),
                         [](const auto& test) { return test.index == 0 ? "Library" : "Supervisor"; });

TEST_P(IdleTimeout, WakesAReadWithAnErrorAndNeverGivesAnEndOfFile) {
  const Result result = run(R"(
server.send(b"half")
start = time.monotonic()
print([outcome(client.recv, 9) for _ in range(4)], time.monotonic() - start >= 0.5, outcome(server.recv, 9))
time.sleep(0.1))");
  EXPECT_EQ(result.out, "[b'half', 'error', 'error', 'error'] True error\n") << result;
  EXPECT_THAT(result.err, HasSubstr("idle_timeout has cut the connection to 127.0.0.1:"));
  EXPECT_EQ(result.err.find("timed out") != std::string::npos, has_library()) << result;
}

TEST_P(IdleTimeout, EndsAPollAndAWriteThatThePeerDoesNotRead) {
  EXPECT_EQ(run(R"(
waiter = select.epoll()
waiter.register(client, select.EPOLLIN | select.EPOLLET)
client.shutdown(socket.SHUT_WR)
print(bool(waiter.poll(20)), outcome(client.recv, 9), outcome(client.recv, 9))
client, server = pair()
print(outcome(client.sendall, bytes(64 << 20))))")
                .out,
            "True error error\nerror\n");
}

TEST_P(IdleTimeout, LeavesATrickleASlowReaderAndAStreamThatIsWhole) {
  const Result result = run(R"(
paused, sender = pair()
sender.send(b"waiting")
done, finisher = pair()
finisher.close()
for _ in range(12):
    server.send(b"x")
    assert client.recv(1)
    time.sleep(0.1)
print(paused.recv(9), done.recv(9)))");
  EXPECT_EQ(result.out + result.err, "b'waiting' b''\n");
}

TEST_P(IdleTimeout, HoldsInTheChildOfAFork) {
  EXPECT_THAT(run(R"(
if os.fork() == 0:
    print(outcome(client.recv, 9))
    sys.exit()
client.close()
os.wait())")
                  .out,
              StartsWith("error"));
}

using IdleStream = WithPeer;

// strace holds the library's thread up in its report, between finding the connection idle and cutting it.
TEST_F(IdleStream, ANewConnectionWithTheOldOnesNumberIsSpared) {
  write("rules", "[match direction=out]\nidle_timeout = 300ms\n");
  const Result result = with_peer(R"sh(
    touch report; export NAGLE_REPORT=$PWD/report
    strace -fo trace -P "$NAGLE_REPORT" -e inject=openat:delay_enter=1000000:when=1 nagle run --config rules -- $PYTHON
    grep -c DELAYED trace)sh",
                                  R"(
client = socket.create_connection(listener.getsockname())
time.sleep(0.8)
client.close()
client = socket.create_connection(listener.getsockname())
for _ in range(100):
    client.send(b"x")
    time.sleep(0.01))");
  EXPECT_GE(std::stoi(result.out), 2) << result;
  EXPECT_EQ(result.err, "");
}

// socat takes a reset for the end of the stream.
TEST_F(IdleStream, SocatFailsAndTheSummaryStillCountsTheBytes) {
  const Result result = with_peer(R"sh(
    $PEER & until [[ -s port ]]; do sleep 0.02; done
    nagle -q --json summary -p idle_timeout=300ms socat -u "TCP:127.0.0.1:$(<port)" - >got
    echo "$? $(wc -c <got) $(jq .bytes_received summary)")sh",
                                  R"(
with open("port", "w") as file:
    print(listener.getsockname()[1], file=file)
server = listener.accept()[0]
server.sendall(bytes(100000))
time.sleep(20))");
  EXPECT_EQ(result.out, "1 100000 100000\n") << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("Connection timed out"), HasSubstr("idle_timeout has cut")));
}

}  // namespace
}  // namespace nagle::test
