// Leaving the machine's namespaces for the lab's own.
#pragma once

namespace nagle::lab {

enum class Privilege { root, user_namespace };

/// Moves this process, which must have one thread, into a mount namespace and a network namespace of its own, where
/// it may do what root does. Throws Failure with the reason and the remedy if the machine does not allow that.
Privilege isolate();

}  // namespace nagle::lab
