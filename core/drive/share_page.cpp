#include "drive/share_page.hpp"

#include <algorithm>

namespace nagle {
namespace {

using namespace std::chrono_literals;

std::uint32_t milliseconds_of(Time time) { return static_cast<std::uint32_t>(time.time_since_epoch() / 1ms); }

}  // namespace

TotalId total_id(const Resolution& resolution, Key key, std::string_view directory) {
  if (!resolution.settings.limits(key)) return 0;
  const Place& place = resolution.origins[index_of(key)].place;
  std::uint32_t hash = 2166136261;  // FNV-1a
  const auto add = [&hash](std::string_view text) {
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619;
    hash *= 16777619;
  };
  add(Text<63>::of(index_of(key), ' ', resolution.settings[key].number, ' ', place.line));
  const bool is_relative_path = place.line != 0 && !place.source.starts_with('/');
  for (std::string_view path : {is_relative_path ? directory : std::string_view{}, place.source}) {
    while (!path.empty()) {
      if (const std::string_view name = take_until(path, "/"); !name.empty() && name != ".") add(name);
    }
  }
  return hash | 1;
}

std::optional<Share> SharePage::find(TotalId total, Time time) const {
  constexpr std::uint32_t kSilenceMs = 3000;
  // The count wraps, and the page may have been written since `time` was read.
  const std::uint32_t age = milliseconds_of(time) - published;
  if (total == 0 || std::min(age, 0U - age) > kSilenceMs) return std::nullopt;
  for (const Entry& entry : entries) {
    const TotalId found = entry.total;
    if (found == 0) break;
    if (found != total) continue;
    // The place may pass to another total while it is read.
    const Share share{entry.busy, entry.starting};
    if (entry.total == total && share.busy > 0 && share.starting > 0) return share;
  }
  return std::nullopt;
}

void SharePage::publish(TotalId total, std::optional<Share> share, Time time) {
  published = milliseconds_of(time);
  auto* entry = std::ranges::find(entries, total, [](const Entry& each) { return each.total.load(); });
  if (entry == entries.end() && share)
    entry = std::ranges::find_if(entries, [](const Entry& each) { return each.total == 0 || each.busy == 0; });
  if (entry == entries.end()) return;
  entry->total = total;
  entry->starting = share ? static_cast<float>(share->starting) : 0;
  entry->busy = share ? static_cast<float>(share->busy) : 0;
}

}  // namespace nagle
