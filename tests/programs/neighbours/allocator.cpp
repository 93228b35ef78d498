// An allocator that calls hooked functions, as real ones do when they read /proc, and ends the process if that leads
// back to it. It also notes a connect that reaches it, to show that the library hands calls on to later preloads.
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern "C" void* __libc_malloc(size_t);          // NOLINT(bugprone-reserved-identifier)
extern "C" void* __libc_calloc(size_t, size_t);  // NOLINT(bugprone-reserved-identifier)

namespace {

[[gnu::tls_model("initial-exec")]] thread_local bool inside = false;
bool saw_connect = false;

void use_hooks() {
  if (inside) __builtin_trap();
  inside = true;
  char byte = 0;
  const int file = open("/dev/zero", O_RDONLY);
  if (read(file, &byte, 1) != 1) __builtin_trap();
  close(file);
  close(socket(AF_INET, SOCK_STREAM, 0));
  inside = false;
}

[[gnu::destructor]] void say_what_was_seen() {
  if (saw_connect) fputs("the neighbour saw connect\n", stderr);
}

}  // namespace

extern "C" void* malloc(size_t size) noexcept {
  use_hooks();
  return __libc_malloc(size);
}

extern "C" void* calloc(size_t count, size_t size) noexcept {
  use_hooks();
  return __libc_calloc(count, size);
}

extern "C" int connect(int fd, const sockaddr* address, socklen_t length) {
  saw_connect = true;
  return reinterpret_cast<decltype(&connect)>(dlsym(RTLD_NEXT, "connect"))(fd, address, length);
}
