#include "runtime/signal_frame.hpp"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <cstdint>

#include "runtime/process.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

/// The kernel marks the floating-point registers in a frame with this word, at a multiple of 16 bytes.
#if defined(__x86_64__) || defined(__i386__)
constexpr std::uint32_t kMark = 0x46505853;  // FP_XSTATE_MAGIC1
#elif defined(__aarch64__)
constexpr std::uint32_t kMark = 0x46508001;  // FPSIMD_MAGIC
#else
constexpr std::uint32_t kMark = 0;
#endif

/// An address above all of this thread's frames. glibc keeps a thread's own record at the top of its stack.
std::uintptr_t top_of_stack() {
  return kernel::call(SYS_gettid) == process::id() ? getauxval(AT_RANDOM) : pthread_self();
}

/// A gap or a guard page lies between a thread's own stack and any other.
bool can_read(std::uintptr_t from, std::uintptr_t to) {
  constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ
  const std::uintptr_t page = getauxval(AT_PAGESZ);
  from -= from % page;
  // qemu-user says yes to any advice.
  return kernel::call(SYS_madvise, from, to - from, kPopulateRead) == 0 &&
         kernel::call(SYS_madvise, 0, page, kPopulateRead) != 0;
}

}  // namespace

// Other threads may be writing to variables on this stack, which is harmless here.
[[gnu::no_sanitize_thread, gnu::no_sanitize_address]] bool stack_has_no_signal_frame(const void* frame) {
  constexpr std::uintptr_t kDeepest = 8 << 20;
  const std::uintptr_t bottom = reinterpret_cast<std::uintptr_t>(frame) & ~std::uintptr_t{15};
  const std::uintptr_t top = top_of_stack();
  if (kMark == 0 || top - bottom > kDeepest || !can_read(bottom, top)) return false;
  for (std::uintptr_t at = bottom; at + sizeof kMark <= top; at += 16) {
    if (*reinterpret_cast<const volatile std::uint32_t*>(at) == kMark) return false;
  }
  return true;
}

}  // namespace nagle
