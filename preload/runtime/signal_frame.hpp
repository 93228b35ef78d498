// Looks on the stack for the frame that the kernel builds before it runs a signal handler.
#pragma once

namespace nagle {

/// True if the call whose frame is at `frame` was not made from a handler. It is false wherever the stack cannot be
/// searched: on one that is mapped apart from the thread's own, before Linux 5.14, and on processors other than x86 and
/// 64-bit Arm. What an earlier handler has left in unused variables makes it false too. It misses a handler that has
/// switched to a coroutine whose stack is an array on the thread's own.
bool stack_has_no_signal_frame(const void* frame);

}  // namespace nagle
