// A later preload that forks in the middle of a socket's close, as another thread might. The child keeps the socket.
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

extern "C" [[gnu::visibility("default")]] int close(int fd) {
  struct stat status {};
  if (fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) && fork() == 0) _exit(0);
  return reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, "close"))(fd);
}
