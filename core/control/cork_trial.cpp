#include "control/cork_trial.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

Value mode(Coalesce coalesce) { return Value::of(static_cast<std::int64_t>(coalesce)); }

}  // namespace

double CorkTrial::Tally::writes_per_ms() const {
  return writes / std::chrono::duration<double, std::milli>(time).count();
}

/// A program that is answered more often than this is likely to wait for its answers, perhaps where no hook sees it.
bool CorkTrial::Tally::is_one_way() const { return segments_in <= writes / 128; }

void CorkTrial::advance(const Sample& sample, const ProgramCalls& calls, DecisionSink sink) {
  const Tally totals{sample.time.time_since_epoch(), 0, sample.info.tcpi_data_segs_out, sample.info.tcpi_data_segs_in};
  const Tally before = std::exchange(totals_, totals);
  // The first sample has no period. A long one holds a pause of the program's, which says nothing about its speed.
  if (before.time == 0s || totals.time - before.time > 200ms) {
    window_ = {};
    return;
  }
  window_.time += totals.time - before.time;
  window_.writes += calls.small_writes;
  window_.segments_out += totals.segments_out - before.segments_out;
  window_.segments_in += totals.segments_in - before.segments_in;
  on_ ? judge(sample, sink) : watch(sample, sink);
}

void CorkTrial::watch(const Sample& sample, DecisionSink sink) {
  // A slower writer spends too little of its time on packets. Where Nagle's algorithm or a backlog joins the writes
  // already, there is little left to gain.
  constexpr double kLeastWritesPerMs = 10;
  const bool qualifies = window_.writes_per_ms() >= kLeastWritesPerMs && window_.is_one_way() &&
                         window_.segments_out >= window_.writes - window_.writes / 8;
  if (!qualifies || !retry_.is_over(sample.time)) window_ = {};
  if (window_.time < 16ms || window_.writes < 1024) return;
  decide(sink, Key::coalesce, mode(Coalesce::cork), "a trial: ", window_.writes, " small writes in ",
         window_.time / 1ms, " ms took ", window_.segments_out, " packets");
  on_ = true;
  poor_windows_ = good_windows_ = 0;
  uncorked_writes_per_ms_ = std::exchange(window_, {}).writes_per_ms();
}

void CorkTrial::judge(const Sample& sample, DecisionSink sink) {
  // One poor window may be the scheduler's doing. A writer that waits for the network cannot show a gain.
  constexpr int kMostPoorWindows = 3;
  constexpr int kProven = 8;
  const Tally window = std::exchange(window_, {});
  const bool waits_for_network = sample.info.tcpi_notsent_bytes > 128 * 1024;
  if (window.is_one_way() && (window.writes_per_ms() >= 1.1 * uncorked_writes_per_ms_ || waits_for_network)) {
    poor_windows_ = 0;
    good_windows_ = static_cast<std::uint8_t>(std::min(good_windows_ + 1, kProven));
    return;
  }
  if (++poor_windows_ < kMostPoorWindows) return;
  decide(sink, Key::coalesce, mode(Coalesce::off), static_cast<int>(window.writes_per_ms()), " writes a millisecond (",
         static_cast<int>(uncorked_writes_per_ms_), " uncorked), and ", window.segments_in, " packets from the peer");
  on_ = false;
  // A stream that gained and has merely ended may be corked again as soon as it resumes.
  if (good_windows_ < kProven) retry_.start(sample.time, 1s);
}

}  // namespace nagle
