#include "supervise/limits.hpp"

#include <filesystem>

namespace nagle {

SharedLimits::SharedLimits(SharePage* page) : page_(page) {
  std::error_code ignored;
  directory_ = std::filesystem::current_path(ignored);
}

RateLimit* SharedLimits::limit_of(const Resolution& resolution, Key key) {
  if (!resolution.settings.limits(key)) return nullptr;
  const RateLimit limit(static_cast<double>(resolution.settings[key].number));
  return &totals_.try_emplace(total_id(resolution, key, directory_), Total{key, limit}).first->second.limit;
}

void SharedLimits::assign(const Connection& connection, const Resolution& resolution) {
  RateLimit* upload = limit_of(resolution, Key::upload);
  RateLimit* download = limit_of(resolution, Key::download);
  if (upload == nullptr && download == nullptr) return remove(connection);
  const Member fresh{{{Flow(Flow::End::sender)}, {Flow(Flow::End::receiver)}}};
  auto& [sending, receiving] = members_.try_emplace(connection.cookie, fresh).first->second;
  sending.limit = upload;
  receiving.limit = download;
}

void SharedLimits::observe(const Connection& connection) {
  const auto found = members_.find(connection.cookie);
  if (found == members_.end()) return;
  for (auto& [flow, limit] : found->second) {
    flow.advance(connection.last.sample);
    if (limit != nullptr) limit->charge(flow);
  }
}

void SharedLimits::advance() {
  std::map<const RateLimit*, RateLimit::Load> loads;
  for (const auto& [cookie, member] : members_) {
    for (const Side& side : member) loads[side.limit].add(side.flow);
  }
  for (auto& [id, total] : totals_) {
    RateLimit& limit = total.limit;
    limit.advance(now(), loads[&limit]);
    const bool is_in_use = limit.load().connections > 0;
    if (page_ != nullptr) page_->publish(id, is_in_use ? std::optional{limit.share()} : std::nullopt, now());
    if (is_in_use) total.last_use = now();
  }
  std::erase_if(totals_, [](const auto& entry) { return now() - entry.second.last_use > 1min; });
}

void SharedLimits::withdraw() {
  if (page_ == nullptr) return;
  for (const auto& [id, total] : totals_) page_->publish(id, std::nullopt, now());
}

Shares SharedLimits::shares_of(const Connection& connection) const {
  const auto found = members_.find(connection.cookie);
  if (found == members_.end()) return {};
  const auto share = [](const Side& side) { return side.limit ? std::optional{side.limit->share()} : std::nullopt; };
  return {share(found->second[0]), share(found->second[1])};
}

bool SharedLimits::download_overruns() const {
  return std::ranges::any_of(
      totals_, [](const auto& entry) { return entry.second.key == Key::download && entry.second.limit.is_overrun(); });
}

const RateLimit* SharedLimits::exceeded_download() const {
  for (const auto& [id, total] : totals_) {
    if (total.key == Key::download && total.limit.is_exceeded()) return &total.limit;
  }
  return nullptr;
}

}  // namespace nagle
