#include "drive/share_page.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

std::uint32_t milliseconds_of(Time time) { return static_cast<std::uint32_t>(time.time_since_epoch() / 1ms); }

}  // namespace

TotalId total_id(const Resolution& resolution, Key key) {
  if (!resolution.settings.limits(key)) return 0;
  // A file's directory is left out, since one process may name it by a relative path. The hash is FNV-1a.
  const Place& place = resolution.origins[index_of(key)].place;
  const auto name =
      Text<127>::of(index_of(key), ' ', resolution.settings[key].number, ' ', place.line, base_name(place.source));
  std::uint32_t hash = 2166136261;
  for (const char letter : name.view()) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619;
  return hash | 1;
}

std::optional<Share> SharePage::find(TotalId total, Time time) const {
  constexpr std::int32_t kSilenceMs = 3000;
  if (total == 0 || static_cast<std::int32_t>(milliseconds_of(time) - published) > kSilenceMs) return std::nullopt;
  for (const Entry& entry : entries) {
    if (entry.total == 0) break;
    const Share share{entry.busy, entry.starting};
    if (entry.total == total && share.busy > 0 && share.starting > 0) return share;
  }
  return std::nullopt;
}

void SharePage::publish(TotalId total, std::optional<Share> share, Time time) {
  published = milliseconds_of(time);
  for (Entry& entry : entries) {
    if (entry.total != 0 && entry.total != total) continue;
    entry.starting = share ? static_cast<float>(share->starting) : 0;
    entry.busy = share ? static_cast<float>(share->busy) : 0;
    entry.total = total;
    return;
  }
}

}  // namespace nagle
