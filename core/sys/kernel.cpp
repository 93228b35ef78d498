#include "sys/kernel.hpp"

#include <atomic>
#include <cerrno>

#include "sys/next_symbol.hpp"

namespace nagle::kernel {

#if !defined(__x86_64__) || !defined(__LP64__)
long invoke(long number, long a, long b, long c, long d, long e, long f) {
  using Syscall = long (*)(long, ...);
  static constinit std::atomic<Syscall> known{};
  Syscall libc_syscall = known.load(std::memory_order_relaxed);
  if (libc_syscall == nullptr) {
    libc_syscall = reinterpret_cast<Syscall>(find_libc_symbol("syscall"));
    known.store(libc_syscall, std::memory_order_relaxed);
  }
  const int saved = errno;
  const long result = libc_syscall(number, a, b, c, d, e, f);
  const int error = errno;
  errno = saved;
  return result == -1 ? -error : result;
}
#endif

}  // namespace nagle::kernel
