#pragma once

#include <string_view>

namespace nagle {

/// Matches `*`, `?` and `[a-z]` or `[!a-z]`, ignoring case. libc's fnmatch would do, but it may allocate.
bool glob_matches(std::string_view pattern, std::string_view text);

}  // namespace nagle
