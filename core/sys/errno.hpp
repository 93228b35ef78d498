#pragma once

#include <cerrno>

namespace nagle {

/// Leaves errno as it found it: the host must see only what its own call set.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

/// Fails the way libc does.
inline int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace nagle
