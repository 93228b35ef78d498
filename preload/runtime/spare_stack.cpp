#include "runtime/spare_stack.hpp"

#include <ucontext.h>

#include <array>

#include "runtime/signals.hpp"
#include "sys/pages.hpp"

namespace nagle {
namespace {

struct SpareStack {
  alignas(64) std::array<char, 120 * 1024> bytes;
  ucontext_t inside;
  ucontext_t outside;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local const FunctionRef<void()>* running_job = nullptr;

void run_job() {
  (*running_job)();
  running_job = nullptr;
}

/// Not swapcontext, at which AddressSanitizer prints a warning.
[[gnu::noinline]] void switch_to(SpareStack& stack) {
  getcontext(&stack.inside);
  stack.inside.uc_stack.ss_sp = stack.bytes.data();
  stack.inside.uc_stack.ss_size = stack.bytes.size();
  stack.inside.uc_link = &stack.outside;
  makecontext(&stack.inside, run_job, 0);
  getcontext(&stack.outside);  // It returns a second time when the job is done.
  if (running_job != nullptr) setcontext(&stack.inside);
}

}  // namespace

void on_spare_stack(FunctionRef<void()> job) {
  const KeepErrno keep;
  const SignalsBlocked blocked;
  if (running_job != nullptr) return job();
  auto* stack = map_pages<SpareStack>();
  if (stack == nullptr) return;
  running_job = &job;
  switch_to(*stack);
  unmap_pages(stack);
}

}  // namespace nagle
