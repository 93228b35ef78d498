// Coalescing on a link whose round trip is long enough for Nagle's algorithm to join writes by itself.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

/// Makes ROUNDS requests of WRITES bytes, one write each, and says whether the kernel ever had a cork on and how many
/// of its requests were still unsent when it looked. With `unseen` it reads the answers through stdio, which no hook
/// sees.
constexpr const char* kClient = R"py(
import ctypes, os, select, socket, sys
rounds, writes, how = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
server = socket.create_connection(("lab", 9000))
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, how == "nodelay")
libc, libc_alone = ctypes.CDLL(None), ctypes.CDLL("libc.so.6")
libc.fdopen.restype = ctypes.c_void_p
stream = ctypes.c_void_p(libc.fdopen(server.fileno(), b"r"))
held, corked = 0, ctypes.c_int()
def is_corked():
    libc_alone.getsockopt(server.fileno(), socket.IPPROTO_TCP, socket.TCP_CORK, ctypes.byref(corked), ctypes.byref(ctypes.c_int(4)))
    return corked.value
was_corked = 0
for _ in range(rounds):
    for _ in range(writes):
        server.send(b"x")
        was_corked |= is_corked()
    if how == "unseen":
        libc.fgetc(stream)
    else:
        select.select([server], [], [], 0.001)
        held += any(server.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 148)[144:])  # tcpi_notsent_bytes
print("corked", was_corked, "held", held, "threads", len(os.listdir("/proc/self/task")))
)py";

std::string said(const std::string& arguments, int request = 1'000'000) {
  const Scratch scratch;
  scratch.write("client.py", kClient);
  const Result result = scratch.sh("nagle lab --link dsl --far \"python3 " + source_path("tests/programs/flow.py") +
                                   " listen answer answer=1 request=" + std::to_string(request) +
                                   "\" -- nagle run -p coalesce=cork -- python3 client.py " + arguments);
  EXPECT_EQ(result.status, 0) << result;
  return result.out;
}

TEST(CoalescingInLab, LeavesAOneWayStreamToNaglesAlgorithmButPushesItsTail) {
  EXPECT_EQ(said("1 300 seen"), "corked 0 held 0 threads 1\n");
}

TEST(CoalescingInLab, CorksAStreamThatNaglesAlgorithmDoesNotJoin) {
  EXPECT_EQ(said("1 300 nodelay"), "corked 1 held 0 threads 2\n");
}

TEST(CoalescingInLab, GivesADeadlineToRequestsWhoseAnswersNoHookSees) {
  EXPECT_THAT(said("8 2 unseen", 2), testing::StartsWith("corked 1 held 0"));
}

}  // namespace
}  // namespace nagle::test
