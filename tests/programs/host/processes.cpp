// Steps that start children and end the process. A child's step is NAME:SIZE, and sends that much.
#undef NDEBUG
#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cassert>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "host.hpp"

namespace host {
namespace {

/// A command for /bin/sh that sends the stream's next bytes to its stdout.
std::string shell_writer(const Arguments& size) {
  const std::string bytes = nagle::test::stream_part(sent, static_cast<std::size_t>(size.number(0)));
  sent += bytes.size();
  return "printf %s " + bytes;
}

void say_threads() { say(std::to_string(std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}))); }

std::string to_socket() { return " >&" + std::to_string(fd); }

template <class Fork>
void write_in_child(const Arguments& arguments, Fork fork_somehow) {
  const auto size = static_cast<std::size_t>(arguments.number(0));
  const auto child = static_cast<pid_t>(fork_somehow());
  if (child == 0) {
    for (std::size_t count = 0; count < size; ++count) write_stream(1);
    _exit(0);
  }
  await_child(child);
  sent += size;
}

void write_in_clone(const Arguments& arguments) {
  static std::array<char, 256 * 1024> stack;
  auto size = static_cast<std::size_t>(arguments.number(0));
  const auto run = [](void* count) {
    write_stream(*static_cast<std::size_t*>(count));
    return 0;
  };
  await_child(clone(run, stack.end(), SIGCHLD, &size));
  sent += size;
}

void write_after_vfork(const Arguments& size) {
  const std::string command = shell_writer(size);
  const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) {
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): real programs do this, and it is what is being tested
    dup2(fd, 1);
    close(fd);
    execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(127);
    // NOLINTEND(clang-analyzer-unix.Vfork)
  }
  await_child(child);
}

/// Runs a program with the socket as its descriptor `target`.
void spawn_with_socket(std::array<std::string, 3> words, int target) {
  const std::array<char*, 4> argv{words[0].data(), words[1].data(), words[2].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fd, target);
  pid_t child = -1;
  errno = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  await_child(child);
}

/// While the child of a vfork lives, another thread connects and writes. The child then ends.
void write_beside_vfork(const Steps& steps, const Arguments& port) {
  static std::atomic<int> stage;
  std::thread writer([&] {
    while (stage != 1) sched_yield();
    steps.at("connect")(port);
    for (int count = 0; count < 3; ++count) write_stream(10);
    stage = 2;
  });
  const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) {
    for (stage = 1; stage != 2;) sched_yield();  // NOLINT(clang-analyzer-unix.Vfork)
    _exit(0);
  }
  await_child(child);
  writer.join();
}

/// go-on-in-child:SIZE:STEP...  The parent sends SIZE bytes and takes these steps. The child then goes on with the
/// script, and the parent ends as it does.
void go_on_in_child(const Steps& steps, const Arguments& arguments) {
  WaitingChild waiting;
  if (waiting.is_child()) return;
  for (long left = arguments.number(0); left > 0; --left) write_stream(1);
  for (std::size_t index = 1; index < arguments.words.size(); ++index) steps.at(arguments.text(index))({});
  const pid_t child = waiting.go();
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
  }
  if (WIFSIGNALED(status)) raw(SYS_kill, getpid(), WTERMSIG(status));
  _exit(WEXITSTATUS(status));
}

/// close-in-child[:WRITES]  The parent first makes that many writes of one byte.
void close_in_child(const Arguments& writes) {
  WaitingChild waiting;
  if (waiting.is_child()) _exit(close(fd));
  for (int left = writes.integer(0, 0); left > 0; --left) write_stream(1);
  await_child(waiting.go());
}

/// The other threads keep the socket.
void close_in_own_table(const Arguments& /*unused*/) {
  std::thread([] {
    need(unshare(CLONE_FILES), "unshare");
    close(fd);
  }).join();
}

void block(int signal) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
}

}  // namespace

