// How the library learns its connections' share of a total. The supervisor writes this, and the library only reads it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "policy/policy.hpp"
#include "steer/rate_limit.hpp"

namespace nagle {

/// Names the total that a rule gives for `upload` or `download`, alike in every process that reads that rule. 0 for
/// none. A file that was read by a relative path lies in `directory`.
using TotalId = std::uint32_t;
TotalId total_id(const Resolution& resolution, Key key, std::string_view directory = {});

/// Its atomics have 32 bits, since some processors cannot load more without writing.
struct SharePage {
  struct Entry {
    std::atomic<TotalId> total;
    std::atomic<float> busy;  ///< 0 while the supervisor knows of no connection under this total
    std::atomic<float> starting;
  };

  /// Nothing once the supervisor has been silent for some seconds.
  [[nodiscard]] std::optional<Share> find(TotalId total, Time time) const;
  /// A total without a share gives up its place. Those beyond the page's room are left out.
  void publish(TotalId total, std::optional<Share> share, Time time);

  std::atomic<std::uint32_t> published;  ///< the monotonic clock, in milliseconds
  std::array<Entry, 256> entries;
};

}  // namespace nagle
