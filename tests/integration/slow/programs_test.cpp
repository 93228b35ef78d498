// Large servers and runtimes work under the library.
#include "support/real_programs.hpp"

namespace nagle::test {
namespace {

class LargePrograms : public UnderPolicy {};
INSTANTIATE_TEST_SUITE_P(, LargePrograms, kPoliciesOfNote, last_word);

TEST_P(LargePrograms, NginxServesAndProxies) {
  scratch_.write("nginx.conf", R"(
    daemon off; worker_processes 2; pid pid; error_log stderr error;
    events {}
    http {
      access_log off;
      client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
      server { listen 127.0.0.1:8000; root .; sendfile on; tcp_nopush on; }
      server { listen 127.0.0.1:8001; location / { proxy_pass http://127.0.0.1:8000; proxy_buffering off; } }
    })");
  expect_success(R"sh(
    chmod 755 . && echo small >small
    under nginx -e stderr -p "$PWD" -c nginx.conf &
    await 8001
    for port in 8000 8001; do
      curl -sS --noproxy '*' "http://127.0.0.1:$port/"{data,small,data} | cmp - <(cat data small data)
      [[ $(curl -sS --noproxy '*' "http://127.0.0.1:$port/small?[1-200]" | grep -c small) == 200 ]]
    done)sh");
}

TEST_P(LargePrograms, RedisAnswersPipelinesAndForksToSave) {
  expect_success(R"sh(
    under redis-server --bind 127.0.0.1 --logfile redis.log &
    await 6379
    under redis-cli -x set blob <data
    under redis-cli bgsave
    under redis-benchmark -q -c 20 -n 20000 -P 8 -t incr
    [[ $(under redis-cli get counter:__rand_int__) -ge 20000 ]]
    under redis-cli --raw get blob | head -c -1 | cmp - data)sh");
}

TEST_P(LargePrograms, NodeEchoesSmallWrites) {
  scratch_.write("echo.js", R"js(
    const net = require('net'), data = require('fs').readFileSync('data');
    const server = net.createServer(peer => peer.pipe(peer)).listen(0, '127.0.0.1', () => {
      const client = net.connect(server.address().port, '127.0.0.1', () => {
        for (let at = 0; at < data.length; at += 100) client.write(data.subarray(at, at + 100));
        client.end();
      });
      client.on('close', () => server.close()).pipe(process.stdout);
    });)js");
  expect_success("under node echo.js | cmp - data");
}

TEST_P(LargePrograms, AJvmEchoesSmallWrites) {
  scratch_.write("Echo.java", R"java(
    import java.net.*;
    import java.nio.file.*;
    public class Echo {
      interface Job { void run() throws Exception; }
      static void start(Job job) {
        new Thread(() -> { try { job.run(); } catch (Exception failure) { throw new RuntimeException(failure); } }).start();
      }
      public static void main(String[] unused) throws Exception {
        byte[] data = Files.readAllBytes(Path.of("data"));
        var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        var client = new Socket(server.getInetAddress(), server.getLocalPort());
        start(() -> { try (var peer = server.accept()) { peer.getInputStream().transferTo(peer.getOutputStream()); } });
        start(() -> {
          for (int at = 0; at < data.length; at += 64) client.getOutputStream().write(data, at, 64);
          client.shutdownOutput();
        });
        client.getInputStream().transferTo(System.out);
        System.out.flush();
      }
    })java");
  expect_success("under java Echo.java | cmp - data");
}

TEST_P(LargePrograms, CPythonsSocketTestsGiveTheSameResults) {
  expect_success(R"sh(
    cases=()
    for name in '*TCP*' '*Sendfile*' '*FileObject*' '*NetworkConnection*' '*BufferIO*' '*ContextManagers*' \
      '*Inheritance*' '*CreateServer*' '*NonblockConstant*'; do cases+=(-m "$name"); done
    results() {
      { "$@" /usr/bin/python3 -m test -v --timeout 100 "${cases[@]}" test_socket 2>&1 || true; } |
        grep -E '^(test.* \.\.\. |ok$|FAIL|ERROR|Ran |OK)' | sed 's/ in [0-9.]*s$//'
    }
    results env >without
    results under >with
    (($(grep -c 'ok$' without) > 100))
    diff without with >&2)sh");
}

TEST_P(LargePrograms, CPythonsAsyncioTestsPass) {
  expect_success("under /usr/bin/python3 -m test -W --timeout 200 test_asyncio >&2");
}

}  // namespace
}  // namespace nagle::test
