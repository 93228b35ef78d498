// wget, curl and ssh on a link whose IPv6 goes nowhere, and on a machine with more than one way out.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Connecting : public testing::Test {
 protected:
  /// Runs a script in a lab, as a user with no capability. On the far end, port 8000 answers a request with the
  /// client's address, and notes that in the file `seen`. `by_wget`, `by_curl` and `by_ssh` print it for POLICY HOST.
  [[nodiscard]] Result in_lab(const std::string& link, const std::string& script) const {
    scratch_.write("serve.py", R"py(
import http.server, socket
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        line = self.client_address[0].removeprefix("::ffff:") + "\n"
        with open("seen", "a") as seen:
            seen.write(line)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(line.encode())
    def log_message(self, *unused):
        pass
class Server(http.server.HTTPServer):
    address_family = socket.AF_INET6
Server(("::", 8000), Handler).serve_forever()
)py");
    scratch_.write("script", R"sh(
      grep -q 'CapEff:.0*$' /proc/self/status || { echo 'the user has capabilities' >&2; exit 1; }
      until [[ $(ssh lab ss -Hltn sport = 8000) ]]; do sleep 0.1; done
      under() { timeout "${patience:-20}" nagle run -p "$@"; }
      by_wget() { under "$1" -- wget --no-config --no-proxy -qt1 -O- "http://$2:8000/" || echo "status $?"; }
      by_curl() { under "$1" -- curl -qs --noproxy '*' "http://$2:8000/" || echo "status $?"; }
      by_ssh() { under "$1" -- ssh -qn "$2" 'echo ${SSH_CLIENT%% *}' || echo "status $?"; }
    )sh" + script);
    // Root becomes nobody, who may not be able to reach the build.
    return scratch_.sh(fmt::format(R"sh(
      mkdir bin lib; cp "$(command -v nagle)" '{}' bin; cp "$LIBNAGLE" lib; touch seen; chmod -R a+rwX .
      PATH=$PWD/bin:/usr/bin:/bin:/usr/sbin:/sbin {} nagle lab --link {} --far 'python3 serve.py' -- \
        setpriv --ambient-caps=-all --inh-caps=-all bash script)sh",
                                   build_path("tests/host"),
                                   geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "", link));
  }

  [[nodiscard]] std::string output_in_lab(const std::string& link, const std::string& script) const {
    const Result result = in_lab(link, script);
    EXPECT_EQ(result.status, 0) << result;
    return result.out;
  }

  Scratch scratch_;
};

TEST_F(Connecting, EitherKeyCuresProgramsThatHangOnADeadIpv6) {
  EXPECT_EQ(output_in_lab("ipv6=dead", R"sh(
    patience=3 by_wget off lab46 >wget & patience=3 by_ssh off lab46 >ssh &
    for policy in prefer=ipv4 connect_timeout=500ms connect_timeout=1s; do
      echo $(by_wget $policy lab46; by_ssh $policy lab46)
    done
    wait; cat wget ssh)sh"),
            "198.18.0.1 198.18.0.1\n198.18.0.1 198.18.0.1\n198.18.0.1 198.18.0.1\nstatus 124\nstatus 124\n");
}

TEST_F(Connecting, ATimeoutReachesEachProgramAsAFailureToConnect) {
  EXPECT_EQ(output_in_lab("ipv6=dead", "for by in wget curl ssh; do by_$by connect_timeout=1s lab6; done"),
            "status 4\nstatus 28\nstatus 255\n");
}

TEST_F(Connecting, PreferOrdersEveryKindOfLookUpAndDropsNothing) {
  EXPECT_EQ(output_in_lab("lan", R"sh(
    for policy in off prefer=ipv4 prefer=ipv6; do
      under $policy -- host say-families:{getaddrinfo,wait,poll,suspend,thread}:lab46 | uniq
    done
    by_wget prefer=ipv4 lab6
    printf '[match host=lab46]\nprefer = ipv4\n' >my.conf
    nagle run --config my.conf -- host say-families:getaddrinfo:{lab46,near46})sh"),
            "lab46 6 4\nlab46 4 6\nlab46 6 4\n2001:2::1\nlab46 4 6\nnear46 6 4\n");
}

TEST_F(Connecting, TheServerSeesTheSourceInEitherFamily) {
  EXPECT_EQ(output_in_lab("lan", R"sh(
    for policy in off source=198.18.0.3 source=2001:2::3 source=198.18.0.3,interface=lab0; do
      for by in wget ssh; do by_$by $policy lab46; done | uniq
    done
    by_curl source=198.18.0.3 lab46
    by_curl source=2001:2::3 lab46
    under source=198.18.0.3 -- ssh -b 198.18.0.1 lab 'echo ${SSH_CLIENT%% *}')sh"),
            "2001:2::1\n198.18.0.3\n2001:2::3\n198.18.0.3\n198.18.0.3\n2001:2::3\n198.18.0.1\n");
}

TEST_F(Connecting, LoopbackFailsAtOnceUnderAnotherDeviceAndTheRemedyWorks) {
  const Result result = in_lab("lan", R"sh(
    python3 serve.py &
    until [[ $(ss -Hltn sport = 8000) ]]; do sleep 0.1; done
    by_wget interface=lab0 127.0.0.1
    printf 'interface = lab0\n[match address=127.0.0.0/8,::1]\ninterface = keep\n' >my.conf
    NAGLE_CONFIG=my.conf by_wget auto 127.0.0.1)sh");
  EXPECT_EQ(result.out, "status 4\n127.0.0.1\n") << result;
  EXPECT_THAT(result.err, HasSubstr("put interface=keep under [match address=127.0.0.0/8,::1]"));
}

TEST_F(Connecting, NothingReachesTheServerByAnotherWay) {
  const Result result = in_lab("lan", R"sh(
    for policy in source=198.18.0.77 interface=wg0 interface=lo,connect_timeout=1s; do
      echo $(for by in wget curl ssh; do by_$by $policy lab46; done | grep -c '^status')
    done
    by_wget source=198.18.0.3 lab6
    nagle -q -p source=198.18.0.3 rclone --config= copyurl http://lab:8000/ --stdout || echo refused)sh");
  EXPECT_EQ(result.out, "3\n3\n3\nstatus 4\nrefused\n") << result;
  EXPECT_EQ(scratch_.read("seen"), "");
  EXPECT_THAT(result.err, AllOf(HasSubstr("source=198.18.0.77 is refused: this machine has no such address"),
                                HasSubstr("interface=wg0 is refused: this machine has no such device"),
                                HasSubstr("is an IPv4 address"), HasSubstr("is a Go program")));
}

}  // namespace
}  // namespace nagle::test
