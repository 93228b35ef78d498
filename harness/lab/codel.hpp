// CoDel (RFC 8289): drops packets, ever more often, while all of them wait longer than a target.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "lab/link.hpp"

namespace nagle::lab {

class Codel {
 public:
  /// Judges the packet whose turn has come. The last one in a queue is never dropped, or the link would idle.
  bool drops(Time now, Time::duration waited, Time::duration target, bool is_last);

 private:
  std::optional<Time> above_since_;
  bool is_dropping_ = false;
  Time next_drop_{};
  std::int64_t drops_ = 0;
  std::int64_t drops_at_start_ = 0;
};

}  // namespace nagle::lab
