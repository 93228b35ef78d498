#include "measure/server.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <sstream>
#include <thread>

#include "inspect/processes.hpp"
#include "inspect/sockets.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle::measure {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr auto kListenWithin = 20s;
constexpr auto kRestWithin = 2s;
constexpr auto kGrace = 2s;
constexpr auto kNap = 10ms;

struct Activity {
  bool working = false;
  Seconds cpu{};  ///< with the children that they have waited for
};

/// Of the keeper's descendants.
Activity activity_below(pid_t keeper) {
  Activity activity;
  for (const Process& process : process_tree(keeper)) {
    // proc(5): after the name in brackets come the state, 12 other fields, then the children's user and system time.
    const std::string stat = read_proc(fmt::format("/proc/{}/stat", process.pid)).value_or(")");
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    fields >> state;
    std::array<double, 14> numbers{};
    for (double& number : numbers) fields >> number;
    activity.cpu += Seconds((numbers[12] + numbers[13]) / static_cast<double>(sysconf(_SC_CLK_TCK)));
    if (process.pid == keeper) continue;

    activity.working = activity.working || state == 'R' || state == 'D';
    clockid_t clock{};
    timespec used{};
    if (clock_getcpuclockid(process.pid, &clock) == 0 && clock_gettime(clock, &used) == 0) {
      activity.cpu += std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
    }
  }
  return activity;
}

/// A script may start several servers, and the first to listen need not be the one that the command calls.
void await_rest(pid_t keeper, int quiet_naps) {
  const auto deadline = Clock::now() + kRestWithin;
  for (int quiet = 0; quiet < quiet_naps && Clock::now() < deadline; throw_if_interrupted()) {
    std::this_thread::sleep_for(kNap);
    quiet = activity_below(keeper).working ? 0 : quiet + 1;
  }
}

/// Reaps the children that have ended, and notes the script's status. False once there are none left.
bool reap(pid_t script, int& script_status) {
  for (int status = 0;;) {
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended <= 0) return ended == 0;
    if (ended == script) script_status = status;
  }
}

[[noreturn]] void resign(int verdict, const Exit& exit) { _exit(write(verdict, &exit, sizeof exit) < 0 ? 1 : 0); }

/// The keeper's whole life. Its verdict has the script's status if that ended by itself, else 0.
[[noreturn]] void keep(const Command& command, int lifeline, int verdict) {
  setpgid(0, 0);  // what kills nagle's group must leave the keeper to clean up
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const Child script(command);
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, nullptr);
  const Descriptor endings(signalfd(-1, &child_ended, SFD_NONBLOCK));

  Exit exit;
  std::array<pollfd, 2> events{{{lifeline, POLLIN, 0}, {endings.get(), POLLIN, 0}}};
  for (signalfd_siginfo info{}; reap(script.pid(), exit.wait_status) && events[0].revents == 0;) {
    poll(events.data(), events.size(), -1);
    while (read(endings.get(), &info, sizeof info) > 0) {
    }
  }

  signal_descendants(getpid(), SIGTERM);
  const auto start = Clock::now();
  // One that has become another user's cannot be killed, so the wait has an end.
  for (int ignored = 0; reap(script.pid(), ignored) && Clock::now() < start + 2 * kGrace;) {
    if (Clock::now() > start + kGrace) signal_descendants(getpid(), SIGKILL);
    std::this_thread::sleep_for(kNap);
  }
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  exit.cpu = cpu_time(usage);
  resign(verdict, exit);
}

}  // namespace

void signal_descendants(pid_t root, int signal) {
  for (const Process& process : process_tree(root)) {
    if (process.pid != root) kill(process.pid, signal);
  }
}

Server::Server(Command command) {
  const Descriptor nothing = null_device();
  command.input = nothing.get();
  command.output = command.errors = output_.get();
  command.own_group = true;  // scripts like to end with `kill 0`
  Pipe lifeline;
  Pipe verdict;
  keeper_ = checked(fork(), "start a process");
  if (keeper_ == 0) {
    lifeline.writer.close();
    try {
      keep(command, lifeline.reader.get(), verdict.writer.get());
    } catch (const std::exception& error) {
      dprintf(output_.get(), "%s\n", error.what());
    }
    resign(verdict.writer.get(), {W_EXITCODE(127, 0)});
  }
  lifeline_ = std::move(lifeline.writer);
  verdict_ = std::move(verdict.reader);
}

Server::~Server() { dismiss_keeper(); }

Exit Server::dismiss_keeper() {
  Exit exit;
  if (!lifeline_) return exit;
  lifeline_.close();
  TEMP_FAILURE_RETRY(waitpid(keeper_, nullptr, 0));
  return read(verdict_.get(), &exit, sizeof exit) == sizeof exit ? exit : Exit{W_EXITCODE(125, 0)};
}

void Server::fail(const std::string& what) const { throw Failure(with_output(what, read_all(output_.get()))); }

void Server::await_listening() {
  const auto deadline = Clock::now() + kListenWithin;
  while (std::ranges::none_of(tcp_sockets_of_tree(keeper_), &TcpSocket::listening)) {
    pollfd ended{verdict_.get(), POLLIN, 0};
    if (poll(&ended, 1, kNap.count()) > 0) {
      fail(fmt::format("--serve ended with {} before it listened", dismiss_keeper().describe()));
    }
    throw_if_interrupted();
    if (Clock::now() > deadline)
      fail(fmt::format("--serve listened on no TCP port within {} s", kListenWithin.count()));
  }
  await_rest(keeper_, 15);  // a login on its way may pause for delayed ACKs
  startup_cpu_ = activity_below(keeper_).cpu;
}

Seconds Server::stop() {
  await_rest(keeper_, 2);
  const Exit exit = dismiss_keeper();
  if (!exit.succeeded()) fail("--serve ended with " + exit.describe());
  return std::max(exit.cpu - startup_cpu_, Seconds::zero());
}

}  // namespace nagle::measure
