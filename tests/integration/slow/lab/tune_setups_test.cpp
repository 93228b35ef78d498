// `nagle tune` with the clients, servers, configs and faulty paths that people have.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// As root, conda-forge's sshd wants /var/empty, which Debian lacks. This runs a command with a /var that has one.
const std::string kWithVarEmpty = R"sh(
  if [ "$(id -u)" != 0 ] || [ -d /var/empty ]; then exec "$@"; fi
  exec unshare --mount sh -ec '
    mkdir -p var; mount -t tmpfs -o mode=755 none var
    for directory in /var/*/; do mkdir ".$directory"; mount --rbind "$directory" ".$directory"; done
    mkdir -m 755 var/empty; mount --rbind var /var; exec "$@"' sh "$@")sh";

class TuneSetUp : public testing::Test {
 protected:
  /// Runs `script` with a server of the test's own on port 2222 of `lab`, which takes the lab's keys.
  [[nodiscard]] Result lab(const std::string& link, const std::string& server, const std::string& script) const {
    scratch.write("server", server);
    scratch.write("script", script);
    return scratch.sh(fmt::format("XDG_CONFIG_HOME=$PWD nagle lab --link {} {} -- bash script", link,
                                  server.empty() ? "" : "--far 'sh server 2>server.log'"));
  }

  [[nodiscard]] json report() const { return json::parse(scratch.read("tune.json")); }

  Scratch scratch;
};

/// The system's OpenSSH at both ends, or the one from scripts/fetch-openssh.sh.
class TuneOpenSsh : public TuneSetUp, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (is_current() && !std::filesystem::exists(source_path("build-openssh/complete")))
      GTEST_SKIP() << "scripts/fetch-openssh.sh has not fetched a current OpenSSH; it needs micromamba";
  }

  static bool is_current() { return GetParam() == "Current"; }

  /// $ssh is the client, with `config` as its only config. `sh server` starts another sshd.
  [[nodiscard]] Result with_config(const std::string& link, const std::string& config,
                                   const std::string& script) const {
    const std::string path = is_current() ? source_path("build-openssh/bin") : "/usr/bin:/usr/sbin";
    scratch.write("config", config + "\nHost *\nPort 2222\nUpdateHostKeys no\n");
    scratch.write("with-var-empty", kWithVarEmpty);
    const std::string server = fmt::format(
        R"sh(exec sh with-var-empty "$(PATH='{}' command -v sshd)" -D -e -f /run/nagle-lab/sshd_config -p 2222 "$@")sh",
        path);
    return lab(link, server, fmt::format("ssh=\"$(PATH='{}' command -v ssh) -F config\"\n{}", path, script));
  }
};

INSTANTIATE_TEST_SUITE_P(Versions, TuneOpenSsh, testing::Values("System", "Current"),
                         [](const auto& version) { return version.param; });

const std::string kGate = "Host gate\nHostName lab\nHost *\nIPQoS cs1\nControlMaster auto\nControlPersist 10m\n";

TEST_P(TuneOpenSsh, ReachesAJumpHostThatSharesConnectionsAndLeavesNoMaster) {
  const Result result =
      with_config("wifi-qos", "Host inner\nHostName 127.0.0.1\nProxyJump gate\n" + kGate + "ControlPath master-%h",
                  R"(nagle tune --budget 40s --save --ssh "$ssh" inner && ! ls master-*)");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_EQ(scratch.read("nagle/nagle.conf"), "[match program=ssh host=lab port=2222]\ntos = none\n") << result;
  EXPECT_THAT(result.out,
              AllOf(HasSubstr("Host gate\n      IPQoS none"), HasSubstr("first leg"), HasSubstr("ControlMaster")));
}

TEST_P(TuneOpenSsh, PassesByTheRunningMasterOfAProxyCommandAndLeavesItRunning) {
  const Result result = with_config("dsl", "Host inner\nHostName 127.0.0.1\n" + kGate + "ControlPath master-%h", R"(
    $ssh -fN gate
    nagle tune --budget 8s --json tune.json --ssh "$ssh -o 'ProxyCommand=$ssh -W %h:%p gate'" inner &&
      $ssh -O check gate)");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("first leg: ssh to lab"));
  EXPECT_GT(report()["runs"][0]["min_rtt_seconds"], 0.019);
}

TEST_P(TuneOpenSsh, MeasuresAHostThatIsSetUpForTunnelsAndReportsAFailedSaveOnce) {
  const Result result = with_config("dsl", "StdinNull yes\nSessionType none\nForkAfterAuthentication yes", R"(
    mkdir nagle
    nagle tune --budget 6s --save --json tune.json --ssh "mkdir -p nagle/nagle.conf; $ssh" lab 2>&1 | grep -ci 'was saved')");
  EXPECT_EQ(result.out, "1\n") << result;
  EXPECT_NEAR(report()["upload"]["bytes_per_second"], 1.9e6, 1e6);
}

TEST_P(TuneOpenSsh, LogsInWithNoCipherThatTheConfigExcludes) {
  // With no network between them the ends are the limit, so ciphers are compared.
  const Result result = with_config(
      "lan", "Ciphers aes256-ctr,aes128-gcm@openssh.com\nProxyCommand sh server -i -o LogLevel=DEBUG1 2>>logins", R"(
    nagle tune --budget 20s --json tune.json --ssh "$ssh" lab >&2
    grep -o 'client->server cipher: [^ ]*' logins | cut -d' ' -f3 | sort -u)");
  EXPECT_EQ(result.out, "aes128-gcm@openssh.com\naes256-ctr\n") << result;
  EXPECT_THAT(report()["ssh_config"],
              testing::AnyOf(json(), json("Host lab\n    Ciphers aes128-gcm@openssh.com,aes256-ctr\n")));
}

TEST_P(TuneOpenSsh, FindsTheLargestMssWhereFullPacketsVanish) {
  // With the small packets of this key exchange the login itself works.
  const Result result = with_config(
      "rate=20Mbit,rtt=4ms,queue=20,mtu=1412",
      is_current() ? "" : "KexAlgorithms curve25519-sha256\nMACs hmac-sha2-256\nHostKeyAlgorithms ssh-ed25519", R"(
    nagle tune --budget 90s --save --json tune.json --ssh "$ssh" lab >&2 &&
      head -c 1M /dev/zero | timeout 60 nagle run -- $ssh lab cat | wc -c)");
  ASSERT_EQ(result.out, "1048576\n") << result;
  EXPECT_EQ(report()["mss"], 1372);
  EXPECT_EQ(report()["causes"][0], "mtu");
}

TEST_P(TuneOpenSsh, AdvisesIpqosOnlyToAVersionThatMarks) {
  const Result result = with_config("wifi-qos", "", R"(nagle tune --budget 50s --ssh "$ssh" lab)");
  ASSERT_EQ(result.status, 0) << result;
  const bool marks = result.out.find("tos 0x00") == std::string::npos;
  EXPECT_FALSE(is_current() && marks) << result;
  for (const char* advice : {"sshd_config", "Host lab\n      IPQoS none"})
    EXPECT_EQ(result.out.find(advice) != std::string::npos, marks) << result;
}

TEST_F(TuneSetUp, NamesDropbearsWindowAndTheFlagThatLiftsIt) {
  const Result result = lab("rate=100Mbit,rtt=40ms", R"(
    dropbearconvert openssh dropbear /run/nagle-lab/host_key key
    dropbear -F -E -r key -P small.pid -p 2222 &
    exec dropbear -F -E -r key -P large.pid -p 2223 -W 1048576)",
                            R"(
    nagle tune --budget 20s --json tune.json --ssh 'ssh -p 2222' lab &&
      nagle tune --budget 8s --json cured.json --ssh 'ssh -p 2223' lab >&2)");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_EQ(report()["causes"], json::array({"ssh-window"})) << result;
  EXPECT_EQ(report()["far_end"], true);
  EXPECT_THAT(result.out, AllOf(HasSubstr("`dropbear -W 1048576`"), Not(HasSubstr("IPQoS"))));
  EXPECT_GT(json::parse(scratch.read("cured.json"))["upload"]["bytes_per_second"],
            3 * report()["upload"]["bytes_per_second"].get<double>());
}

TEST_F(TuneSetUp, NamesTheDelayThatAnUploadAdds) {
  const Result result = lab("rate=5Mbit,rtt=20ms,queue=100", "", "nagle tune --budget 40s --json tune.json lab");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_EQ(report()["policy"], "off");
  EXPECT_GT(report()["upload"]["queue_seconds"], 0.05);
  EXPECT_THAT(result.out, AllOf(HasSubstr("a queue adds"), HasSubstr("`nagle -p background CMD`")));
}

TEST_F(TuneSetUp, SaysThatTheFarEndMustChangeForALossyDownload) {
  const Result result = lab("rate=50Mbit,rtt=20ms,loss=2%", "", "nagle tune --budget 30s --json tune.json lab");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_EQ(report()["download"]["cause"], "loss") << result;
  EXPECT_EQ(report()["far_end"], true);
  EXPECT_THAT(result.out, HasSubstr("`sudo nagle attach --follow PID`"));
}

}  // namespace
}  // namespace nagle::test
