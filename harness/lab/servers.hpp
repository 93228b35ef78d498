// What runs on the far host.
#pragma once

#include <memory>
#include <string>

#include "lab/namespace.hpp"
#include "support/process.hpp"

namespace nagle::lab {

/// Starts an sshd with new keys, and sets up the lab's home so that `ssh lab` logs in. Returns once it listens.
/// Where OpenSSH is not installed, warns and returns nothing.
std::unique_ptr<Child> start_sshd(const NetworkNamespace& far, const EnvironmentChanges& environment);

/// Starts the script of `--far`, with its output on stderr. Returns once it listens, or seems not to be a server.
std::unique_ptr<Child> start_far_script(const NetworkNamespace& far, const Command& script);

}  // namespace nagle::lab
