// How the library learns its connections' share of a total: a page that the supervisor writes, and it only reads.
//
// The page is System V shared memory that is marked for removal from the start. So it needs no descriptor and no path,
// which a process may lose, and nothing is left of it however the supervisor ends.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "policy/policy.hpp"
#include "steer/rate_limit.hpp"

namespace nagle {

/// The segment's number and the page's token. It is private between a `nagle` and the library of the same build.
inline constexpr const char* kSharesVariable = "NAGLE_SHARES";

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
  /// Totals beyond the page's room are left out.
  void publish(TotalId total, std::optional<Share> share, Time time);

  std::uint32_t token;                   ///< tells the page from a later segment with the same number
  std::atomic<std::uint32_t> published;  ///< the monotonic clock, in milliseconds
  std::array<Entry, 256> entries;
};
static_assert(sizeof(SharePage) <= 4096, "any segment is as large, so a stranger's can be read safely");

}  // namespace nagle
