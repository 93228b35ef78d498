// The input that a thread last found on a connection or a pipe, less what it has read since. A relay then asks the
// kernel once for many reads. Another reader can make it wrong for a moment; what is pending then leaves as if no hook
// had seen the read.
#pragma once

#include <cstddef>

namespace nagle::known_input {

/// Whether a read would return at once.
bool is_there(int fd, bool is_pipe);
void was_read(int fd, std::size_t bytes);

}  // namespace nagle::known_input
