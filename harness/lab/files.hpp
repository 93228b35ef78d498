// What the lab changes in its own view of the file system. All of it is in memory, and goes with the last process.
#pragma once

#include <string>

#include "lab/isolation.hpp"

namespace nagle::lab {

inline const std::string kLabDirectory = "/run/nagle-lab";
/// The user's home as /etc/passwd gives it in the lab. That is where ssh looks for `.ssh`, whatever $HOME says.
inline const std::string kLabHome = kLabDirectory + "/home";

/// Makes the two directories, and the names of the hosts and the user resolve. Call it after isolate().
void set_up_files(Privilege privilege);

/// Mounts a file that holds `text` over the one at `path`, if there is one.
void overlay_file(const std::string& path, const std::string& text);

}  // namespace nagle::lab
