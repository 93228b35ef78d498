// `source` and `interface` promise that no connection leaves by another way, so what cannot keep them does not start.
#pragma once

#include <string>

#include "policy/policy.hpp"

namespace nagle {

/// "source=192.0.2.1 (nagle.conf:3)", for a rule that could bind a connection of `program`. Empty if there is none.
std::string binding_for(const Policy& policy, const std::string& program);

/// Throws if the policy could bind the program's connections, and the library will not be there to do it.
void require_library_for_binding(const Policy& policy, const std::string& program);

}  // namespace nagle