void add_process_steps(Steps& steps) {
  steps["fork"] = [](const Arguments& size) { write_in_child(size, fork); };
  steps["_Fork"] = [](const Arguments& size) { write_in_child(size, _Fork); };
  steps["fork-syscall"] = [](const Arguments& size) {
    write_in_child(size, [] { return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); });
  };
  steps["fork-with-sigchld-blocked"] = [](const Arguments& size) {
    block(SIGCHLD);
    write_in_child(size, fork);
  };
  steps["go-on-in-child"] = [&steps](const Arguments& arguments) { go_on_in_child(steps, arguments); };
  steps["close-in-child"] = close_in_child;
  steps["close-in-own-table"] = close_in_own_table;
  steps["block-sigchld"] = [](auto&) { block(SIGCHLD); };
  steps["catch-undeferred"] = [](auto&) { sysv_signal(SIGUSR2, [](int) {}); };
  // This handler runs after the library's, as that of an allocator in the executable does.
  steps["say-threads-at-fork"] = [](auto&) { pthread_atfork(nullptr, say_threads, nullptr); };
  steps["killed-child"] = [](const Arguments& size) {
    const pid_t child = fork();
    if (child == 0) {
      for (long count = 0; count < size.number(0); ++count) write_stream(1);
      raw(SYS_kill, getpid(), SIGKILL);
    }
    while (waitpid(static_cast<pid_t>(need(child, "fork")), nullptr, 0) < 0) {
    }
    sent += static_cast<std::uint64_t>(size.number(0));
  };
  steps["clone"] = write_in_clone;
  steps["vfork"] = write_after_vfork;
  steps["beside-vfork"] = [&steps](const Arguments& port) { write_beside_vfork(steps, port); };
  steps["spawn"] = [](const Arguments& size) { spawn_with_socket({"sh", "-c", shell_writer(size)}, 1); };
  // spawn-host:STEP:ARGUMENT
  steps["spawn-host"] = [](const Arguments& step) {
    spawn_with_socket({"/proc/self/exe", "use:9", step.text(0) + ':' + step.text(1)}, 9);
  };
  steps["system"] = [](const Arguments& size) { need(system((shell_writer(size) + to_socket()).c_str()), "system"); };
  steps["popen"] = [](const Arguments& size) { pclose(popen((shell_writer(size) + to_socket()).c_str(), "r")); };

  steps["return"] = [](auto&) {};
  steps["exit"] = [](auto&) { exit(0); };
  steps["_exit"] = [](auto&) { _exit(0); };
  steps["_Exit"] = [](auto&) { _Exit(0); };
  steps["quick-exit"] = [](auto&) { quick_exit(0); };
  steps["exit-syscall"] = [](auto&) { syscall(SYS_exit_group, 0); };
  steps["pthread-exit"] = [](auto&) { pthread_exit(nullptr); };
  steps["cancelled"] = [](auto&) {
    pthread_cancel(pthread_self());
    pthread_testcancel();
  };
  steps["abort"] = [](auto&) { abort(); };
  steps["assert"] = [](auto&) { assert(fd < 0); };
  steps["raise"] = [](auto&) { raise(SIGTERM); };
  steps["kill-self"] = [](auto&) { kill(getpid(), SIGKILL); };
  steps["killed"] = [](auto&) { raw(SYS_kill, getpid(), SIGKILL); };
  steps["execl"] = [](auto&) { execl("/bin/true", "true", nullptr); };
  steps["execlp"] = [](auto&) { execlp("true", "true", nullptr); };
  steps["execle"] = [](const Arguments& size) {
    execle("/bin/sh", "sh", "-c", (shell_writer(size) + to_socket()).c_str(), nullptr, environ);
  };
  steps["execvp"] = [](auto&) { execvp("true", std::array<char*, 2>{const_cast<char*>("true")}.data()); };
  steps["exec-missing"] = [](auto&) { tell(execl("/nonexistent", "x", nullptr)); };
  steps["write-at-exit"] = [](auto&) { atexit([] { write_stream(10); }); };

  steps["io-uring"] = [](auto&) { syscall(SYS_io_uring_setup, 0, nullptr); };

  steps["default-sigpipe"] = [](auto&) { signal(SIGPIPE, SIG_DFL); };
  steps["clearenv"] = [](auto&) { clearenv(); };
  steps["chdir"] = [](auto&) { need(chdir("/"), "chdir"); };
  steps["say-threads"] = [](auto&) { say_threads(); };
  steps["say"] = [](const Arguments& text) { say(text.text(0)); };
}

}  // namespace host
