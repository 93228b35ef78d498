#pragma once

#include "sys/function_ref.hpp"

namespace nagle {

/// Runs `job` on a stack that is mapped for the purpose, with signals blocked. It is for rare work that needs
/// kilobytes, since the host may have called from a coroutine with 4 KiB. Without memory, the job is not run.
void on_spare_stack(FunctionRef<void()> job);

}  // namespace nagle
