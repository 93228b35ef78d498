// What `measure` and `run --stats` take of memory, and what they leave behind.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

/// Prints 64 MiB to stderr, waits until they take under 4 MiB of memory, and says so.
const std::string kFloodOfErrors = R"sh(
  head -c 64M /dev/zero | tr '\0' '\n' >&2
  for _ in {1..1000}; do
    (($(stat -Lc %b /proc/$$/fd/2) < 8192)) && echo "only the end is kept" >&2 && break
    sleep 0.01
  done
)sh";

TEST(MeasureResources, KeepsOnlyTheEndOfWhatACommandPrints) {
  const Scratch scratch;
  scratch.write("flood", kFloodOfErrors + "exit 3");
  for (const std::string how : {"-- bash flood", "--prepare 'bash flood' -- true", "--serve 'bash flood' -- true"}) {
    const Result result = scratch.sh("nagle measure -p off --runs 1 " + how);
    EXPECT_THAT(result.err, testing::ContainsRegex("exit status 3[a-z ]*:\n +only the end is kept")) << how;
  }
}

TEST(MeasureResources, CtrlCEndsAGrandchildThatIgnoresIt) {
  const Scratch scratch;
  scratch.write("command", R"sh((sh -c 'trap "" INT TERM; echo $$ >stubborn; exec sleep 100' &); exec sleep 100)sh");
  const Result result = scratch.sh(R"sh(
    set -m
    (sleep 100 >/dev/null 2>&1 & echo $! >bystander; exec nagle measure -- sh command) &
    until [[ -s stubborn ]]; do sleep 0.01; done
    kill -INT -- -$!; wait $!; echo "status $?"
    for process in stubborn bystander; do kill -KILL "$(<$process)" 2>/dev/null && echo "$process lives"; done)sh");
  EXPECT_EQ(result.out, "status 130\nbystander lives\n") << result;
}

TEST(MeasureResources, AnOrphanThatEndsIsGoneAsUnderInit) {
  const Result result = Scratch().sh(R"sh(
    nagle measure -p off --runs 1 -- timeout 20 sh -c '
      (sleep 0.05 & echo $! >orphan); while kill -0 "$(cat orphan)"; do sleep 0.01; done')sh");
  EXPECT_EQ(result.status, 0) << result;
}

TEST(RunResources, StatsSummariseManyConnectionsInLittleMemory) {
  const Scratch scratch;
  scratch.write("many.py", R"(
import socket, struct
server = socket.create_server(("127.0.0.1", 0))
for number in range(10000):
    with socket.create_connection(server.getsockname()) as client, server.accept()[0] as peer:
        client.sendall(bytes(3072 if number == 7000 else 1))
        peer.recv(4096)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
)");
  // The limit is on nagle alone. The reports of these connections take twice as much.
  const Result result =
      scratch.sh("ulimit -Sd 32000; nagle run --stats -p off -- bash -c 'ulimit -Sd hard; exec python3 many.py'");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.err, testing::AllOf(testing::HasSubstr("nagle: 20,000 TCP connections"),
                                         testing::ContainsRegex("to 127.0.0.1:[0-9]+ +10,000 +12.8 KiB +0 B"),
                                         testing::ContainsRegex("on 127.0.0.1:[0-9]+ +10,000 +0 B"),
                                         testing::HasSubstr("Of more than 100"), testing::HasSubstr("sent 3.00 KiB")));
  EXPECT_LT(result.err.size(), 4000);
}

}  // namespace
}  // namespace nagle::test
