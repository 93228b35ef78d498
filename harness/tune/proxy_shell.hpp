// Reaches the ssh that ProxyJump or ProxyCommand starts, which inherits none of the first one's options.
#pragma once

#include "support/environment.hpp"

namespace nagle::tune {

/// ssh starts a proxy through $SHELL. This names a script that gives a proxy that is itself ssh a connection of its
/// own and no prompts, and then calls the user's shell. It is empty where a file in memory cannot be run.
EnvironmentChanges proxy_shell();

}  // namespace nagle::tune
