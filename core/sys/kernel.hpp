// The library's own system calls. They bypass its hooks and are never cancellation points.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <chrono>
#include <cstring>
#include <optional>
#include <string_view>
#include <type_traits>

namespace nagle::kernel {

/// Returns the result, or minus the error number, and leaves errno alone.
#if defined(__x86_64__) && defined(__LP64__)
// The defences against speculation make the processor mispredict each return that crosses a system call.
[[gnu::always_inline]] inline long invoke(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                                          long f = 0) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
}
#else
long invoke(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);
#endif

template <class... Arguments>
[[gnu::always_inline]] inline long call(long number, Arguments... arguments) {
  [[maybe_unused]] const auto as_word = []<class T>(T argument) {
    if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
      return reinterpret_cast<long>(argument);
    } else {
      return static_cast<long>(argument);
    }
  };
  return invoke(number, as_word(arguments)...);
}

/// Unlike strerror, it neither translates nor allocates.
inline std::string_view describe(int error) {
  const char* text = strerrordesc_np(error);
  return text != nullptr ? text : "unknown error";
}

/// Returns 0 or the error number.
template <class T>
int set_option(int fd, int level, int name, const T& value) {
  return static_cast<int>(-call(SYS_setsockopt, fd, level, name, &value, sizeof value));
}

template <class T = int>
std::optional<T> get_option(int fd, int level, int name) {
  T value{};
  socklen_t length = sizeof value;
  if (call(SYS_getsockopt, fd, level, name, &value, &length) != 0) return std::nullopt;
  return value;
}

/// The number that an ioctl such as SIOCINQ gives, or 0.
inline int queued(int fd, unsigned long request) {
  int count = 0;
  call(SYS_ioctl, fd, request, &count);
  return count;
}

/// A file that is open for one job. The library keeps no descriptor: its host might close it or inherit it.
class File {
 public:
  File(const char* path, int flags)
      : result_(static_cast<int>(
            call(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_LARGEFILE, 0600))) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (result_ >= 0) call(SYS_close, result_);
  }

  explicit operator bool() const { return result_ >= 0; }
  [[nodiscard]] int fd() const { return result_; }
  [[nodiscard]] int error() const { return -result_; }

 private:
  int result_;
};

}  // namespace nagle::kernel
