// Has the library's thread flush each batch when its time is up.
#pragma once

#include "coalesce/pending.hpp"

namespace nagle::coalesce {

/// Makes sure that the batch will be flushed in time. False if no thread can be had now.
[[nodiscard]] bool watch_deadline(const PendingWrites& pending);

}  // namespace nagle::coalesce
