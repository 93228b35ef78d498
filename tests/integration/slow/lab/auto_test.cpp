// profile=auto on emulated paths, as the kernel reports it from outside.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// The kernel's account of ssh's connection, once the far end has read all of an upload.
std::string after_upload(const std::string& link, const std::string& size, const std::string& policy = "-p auto") {
  const Scratch scratch;
  scratch.write("upload", fmt::format(R"sh(
    mkfifo arrived seen
    {{ read -r <arrived; ss -Hti --tos state established; echo >seen; }} &
    head -c {} /dev/urandom | nagle run {} -- ssh -o IPQoS=cs1 lab "cd $PWD; cat >/dev/null; echo >arrived; read _ <seen")sh",
                                      size, policy));
  const Result result = scratch.sh("nagle lab --link " + link + " -- bash upload");
  EXPECT_EQ(result.status, 0) << result;
  return result.out;
}

bool has_bbr() { return Scratch().sh("grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control").status == 0; }

TEST(AutoInTheLab, LooksAtThePathDuringOneLongWrite) {
  if (!has_bbr()) GTEST_SKIP() << "bbr is not loaded: sudo modprobe tcp_bbr";
  const Scratch scratch;
  scratch.write("send.py", R"py(
import hashlib, os, socket
data = os.urandom(3 << 20)
peer = socket.create_connection(("lab", 7000))
assert peer.send(data) == len(data)
print(peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 3).decode())
peer.shutdown(socket.SHUT_WR)
assert peer.makefile().read().split()[0] == hashlib.sha256(data).hexdigest())py");
  const Result result = scratch.sh(
      "nagle lab --link lossy --far 'socat -t 30 TCP4-LISTEN:7000 EXEC:sha256sum' -- nagle run -p auto -- python3 "
      "send.py");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.out, "bbr\n");
}

TEST(AutoInTheLab, ALongWriteStaysOneCallWhereItsPiecesCouldBeToldApart) {
  const Scratch scratch;
  scratch.write("send.py", R"py(
import ctypes, os, socket, sys, threading
peer = socket.create_connection(("lab", 7000))
peer.send(b"x")
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    peer.send(bytes(300000))
elif sys.argv[1] == "file":
    libc = ctypes.CDLL("libc.so.6")  # whose own functions pass no hook
    libc.dup2(os.open("file", os.O_WRONLY | os.O_CREAT), peer.fileno())
    os.write(peer.fileno(), bytes(300000))
else:
    peer.send(bytes(300000)))py");
  const Result result = scratch.sh(R"sh(
    nagle lab --link dsl --far 'socat -u TCP4-LISTEN:7000,fork /dev/null' -- bash -c '
      for case in alone threads file; do
        strace -o calls -e sendto,write nagle run -p auto -- python3 send.py $case
        grep -c ", 300000.* = 300000" calls
      done'
    wc -c <file)sh");
  EXPECT_EQ(result.out, "0\n1\n1\n300000\n") << result;
}

/// The median of what the kernel held unsent for ssh, in bytes, while a far end that talks was sent an upload.
int unsent_during_upload(const std::string& policy) {
  const Scratch scratch;
  scratch.write("upload", fmt::format(R"sh(
    head -c 9M /dev/zero | nagle run -p {} -- ssh lab 'while sleep 0.05; do echo; done & cat >/dev/null; kill $!' >talk &
    sleep 2.5
    for _ in {{1..15}}; do ss -Hti state established | grep -oP 'notsent:\K\d+' || echo 0; sleep 0.05; done | sort -n | sed -n 8p
    wait)sh",
                                      policy));
  return std::stoi(scratch.sh("nagle lab --link dsl -- bash upload").out);
}

TEST(AutoInTheLab, KeepsSshsUnsentQueueShort) {
  EXPECT_LT(2 * unsent_during_upload("auto"), unsent_during_upload("auto,notsent_lowat=keep"));
}

TEST(AutoInTheLab, SshUploadsWithNaglesAlgorithmOnInTheKernel) {
  const Scratch scratch;
  scratch.write("upload", R"sh(
    head -c 1M /dev/zero | NAGLE_LOG=$PWD/log LD_PRELOAD=$LIBNAGLE ssh lab 'cat >/dev/null' &
    until grep -qs 'one-way stream' log; do sleep 0.05; done
    sleep 0.5
    nagle attach -p nagle=on $!
    wait)sh");
  // The link is so slow that ssh's queue outlasts any stall of the machine, which would count as a pause.
  const Result result = scratch.sh("timeout 60 nagle lab --link rate=2Mbit,rtt=20ms -- bash upload");
  EXPECT_THAT(result.out, testing::ContainsRegex("nagle +on +on")) << result << scratch.read("log");
}

TEST(AutoInTheLab, JoinsAStreamOfSmallWritesAlsoThroughSsh) {
  const Scratch scratch;
  scratch.write("drip.py", R"py(
import os, socket, sys, time
if sys.argv[1:]:
    peer = socket.create_connection(("lab", 7000))
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
time.sleep(0.5)
def segments():
    names, values = (line.split() for line in open("/proc/net/snmp") if line.startswith("Tcp:"))
    return int(values[names.index("OutSegs")])
# A busy machine makes the writer pause, which ends a stream. So it goes on until 200 writes in a row were joined.
for _ in range(60):
    before = segments()
    for _ in range(200): os.write(peer.fileno() if sys.argv[1:] else 1, bytes(40)), time.sleep(0.001)
    if (used := segments() - before) <= 50: break
print(used, file=sys.stderr))py");
  for (const std::string command : {"nagle run -- python3 drip.py tcp", "nagle -p nagle=on python3 drip.py tcp",
                                    "python3 drip.py | nagle ssh lab 'cat >/dev/null'"}) {
    const Result result = scratch.sh(
        R"(nagle lab --link dsl --far 'socat -u TCP-LISTEN:7000 /dev/null' -- sh -c "$CMD")", {{"CMD", command}});
    EXPECT_THAT(std::stoi(result.err), testing::AllOf(testing::Gt(0), testing::Le(50))) << command;
  }
}

