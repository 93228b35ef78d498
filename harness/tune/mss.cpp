#include "tune/mss.hpp"

#include <numeric>
#include <vector>

namespace nagle::tune {

std::optional<LargestMss> largest_mss(int passed, int hung, const std::function<Trial(int)>& trial) {
  for (std::vector<int> bounds{hung}; !bounds.empty();) {
    const int size = std::midpoint(bounds.back(), passed);
    const bool again = size == bounds.back();
    switch (trial(size)) {
      case Trial::not_made: return LargestMss{passed, false};
      case Trial::hung:
        if (again) return LargestMss{passed, true};
        bounds.push_back(size);
        break;
      case Trial::passed:
        if (again) bounds.pop_back();
        passed = size;
    }
  }
  return std::nullopt;
}

}  // namespace nagle::tune
