// Steps with which the process confines itself, and looks at what its threads may still do.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "host.hpp"

namespace host {
namespace {

/// Has `install` set a filter under which any other call kills the process.
template <class Install>
void allow_only(const std::vector<int>& calls, Install install) {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const int allowed : calls) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(allowed), 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  need(install(&program), "seccomp");
}

void enter_sandbox(const Arguments& how) {
  allow_only({SYS_read, SYS_write, SYS_close, SYS_exit_group, SYS_brk}, [&](const sock_fprog* program) {
    return how.text(0) == "prctl" ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program)
                                  : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, program);
  });
}

void enter_sandbox_unseen(const Arguments& numbers) {
  std::vector<int> calls;
  for (std::size_t index = 0; index < numbers.words.size(); ++index) calls.push_back(numbers.integer(index));
  allow_only(calls, [](const sock_fprog* program) {
    return raw(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, reinterpret_cast<long>(program));
  });
}

/// Says each real user that a thread has.
void say_users(const Arguments& /*unused*/) {
  std::set<std::string> users;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    for (std::string word; status >> word;) {
      if (word == "Uid:" && status >> word) users.insert(word);
    }
  }
  for (const std::string& user : users) say(user);
}

/// Forks children while another thread keeps calling unshare. Each says whether its small writes were corked.
void fork_beside_unshare(const Steps& steps, const Arguments& arguments) {
  std::atomic<bool> done = false;
  std::thread rival([&] {
    while (!done) unshare(0);
  });
  for (long left = arguments.number(1); left > 0; --left) {
    const pid_t child = fork();
    if (child == 0) {
      steps.at("connect")(arguments);
      for (int count = 0; count < 3; ++count) write_stream(10);
      steps.at("kernel")({{"cork"}});
      _exit(0);
    }
    await_child(child);
  }
  done = true;
  rival.join();
}

}  // namespace

void add_confinement_steps(Steps& steps) {
  steps["no-new-privileges"] = [](auto&) { need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl"); };
  steps["sandbox"] = enter_sandbox;
  // sandbox-unseen:NUMBER:NUMBER...
  steps["sandbox-unseen"] = enter_sandbox_unseen;
  steps["probe-sandbox"] = [](auto&) { tell(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr)); };
  steps["chroot"] = [](const Arguments& path) { need(chroot(path.text(0).c_str()), "chroot"); };
  // The kernel refuses it to a process with several threads, as it does CLONE_NEWUSER, but this needs no permission.
  steps["unshare"] = [](auto&) { tell(unshare(CLONE_THREAD)); };
  // fork-beside-unshare:PORT:TIMES
  steps["fork-beside-unshare"] = [&steps](const Arguments& arguments) { fork_beside_unshare(steps, arguments); };

  // Unlike libc's setresuid, these change one thread only.
  steps["become"] = [](const Arguments& user) {
    need(syscall(SYS_setresuid, user.number(0), user.number(0), user.number(0)), "setresuid");
  };
  steps["become-unseen"] = [](const Arguments& user) {
    need(raw(SYS_setresuid, user.number(0), user.number(0), user.number(0)), "setresuid");
  };
  steps["say-users"] = say_users;
  steps["limit-processes"] = [](const Arguments& count) {
    const rlimit limit{static_cast<rlim_t>(count.number(0)), static_cast<rlim_t>(count.number(0))};
    need(setrlimit(RLIMIT_NPROC, &limit), "setrlimit");
  };
}

}  // namespace host
