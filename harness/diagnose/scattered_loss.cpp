#include "diagnose/scattered_loss.hpp"

#include <algorithm>
#include <cmath>

namespace nagle {
namespace {

constexpr std::uint32_t kLeastRun = 50;
/// Fewer may be the sender's own doing.
constexpr double kLeastLosses = 3;

}  // namespace

void ScatteredLoss::read(const Sample& sample) {
  constexpr std::size_t kKept = 256;
  const tcp_info& info = sample.info;
  const bool is_next_gap = sample.has_gap && info.tcpi_bytes_received > bytes_received_;
  if (info.tcpi_rcv_ooopack > out_of_order_ && (!had_gap_ || is_next_gap)) ++gaps_;
  bytes_received_ = info.tcpi_bytes_received;
  had_gap_ = sample.has_gap;
  out_of_order_ = info.tcpi_rcv_ooopack;
  received_ = info.tcpi_data_segs_in;

  const std::uint32_t lost = std::max(sample.segments_lost(), lost_);
  if (info.tcpi_data_segs_out - sent_ < kLeastRun) return;
  if (runs_.size() == kKept) runs_.erase(runs_.begin());
  const bool queued = sample.rtt() > 1.1 * sample.min_rtt() + std::chrono::milliseconds{1};
  runs_.push_back(
      {static_cast<float>(info.tcpi_data_segs_out - sent_), static_cast<float>(lost - lost_), queued || queued_});
  queued_ = queued;
  sent_ = info.tcpi_data_segs_out;
  lost_ = lost;
}

std::optional<double> ScatteredLoss::outward() const {
  if (runs_.size() < 3) return std::nullopt;
  std::vector<Run> runs = runs_;
  if (std::ranges::count(runs, false, &Run::queued) > std::ssize(runs) / 3)
    std::erase_if(runs, [](const Run& run) { return run.queued; });
  // It starts from the median, since bursts may be most of all that was lost.
  std::ranges::sort(runs, {}, [](const Run& run) { return run.lost / run.sent; });
  double share = runs[runs.size() / 2].lost / runs[runs.size() / 2].sent;
  double lost = 0;
  for (int round = 0; round < 8; ++round) {
    double sent = 0;
    lost = 0;
    for (const Run& run : runs) {
      const double expected = share * run.sent;
      if (run.lost > expected + 2 * std::sqrt(expected) + 2) continue;
      sent += run.sent;
      lost += run.lost;
    }
    share = lost / std::max(1.0, sent);
  }
  return lost >= kLeastLosses ? share : 0;
}

std::optional<double> ScatteredLoss::inward() const {
  if (received_ < 3 * kLeastRun) return std::nullopt;
  return static_cast<double>(gaps_) / received_;
}

}  // namespace nagle
