// The calls that start a process or a program. fork itself runs the handlers in connection/lifecycle.cpp. vfork
// cannot be wrapped, and need not be: its child shares the library's memory, and passes these hooks.
#include <alloca.h>
#include <sched.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "connection/descriptors.hpp"
#include "connection/lifecycle.hpp"
#include "runtime/preloads.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

struct ChildStart {
  int (*function)(void*);
  void* argument;
};

/// `start` is on the parent's stack, of which the child has a copy.
int start_bare_child(void* start) {
  restart_in_bare_child();
  const auto [function, argument] = *static_cast<ChildStart*>(start);
  return function(argument);
}

/// Calls `run` with the list as an array, and leaves `rest` after the null that ends it.
template <class Run>
int with_array(const char* first, va_list& rest, Run run) {
  va_list copy;
  va_copy(copy, rest);
  std::size_t count = 1;
  for (const char* next = first; next != nullptr; next = va_arg(copy, const char*)) ++count;
  va_end(copy);
  auto** argv = static_cast<char**>(alloca(count * sizeof(char*)));
  argv[0] = const_cast<char*>(first);
  for (std::size_t index = 1; index < count; ++index) argv[index] = va_arg(rest, char*);
  return run(argv);
}

using StartProgram = FunctionRef<int(char* const* environment)>;

int spawn_in(char* const* environment, StartProgram start) {
  return spawn_with([=] { return preloads::with_loadable(environment, start); });
}

int exec_in(char* const* environment, StartProgram start) {
  return exec_with([=] { return preloads::with_loadable(environment, start); });
}

}  // namespace

NAGLE_HOOK pid_t fork() noexcept {
  return fork_with([] { return REAL(fork)(); });
}

NAGLE_HOOK pid_t _Fork() noexcept {
  const pid_t child = spawn_with([] { return REAL(_Fork)(); });
  if (child == 0) restart_in_bare_child();
  return child;
}

NAGLE_HOOK int clone(int (*function)(void*), void* stack, int flags, void* argument, ...) noexcept {
  va_list rest;
  va_start(rest, argument);
  auto* parent_id = va_arg(rest, pid_t*);
  void* tls = va_arg(rest, void*);
  auto* child_id = va_arg(rest, pid_t*);
  va_end(rest);
  ChildStart start{function, argument};
  const bool copies_memory = (flags & CLONE_VM) == 0 && function != nullptr;
  const auto call = [&] {
    return REAL(clone)(copies_memory ? start_bare_child : function, stack, flags, copies_memory ? &start : argument,
                       parent_id, tls, child_id);
  };
  return (flags & CLONE_THREAD) != 0 ? call() : spawn_with(call);
}

NAGLE_HOOK int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t* actions, int fd, int target) noexcept {
  handing_over(fd, "a child process is given it");
  return REAL(posix_spawn_file_actions_adddup2)(actions, fd, target);
}

NAGLE_HOOK int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* attributes, char* const argv[], char* const environment[]) {
  return spawn_in(environment,
                  [=](char* const* given) { return REAL(posix_spawn)(child, path, actions, attributes, argv, given); });
}

NAGLE_HOOK int posix_spawnp(pid_t* child, const char* file, const posix_spawn_file_actions_t* actions,
                            const posix_spawnattr_t* attributes, char* const argv[], char* const environment[]) {
  return spawn_in(environment, [=](char* const* given) {
    return REAL(posix_spawnp)(child, file, actions, attributes, argv, given);
  });
}

#if __GLIBC_PREREQ(2, 39)
NAGLE_HOOK int pidfd_spawn(int* child, const char* path, const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* attributes, char* const argv[], char* const environment[]) {
  return spawn_in(environment,
                  [=](char* const* given) { return REAL(pidfd_spawn)(child, path, actions, attributes, argv, given); });
}

NAGLE_HOOK int pidfd_spawnp(int* child, const char* file, const posix_spawn_file_actions_t* actions,
                            const posix_spawnattr_t* attributes, char* const argv[], char* const environment[]) {
  return spawn_in(environment, [=](char* const* given) {
    return REAL(pidfd_spawnp)(child, file, actions, attributes, argv, given);
  });
}
#endif

NAGLE_HOOK int system(const char* command) {
  preloads::make_own_loadable();
  return await_child_with([=] { return REAL(system)(command); });
}

NAGLE_HOOK FILE* popen(const char* command, const char* mode) {
  preloads::make_own_loadable();
  FILE* stream = nullptr;
  spawn_with([&] { return (stream = REAL(popen)(command, mode)) != nullptr ? 0 : -1; });
  return stream;
}

NAGLE_HOOK int execve(const char* path, char* const argv[], char* const environment[]) noexcept {
  return exec_in(environment, [=](char* const* given) { return REAL(execve)(path, argv, given); });
}

NAGLE_HOOK int execveat(int directory, const char* path, char* const argv[], char* const environment[],
                        int flags) noexcept {
  return exec_in(environment, [=](char* const* given) { return REAL(execveat)(directory, path, argv, given, flags); });
}

NAGLE_HOOK int fexecve(int fd, char* const argv[], char* const environment[]) noexcept {
  return exec_in(environment, [=](char* const* given) { return REAL(fexecve)(fd, argv, given); });
}

NAGLE_HOOK int execv(const char* path, char* const argv[]) noexcept {
  return exec_in(environ, [=](char* const* given) {
    return given == environ ? REAL(execv)(path, argv) : REAL(execve)(path, argv, given);
  });
}

NAGLE_HOOK int execvp(const char* file, char* const argv[]) noexcept {
  return exec_in(environ, [=](char* const* given) {
    return given == environ ? REAL(execvp)(file, argv) : REAL(execvpe)(file, argv, given);
  });
}

NAGLE_HOOK int execvpe(const char* file, char* const argv[], char* const environment[]) noexcept {
  return exec_in(environment, [=](char* const* given) { return REAL(execvpe)(file, argv, given); });
}

NAGLE_HOOK int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_array(first, rest, [&](char** argv) { return execv(path, argv); });
  va_end(rest);
  return result;
}

NAGLE_HOOK int execlp(const char* file, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_array(first, rest, [&](char** argv) { return execvp(file, argv); });
  va_end(rest);
  return result;
}

NAGLE_HOOK int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_array(first, rest, [&](char** argv) { return execve(path, argv, va_arg(rest, char**)); });
  va_end(rest);
  return result;
}