TEST(AutoInTheLab, MovesToBbrWhereLossComesWithoutQueueing) {
  if (!has_bbr()) GTEST_SKIP() << "bbr is not loaded: sudo modprobe tcp_bbr";
  EXPECT_THAT(after_upload("lossy", "3M"), HasSubstr("bbr"));
  EXPECT_THAT(after_upload("lossy", "3M", ""), HasSubstr("bbr")) << "with no policy";
}

TEST(AutoInTheLab, KeepsCubicWhereAFullQueueDropsAndRemovesTheBulkMark) {
  // Even a slow start that ends at its earliest, with 16 segments, queues for over 40 ms. A shorter queue would pass
  // for jitter after a stall of the machine.
  EXPECT_THAT(after_upload("rate=3Mbit,rtt=8ms,queue=22", "1500K"),
              testing::AllOf(HasSubstr("cubic"), HasSubstr("retrans:"), Not(HasSubstr("tos:0x20"))));
}

/// Runs a Python `client` of the far end's port 7000 under `auto`, and returns what it printed.
std::string printed_by(const std::string& client, const std::string& link, const std::string& server) {
  const Scratch scratch;
  scratch.write("client.py", "import select, socket\n" + client);
  scratch.write("server.py", "import socket\nlistener = socket.create_server(('', 7000))\n" + server);
  const Result result = scratch.sh("nagle lab --link " + link +
                                   " --far 'python3 server.py' -- sh -c "
                                   "'timeout 30 nagle run -p auto -- python3 client.py 2>&1'");
  EXPECT_EQ(result.status, 0) << result;
  return result.out;
}

TEST(AutoInTheLab, UnlocksASendBufferOnlyWhereItIsTheLimit) {
  const std::string client = R"py(
peer = socket.socket()
peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32768)
peer.connect(("lab", 7000))
for _ in range(200): peer.sendall(bytes(8192))
print("grown" if peer.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) > 65536 else "kept"))py";
  const std::string sink = "peer = listener.accept()[0]\nwhile peer.recv(1 << 20): pass";
  EXPECT_EQ(printed_by(client, "longfat", sink), "grown\n");
  EXPECT_EQ(printed_by(client, "rate=8Mbit,rtt=4ms", sink), "kept\n");
}

TEST(AutoInTheLab, AReceiveBufferThatWasFixedBeforeConnectGrowsOnlyWhereItIsTheLimit) {
  const std::string client = R"py(
import struct
peer = socket.socket()
peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
peer.connect(("lab", 7000))
peer.sendall(b".")
while peer.recv(65536): pass
size = peer.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
window = struct.unpack_from("I", peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104), 64)[0]
print("grown" if window > 300000 else "kept" if size == 131072 else (size, window)))py";
  const auto sending = [](int bytes) {
    return fmt::format("peer = listener.accept()[0]\npeer.recv(1)\npeer.sendall(bytes({}))", bytes);
  };
  EXPECT_EQ(printed_by(client, "rate=100Mbit,rtt=50ms,queue=1000", sending(12'000'000)), "grown\n");
  EXPECT_EQ(printed_by(client, "rate=8Mbit,rtt=4ms", sending(1'000'000)), "kept\n");
}

TEST(AutoInTheLab, ASendBufferOutgrowsAutotuningWhereTheKernelAllowsAndNeverShrinks) {
  const std::string client = R"py(
ceiling = int(open("/proc/sys/net/ipv4/tcp_wmem").read().split()[2])
probe = socket.socket()
probe.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, ceiling)
size = lambda end: end.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
peer = socket.create_connection(("lab", 7000))
# Unpaced, a whole buffer can leave as one burst, whose queue `auto` takes for a full path.
peer.setsockopt(socket.SOL_SOCKET, 47, 22_000_000)  # SO_MAX_PACING_RATE
for _ in range(3000):
    peer.sendall(bytes(65536))
    if size(peer) > ceiling: break
print(size(peer) > ceiling or (size(peer) == ceiling and size(probe) < 2 * ceiling)))py";
  const std::string sink = "peer = listener.accept()[0]\nwhile peer.recv(1 << 20): pass";
  EXPECT_EQ(printed_by(client, "rate=200Mbit,rtt=250ms,queue=10000", sink), "True\n");
}

TEST(AutoInTheLab, AProgramMayGoBackToBlockingWritesWhileItsPeerWritesToo) {
  const std::string client = R"py(
peer = socket.create_connection(("lab", 7000))
peer.setblocking(False)
unsent, unanswered = 100 * 50000, 100
while unanswered:
    readable, writable, _ = select.select([peer], [peer] * (unsent > 0), [])
    if readable: unanswered -= len(peer.recv(unanswered))
    if writable: unsent -= peer.send(bytes(min(unsent, 10000)))
peer.setblocking(True)
peer.sendall(bytes(200000))
print(len(peer.makefile("rb").read())))py";
  const std::string server = R"py(
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 60000)
peer = listener.accept()[0]
for _ in range(100): peer.recv(50000, socket.MSG_WAITALL), peer.send(b".")
peer.sendall(bytes(9000000))
peer.recv(200000, socket.MSG_WAITALL))py";
  EXPECT_EQ(printed_by(client, "rate=100Mbit,rtt=4ms", server), "9000000\n");
}

}  // namespace
}  // namespace nagle::test
