#include "supervise/ceiling_guard.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "monitor/borrow.hpp"
#include "tcp/option.hpp"

namespace nagle {

bool CeilingGuard::cover(const Connection& connection, const Value& ceiling, const Value& former) {
  if (!connection.owner || !(is_running() || start())) return false;
  auto known = by_cookie_.find(connection.cookie);
  if (known == by_cookie_.end()) {
    auto* const free = std::ranges::find(*records_, 0, &Record::pid);
    if (free == records_->end()) return false;
    known = by_cookie_.emplace(connection.cookie, free).first;
  }
  Record& record = *known->second;
  record = {connection.owner->pid, connection.descriptor, {record.ceilings.back(), ceiling}, former};
  return true;
}

void CeilingGuard::forget(const Connection& connection) {
  if (const auto node = by_cookie_.extract(connection.cookie)) *node.mapped() = {};
}

void CeilingGuard::end() {
  if (records_ == nullptr) return;
  if (is_running()) {
    line_.close();
    kill(child_, SIGCONT);
    while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
    }
  } else {
    take_all_back();
  }
  line_.close();
  munmap(std::exchange(records_, nullptr), sizeof(Records));
  by_cookie_.clear();
}

/// The line tells, since a child that was killed may have been reaped with the command's orphans, and its pid reused.
bool CeilingGuard::is_running() const {
  pollfd line{line_.get(), 0, 0};
  return line_ && poll(&line, 1, 0) <= 0;
}

bool CeilingGuard::start() {
  if (records_ == nullptr) {
    void* memory = mmap(nullptr, sizeof(Records), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return false;
    records_ = static_cast<Records*>(memory);
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const Descriptor theirs(ends[0]);
  line_ = Descriptor(ends[1]);
  child_ = fork();
  if (child_ == 0) {
    keep_only_as_stdin(theirs.get());
    run();
  }
  if (child_ < 0) line_.close();
  return child_ > 0;
}

void CeilingGuard::run() const {
  // What is sent to the group, or to every process called nagle, is not for this one.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_NAME, "ceiling-guard");
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR;) {
  }
  take_all_back();
  _exit(0);
}

void CeilingGuard::take_all_back() const {
  for (const Record& record : *records_) {
    if (record.pid != 0) take_back(record);
  }
}

void CeilingGuard::take_back(const Record& record) {
  try {
    const Descriptor socket = borrow_socket({.pid = record.pid, .name = ""}, record.socket);
    const Option& rate = option_of(Key::max_rate);
    if (!socket || std::ranges::count(record.ceilings, read_option(socket.get(), rate)) == 0) return;
    if (record.former.is_set()) apply_option(socket.get(), option_of(Key::congestion), record.former);
    apply_option(socket.get(), rate, Value::of(kUnlimited));
  } catch (const Unreachable&) {
    // Yama may let only an ancestor of the command reach its sockets, and nobody is left to tell.
  }
}

}  // namespace nagle
