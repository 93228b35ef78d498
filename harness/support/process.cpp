#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "support/output_tail.hpp"
#include "support/procfs.hpp"

namespace nagle {
namespace {

volatile std::sig_atomic_t interrupted_by = 0;

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](const auto& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

std::vector<std::string> environment_with(const EnvironmentChanges& changes) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains({*entry, std::strcspn(*entry, "=")})) variables.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (value) variables.push_back(name + '=' + *value);
  }
  return variables;
}

/// Everything that exec needs. It is made before fork, since the child of a process with threads must not allocate.
struct Image {
  const Command& command;
  std::vector<std::string> variables = environment_with(command.environment);
  std::vector<char*> argv = pointers_to(command.arguments);
  std::vector<char*> envp = pointers_to(variables);

  /// Returns only on failure, with the error number.
  [[nodiscard]] int execute() const {
    if (command.own_group) setpgid(0, 0);
    int target = STDIN_FILENO;
    for (const int stream : {command.input, command.output, command.errors}) {
      if (stream >= 0 && (stream == target ? fcntl(stream, F_SETFD, 0) : dup2(stream, target)) < 0) return errno;
      ++target;
    }
    if (command.blocked) sigprocmask(SIG_SETMASK, &*command.blocked, nullptr);
    execvpe(argv.front(), argv.data(), envp.data());
    return errno;
  }
};

Seconds seconds_of(const timeval& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

}  // namespace

Seconds cpu_time(const rusage& usage) { return seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime); }

int Exit::status() const { return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status); }

std::string Exit::describe() const {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exit status {}", status());
  return fmt::format("signal {} ({})", WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
}

Child::Child(const Command& command) : own_group_(command.own_group) {
  const Image image{command};
  Pipe failure;
  // While SIGCHLD is ignored the kernel throws exit statuses away. The child still inherits what we were given.
  static const bool ignored_children = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  pid_ = checked(fork(), "start a process");
  if (pid_ == 0) {
    if (ignored_children) std::signal(SIGCHLD, SIG_IGN);
    const int error = image.execute();
    _exit(write(failure.writer.get(), &error, sizeof error) < 0 ? 126 : 127);
  }
  failure.writer.close();
  const std::string reason = read_all(failure.reader.get());
  if (int error = 0; reason.size() == sizeof error) {
    std::memcpy(&error, reason.data(), sizeof error);
    waitpid(pid_, nullptr, 0);
    throw CannotExecute(command.arguments.front(), error);
  }
}

Child::~Child() { stop(); }

bool Child::reap(int flags) {
  if (exit_) return true;
  int status = 0;
  rusage usage{};
  const pid_t result = wait4(pid_, &status, flags, &usage);
  if (result == pid_) exit_ = Exit{status, cpu_time(usage)};
  if (result < 0 && errno == ECHILD) exit_ = Exit{W_EXITCODE(125, 0)};  // something else has reaped it
  return exit_.has_value();
}

bool Child::ends_within(Seconds timeout, bool interruptible) {
  if (exit_) return true;
  const auto start = Clock::now();
  // Without pidfd_open (Linux 5.3) poll only sleeps, so it must wake often.
  const Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  const Seconds longest_sleep = std::chrono::milliseconds(handle ? 200 : 1);
  for (;;) {
    const bool ended = reap(WNOHANG);
    const Seconds left = timeout - (Clock::now() - start);
    if (ended || left <= Seconds::zero() || (interruptible && interrupted_by != 0)) return ended;
    pollfd entry{handle.get(), POLLIN, 0};
    poll(&entry, 1,
         static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(std::min(left, longest_sleep)).count()));
  }
}

Exit Child::wait() { return *wait_for(Seconds::max()); }

std::optional<Exit> Child::wait_for(Seconds timeout) {
  ends_within(timeout, true);
  throw_if_interrupted();
  return exit_;
}

Exit Child::wait_forwarding_signals() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH}) {
    sigaddset(&watched, signal);
  }
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &watched, &before);
  const timespec recheck{1, 0};  // another thread may take the SIGCHLD
  while (!reap(WNOHANG)) {
    siginfo_t info{};
    const int signal = sigtimedwait(&watched, &info, &recheck);
    // What the terminal sends has reached the whole foreground group already, but a hang-up only the session's leader.
    const bool ours_alone = info.si_code != SI_KERNEL || own_group_ || (signal == SIGHUP && getsid(0) == getpid());
    if (signal > 0 && signal != SIGCHLD && ours_alone) send(signal);
  }
  for (const timespec now{}; sigtimedwait(&watched, nullptr, &now) > 0;) {
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return *exit_;
}

Exit Child::stop(Seconds grace) {
  if (!exit_) {
    const std::vector<Process> tree = own_group_ ? std::vector<Process>{} : process_tree(pid_);
    send(SIGTERM);
    for (std::size_t at = 1; at < tree.size(); ++at) kill(tree[at].pid, SIGTERM);
    if (!ends_within(grace, false)) send(SIGKILL);
    ends_within(Seconds::max(), false);
  }
  return *exit_;
}

void Child::send(int signal) const {
  if (!exit_) kill(own_group_ ? -pid_ : pid_, signal);
}

Captured capture(Command command, Seconds timeout) {
  const auto wait = [](Child& child) { return child.wait_for(40ms).has_value(); };
  return capture(std::move(command), wait, timeout);
}

Captured capture(Command command, const std::function<bool(Child&)>& wait, Seconds timeout) {
  const Descriptor nothing = null_device();
  const Descriptor output = memory_file();
  const OutputTail errors;
  if (command.input < 0) command.input = nothing.get();
  if (command.output < 0) command.output = output.get();
  command.errors = errors.descriptor();
  const auto start = Clock::now();
  Child child(command);
  bool timed_out = false;
  while (!timed_out && !wait(child)) {
    errors.trim();
    timed_out = Clock::now() - start >= timeout;
  }
  const Seconds elapsed = Clock::now() - start;
  return {child.stop(), read_all(output.get()), errors.text(), timed_out, elapsed};
}

void execute(const Command& command) { throw CannotExecute(command.arguments.front(), Image{command}.execute()); }

void exit_like(const Exit& exit) {
  std::fflush(nullptr);
  if (WIFSIGNALED(exit.wait_status)) {
    const rlimit no_core{};  // a core dump of ours would overwrite the child's
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(WTERMSIG(exit.wait_status), SIG_DFL);
    std::raise(WTERMSIG(exit.wait_status));
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, WTERMSIG(exit.wait_status));
    sigprocmask(SIG_SETMASK, &others, nullptr);
  }
  _exit(exit.status());
}

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int signal) { interrupted_by = signal; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // under nohup, SIGHUP stays ignored
  }
}

void throw_if_interrupted() {
  if (interrupted_by != 0) throw Interrupted{interrupted_by};
}

}  // namespace nagle
