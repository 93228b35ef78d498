// Finds by trial the largest segment that a path carries.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace nagle::tune {

struct LargestMss {
  int size = 0;
  bool exact = false;  ///< one byte more failed twice; if not, the trials ran out first
};

enum class Trial : std::uint8_t { passed, hung, not_made };

/// Bisects between a size that passed and one that hung. A hang may be chance, so the one that bounds the answer is
/// tried again. Nothing if even `hung` then passes.
std::optional<LargestMss> largest_mss(int passed, int hung, const std::function<Trial(int)>& trial);

}  // namespace nagle::tune
