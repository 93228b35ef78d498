// Leaving the machine's namespaces for the lab's own.
#pragma once

#include <optional>
#include <string>

namespace nagle::lab {

/// Why this machine does not allow this user a lab, and the remedy. No value if it does. Changes nothing.
std::optional<std::string> obstacle();

enum class Privilege { root, user_namespace };

/// Moves this process, which must have one thread, into a mount namespace and a network namespace of its own, where
/// it may do what root does. Throws Failure with the text of obstacle().
Privilege isolate();

}  // namespace nagle::lab
