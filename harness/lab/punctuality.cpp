#include "lab/punctuality.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/format.hpp"

namespace nagle::lab {

Punctuality::Punctuality(std::chrono::microseconds rtt)
    : tolerance_(std::max(rtt / 20, std::chrono::microseconds(1000))) {}

void Punctuality::delivered(std::chrono::nanoseconds after_due) {
  ++delivered_;
  if (after_due > tolerance_) ++late_;
  worst_ = std::max(worst_, after_due);
}

std::optional<std::string> Punctuality::complaint() const {
  // One hiccup of the scheduler during a short login is more than 5% of its packets, and means nothing.
  constexpr std::uint64_t kHiccup = 20;
  const bool often_late = late_ > kHiccup && late_ * 20 > delivered_;
  if (!often_late && lost_ == 0) return std::nullopt;

  std::string evidence;
  if (often_late) {
    evidence = fmt::format("{}% of packets were over {} late (at worst {})", late_ * 100 / delivered_,
                           format_time(tolerance_), format_time(worst_));
  }
  if (lost_ > 0) {
    evidence += fmt::format("{}it lost {} packets that the link should have carried", often_late ? ", and " : "",
                            format_count(static_cast<double>(lost_)));
  }
  return fmt::format("the emulated link could not keep up: {}; use a lower rate or an idler machine", evidence);
}

}  // namespace nagle::lab
