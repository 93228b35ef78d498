// Real clients and servers work under the library.
#include "support/real_programs.hpp"

namespace nagle::test {
namespace {

class RealPrograms : public UnderPolicy {};
INSTANTIATE_TEST_SUITE_P(, RealPrograms, kPoliciesOfNote, last_word);

TEST_P(RealPrograms, SshdServesALoginATransferAndSftp) {
  expect_success(R"sh(
    ssh-keygen -q -t ed25519 -N '' -f key
    under "$(command -v sshd)" -D -e -p 2222 -h "$PWD/key" -f /dev/null -o PidFile=none -o StrictModes=no \
      -o "AuthorizedKeysFile=$PWD/key.pub" -o 'Subsystem=sftp internal-sftp' -o LogLevel=ERROR &
    await 2222
    options=(-F /dev/null -i key -o Port=2222 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR)
    [[ $(ssh "${options[@]}" -tt localhost echo hello) == hello$'\r' ]]
    ssh "${options[@]}" localhost cat <data | cmp - data
    printf 'put data %s\nget %s fetched\n' "$PWD/put" "$PWD/put" | sftp -q -b - "${options[@]}" localhost
    cmp data fetched
    logged 'sshd.* from 127.0.0.1.*: policy')sh");
}

TEST_P(RealPrograms, SshJumpsMultiplexesAndForwards) {
  expect_success(R"sh(
    under ssh -J lab localhost cat <data | cmp - data
    under ssh -fNM -S master -L 7000:localhost:22 lab
    under ssh -S master lab cat <data | cmp - data
    under ssh -o HostName=localhost -o HostKeyAlias=lab -p 7000 lab cat <data | cmp - data
    ssh -S master -O exit lab
    under scp -q data "lab:$PWD/copy"
    cmp data copy)sh");
}

TEST_P(RealPrograms, GitClonesOverSshAndItsOwnProtocol) {
  expect_success(R"sh(
    git init -q origin && cp data origin && git -C origin add data
    git -C origin -c user.name=test -c user.email=test@example.org commit -qm data
    under git clone -q "lab:$PWD/origin" over-ssh
    under git daemon --export-all --listen=127.0.0.1 --base-path="$PWD" &
    await 9418
    under git clone -q git://127.0.0.1/origin over-git
    cmp data over-ssh/data
    cmp data over-git/data)sh");
}

TEST_P(RealPrograms, CurlAndSocatCarryAFileInSmallPieces) {
  expect_success(R"sh(
    under python3 -m http.server --bind 127.0.0.1 8000 2>/dev/null &
    under socat -b 300 TCP4-LISTEN:8001,fork TCP4:127.0.0.1:8000 &
    await 8000 && await 8001
    under curl -sS --noproxy '*' http://127.0.0.1:8001/data http://127.0.0.1:8000/data | cmp - <(cat data data)
    socat -u TCP4-LISTEN:8002 CREATE:copy &
    await 8002
    under socat -b 100 -u OPEN:data TCP4:127.0.0.1:8002
    wait $!
    cmp data copy)sh");
}

TEST_P(RealPrograms, AGrpcCallIsAnswered) {
  scratch_.write("call.py", R"(
import concurrent.futures, grpc, sys
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
echo = grpc.unary_unary_rpc_method_handler(lambda request, context: request)
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", {"Echo": echo})])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
    sys.stdout.buffer.write(channel.unary_unary("/test/Echo")(sys.stdin.buffer.read(), timeout=20))
server.stop(0).wait()
)");
  expect_success("under /usr/bin/python3 call.py <data | cmp - data");
}

TEST_P(RealPrograms, AProgramBuiltWithAddressSanitizerSendsItsBytes) {
  scratch_.write("sender.c", R"c(
    #include <arpa/inet.h>
    #include <unistd.h>
    int main(void) {
      struct sockaddr_in peer = {AF_INET, htons(8000), {htonl(INADDR_LOOPBACK)}};
      int fd = socket(AF_INET, SOCK_STREAM, 0);
      if (connect(fd, (struct sockaddr*)&peer, sizeof peer) != 0) return 1;
      char piece[100];
      for (ssize_t size; (size = read(0, piece, sizeof piece)) > 0;) {
        if (write(fd, piece, size) != size) return 1;
      }
    })c");
  expect_success(R"sh(
    cc -fsanitize=address sender.c -o sender
    socat -u TCP4-LISTEN:8000,fork OPEN:copy,creat,append &
    await 8000
    arrived() { until [[ $(stat -c %s copy) == "$1" ]]; do sleep 0.02; done; }
    nagle run -- ./sender <data
    arrived $((2 << 20))
    LD_PRELOAD="$(cc -print-file-name=libasan.so) $LIBNAGLE" ./sender <data
    arrived $((4 << 20))
    cat data data | cmp - copy)sh");
}

}  // namespace
}  // namespace nagle::test
