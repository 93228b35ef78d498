// The environment that puts a command under the library.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "policy/policy.hpp"
#include "support/environment.hpp"

namespace nagle {

/// Whether this is the nagle of -DNAGLE_STATIC=ON, which has no library.
bool is_static_build();

/// The absolute path of libnagle.so, found from this program's own place and never from the working directory.
std::string find_library();
bool library_is_installed();

/// `-p` and `--config`, which go on top of the user's files and environment.
struct PolicyFlags {
  std::vector<std::string> policies;
  std::string config;
  std::string base{};  ///< a layer below the config files
};

/// Loads every layer that the library would load under these flags. Throws WrongCall.
void load_policy(const PolicyFlags& flags, Policy& policy);

/// The settings of a policy string that stands alone, on top of `off`. Throws WrongCall.
Settings parse_alone(std::span<const std::string> layers);
inline Settings parse_alone(const std::string& policy) { return parse_alone(std::span(&policy, 1)); }

/// For `run`: the library first in LD_PRELOAD, with the flags as the strongest layers.
EnvironmentChanges layered_environment(const PolicyFlags& flags);

/// For `nagle CMD`: the same, but the command runs without the library if that is missing or would make it fail.
EnvironmentChanges supervised_environment(const PolicyFlags& flags, const std::string& program);

/// For comparisons: the library with this policy alone, whatever the user's files and environment say.
EnvironmentChanges standalone_environment(const std::string& policy);

/// Takes the library and its variables out of the environment, and leaves other preloads in.
EnvironmentChanges environment_without_library();

}  // namespace nagle
