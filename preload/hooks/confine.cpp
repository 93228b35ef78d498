// The calls with which a program confines itself.
#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdarg>

#include "connection/lifecycle.hpp"
#include "hooks/time64.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

int control_process(int (*real)(int, ...), int operation, va_list rest) {
  std::array<unsigned long, 4> words{};
  for (unsigned long& word : words) word = va_arg(rest, unsigned long);
  return static_cast<int>(call_prctl(operation, words[0], words[1],
                                     [&] { return real(operation, words[0], words[1], words[2], words[3]); }));
}

}  // namespace

NAGLE_HOOK int unshare(int flags) noexcept {
  return static_cast<int>(unshare_with(flags, [=] { return REAL(unshare)(flags); }));
}

NAGLE_HOOK int chroot(const char* path) noexcept {
  before_new_root();
  return REAL(chroot)(path);
}

NAGLE_HOOK int setns(int fd, int type) noexcept {
  before_new_root();
  return static_cast<int>(call_alone([=] { return REAL(setns)(fd, type); }));
}

NAGLE_HOOK int capset(cap_user_header_t header, const __user_cap_data_struct* data) noexcept {
  return static_cast<int>(call_alone([=] { return REAL(capset)(header, data); }));
}

NAGLE_HOOK int setfsuid(uid_t user) noexcept {
  return static_cast<int>(call_alone([=] { return REAL(setfsuid)(user); }));
}

NAGLE_HOOK int setfsgid(gid_t group) noexcept {
  return static_cast<int>(call_alone([=] { return REAL(setfsgid)(group); }));
}

NAGLE_HOOK int prctl(int operation, ...) noexcept {
  va_list rest;
  va_start(rest, operation);
  const int result = control_process(REAL(prctl), operation, rest);
  va_end(rest);
  return result;
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK int __prctl_time64(int operation, ...) noexcept {
  va_list rest;
  va_start(rest, operation);
  const int result = control_process(REAL(__prctl_time64), operation, rest);
  va_end(rest);
  return result;
}
#endif
