#include "control/verdicts.hpp"

#include <algorithm>

namespace nagle {

std::optional<PathVerdict> Verdicts::find(const Address& peer, Time time) {
  if (is_in_use_.exchange(true, std::memory_order_acquire)) return std::nullopt;
  std::optional<PathVerdict> found;
  for (const Entry& entry : entries_) {
    if (entry.peer == peer && entry.verdict.time != Time{} && time - entry.verdict.time < kLife) found = entry.verdict;
  }
  is_in_use_.store(false, std::memory_order_release);
  return found;
}

void Verdicts::store(const Address& peer, const PathVerdict& verdict) {
  if (is_in_use_.exchange(true, std::memory_order_acquire)) return;
  auto* entry = std::ranges::find(entries_, peer, &Entry::peer);
  if (entry == entries_.end())
    entry = std::ranges::min_element(entries_, {}, [](const Entry& each) { return each.verdict.time; });
  *entry = {peer, verdict};
  if (verdict.needs_bbr) bbr_until_.store(seconds_of(verdict.time + kLife), std::memory_order_relaxed);
  is_in_use_.store(false, std::memory_order_release);
}

void Verdicts::restart_in_child() {
  if (!is_in_use_) return;
  entries_ = {};
  is_in_use_ = false;
}

}  // namespace nagle
