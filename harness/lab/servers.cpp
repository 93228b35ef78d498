#include "lab/servers.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include "lab/files.hpp"
#include "lab/network.hpp"
#include "launch/preload.hpp"
#include "support/failure.hpp"

namespace nagle::lab {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = 5ms;

/// In a group of its own, so that Ctrl-C goes to the user's command alone, which may want the far end to finish.
std::unique_ptr<Child> start_on(const NetworkNamespace& far, Command command, int output) {
  const Descriptor nothing(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  command.input = nothing.get();
  command.output = command.errors = output;
  command.own_group = true;
  const NamespaceGuard inside(far);
  return std::make_unique<Child>(command);
}

/// Whether `far` came to have more than `known` servers before `child` ended or the time was up.
bool await_server(const NetworkNamespace& far, std::size_t known, Child* child, Clock::duration timeout) {
  for (const auto deadline = Clock::now() + timeout; count_servers(far) <= known;) {
    if (Clock::now() > deadline || (child != nullptr && child->wait_for(0s))) return false;
    std::this_thread::sleep_for(kPollInterval);
  }
  return true;
}

/// Returns the public key.
std::string make_key(const std::string& path) {
  const Captured keygen = capture(
      {{"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path}, environment_without_library()});
  if (!keygen.exit.succeeded()) throw Failure(fmt::format("cannot make the lab's keys: {}", trim(keygen.errors)));
  return read_file(path + ".pub");
}

std::string sshd_config(const std::string& sshd, const std::string& host_key) {
  std::string config = fmt::format(
      "HostKey {}\nAddressFamily {}\nPidFile none\nLogLevel ERROR\nStrictModes no\nAuthenticationMethods publickey\n"
      "PrintMotd no\nMaxStartups 200\nAcceptEnv LANG LC_*\nSubsystem sftp internal-sftp\n",
      host_key, has_ipv6() ? "any" : "inet");
  // So that the far end finds the same rsync or borg as the near one.
  if (const std::string_view path = variable("PATH"); !path.empty() && path.find_first_of("\"\\\n") == path.npos) {
    config += fmt::format("SetEnv \"PATH={}\"\n", path);
  }
  // From 9.8 sshd shuts out a client whose logins are often cut short. Older ones refuse the option.
  const std::string no_penalties = "PerSourcePenalties no";
  const Command probe{{sshd, "-t", "-f", "/dev/null", "-h", host_key, "-o", no_penalties},
                      environment_without_library()};
  return capture(probe).exit.succeeded() ? config + no_penalties + '\n' : config;
}

void set_up_client(const std::string& public_host_key) {
  const std::string directory = kLabHome + "/.ssh";
  checked(mkdir(directory.c_str(), 0700), "make " + directory);
  write_file(directory + "/authorized_keys", make_key(directory + "/id_ed25519"));
  write_file(directory + "/known_hosts", "* " + public_host_key);
  // The machine's own config could send `lab` through a proxy. In a user namespace ssh would also refuse the files
  // that it includes, since they no longer seem to be root's.
  overlay_file("/etc/ssh/ssh_config", "IdentityAgent none\nUpdateHostKeys no\nSendEnv LANG LC_*\n");
}

std::optional<std::string> find_sshd() {
  for (const char* candidate : {"/usr/sbin/sshd", "/usr/local/sbin/sshd", "sshd"}) {
    if (auto path = find_program(candidate)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Child> start_sshd(const NetworkNamespace& far, const EnvironmentChanges& environment) {
  const std::optional<std::string> sshd = find_sshd();
  if (!sshd || !find_program("ssh-keygen")) {
    warn("`ssh lab` will not work, since sshd or ssh-keygen is missing; install openssh-server");
    return nullptr;
  }
  const std::string host_key = kLabDirectory + "/host_key";
  const std::string config = kLabDirectory + "/sshd_config";
  set_up_client(make_key(host_key));
  write_file(config, sshd_config(*sshd, host_key));

  const std::string log = kLabDirectory + "/sshd.log";
  const Descriptor output(checked(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), "write " + log));
  std::unique_ptr<Child> server = start_on(far, {{*sshd, "-D", "-e", "-f", config}, environment}, output.get());
  // It has a listener for each family.
  if (!await_server(far, has_ipv6() ? 1 : 0, server.get(), 30s)) {
    throw Failure(fmt::format("the lab's sshd did not start: {}", trim(read_file(log))));
  }
  return server;
}

std::unique_ptr<Child> start_far_script(const NetworkNamespace& far, const Command& script) {
  constexpr auto kListenTimeout = 5s;
  constexpr auto kDaemonTimeout = 1s;
  constexpr auto kBetweenServers = 200ms;

  const std::size_t known = count_servers(far);
  std::unique_ptr<Child> child = start_on(far, script, STDERR_FILENO);
  if (!await_server(far, known, child.get(), kListenTimeout)) {
    const std::optional<Exit> exit = child->wait_for(0s);
    if (exit && !exit->succeeded()) throw Failure("the --far command ended with " + exit->describe());
    if (!exit) warn("the --far command listens on no port after 5 s; starting the command all the same");
    // One that ended well may have left a daemon behind.
    if (!exit || !await_server(far, known, nullptr, kDaemonTimeout)) return child;
  }
  const auto deadline = Clock::now() + kListenTimeout;
  while (Clock::now() < deadline && await_server(far, count_servers(far), nullptr, kBetweenServers)) {
  }
  return child;
}

}  // namespace nagle::lab
