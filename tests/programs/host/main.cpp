#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <sstream>

#include "host.hpp"

namespace host {
namespace {

long (*libc_syscall)(long, ...) = nullptr;

void perform(const Steps& steps, const std::string& text) {
  std::istringstream stream(text);
  std::string name;
  std::getline(stream, name, ':');
  Arguments arguments;
  for (std::string word; std::getline(stream, word, ':');) arguments.words.push_back(word);
  const auto step = steps.find(name);
  errno = EINVAL;
  need(step == steps.end() ? -1 : 0, text.c_str());
  step->second(arguments);
}

}  // namespace

long raw(long number, long a, long b, long c, long d, long e) { return libc_syscall(number, a, b, c, d, e, 0L); }

void say(const std::string& line) {
  const std::string text = line + '\n';
  raw(SYS_write, 1, reinterpret_cast<long>(text.data()), static_cast<long>(text.size()));
}

void pause_unseen() {
  say("paused");
  char byte = 0;
  raw(SYS_read, 0, reinterpret_cast<long>(&byte), 1);
}

long need(long result, const char* what) {
  if (result >= 0) return result;
  perror(what);
  raw(SYS_exit_group, 99);
  return result;
}

long tell(long result) {
  if (result < 0) say(strerrorname_np(errno));
  return result;
}

void repeat_for(std::chrono::milliseconds length, const std::function<bool()>& step) {
  for (const auto end = std::chrono::steady_clock::now() + length; std::chrono::steady_clock::now() < end && step();) {
  }
}

void await_child(pid_t child) {
  int status = 0;
  while (waitpid(static_cast<pid_t>(need(child, "fork")), &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) say("child status " + std::to_string(status));
}

WaitingChild::WaitingChild() {
  need(pipe(pipe_.data()), "pipe");
  pid_ = static_cast<pid_t>(need(fork(), "fork"));
  if (!is_child()) return;
  need(read(pipe_[0], &sent, sizeof sent), "read");
  for (const int end : pipe_) close(end);
}

pid_t WaitingChild::go() {
  need(write(pipe_[1], &sent, sizeof sent), "write");
  for (const int end : pipe_) close(end);
  return pid_;
}

}  // namespace host

int main(int count, char** words) {
  using namespace host;
  libc_syscall = reinterpret_cast<long (*)(long, ...)>(dlsym(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), "syscall"));
  signal(SIGPIPE, SIG_IGN);

  Steps steps;
  for (const auto add : {add_socket_steps, add_lookup_steps, add_write_steps, add_wait_steps, add_descriptor_steps,
                         add_process_steps, add_confinement_steps, add_storm_steps}) {
    add(steps);
  }
  std::vector<std::string> script(words + 1, words + count);
  if (script.size() == 1 && script[0].starts_with('@')) {
    std::ifstream file(script[0].substr(1));
    script.assign(std::istream_iterator<std::string>(file), {});
  }
  for (const std::string& step : script) perform(steps, step);
}
