#include "control/stall_guard.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

/// Whether something that happened `ago_ms` before the end of a pause came a delayed ACK after its start.
bool came_late(std::uint32_t ago_ms, std::chrono::milliseconds pause) {
  return may_be_delayed_ack(pause) && std::chrono::milliseconds{ago_ms} + 25ms <= pause;
}

}  // namespace

void StallGuard::advance(const Sample& sample, const ProgramCalls& calls, DecisionSink sink) {
  if (opened_ == Time{}) opened_ = sample.time;
  judge_quickack(sample, calls, sink);
  judge_push(sample, calls, sink);
}

void StallGuard::judge_quickack(const Sample& sample, const ProgramCalls& calls, DecisionSink sink) {
  // While this end is still sending, the peer's pauses have another cause.
  const bool stalled =
      came_late(sample.info.tcpi_last_data_recv, calls.read_pause) && sample.info.tcpi_notsent_bytes == 0;
  if (stalled && quickack_ != Quickack::needed) {
    decide(sink, Key::quickack, Value::of(1), "a message from the peer stalled for ", calls.read_pause.count(), " ms");
    quickack_ = Quickack::needed;
    quickack_term_.start(sample.time, 2s);
  }
  quickacks_ += calls.quickacks;
  answers_ += calls.answers;
  if (quickacks_ < kQuickacksPerLook) return;
  quickacks_ = 0;
  const std::uint32_t answers = std::exchange(answers_, 0);
  const std::uint32_t segments =
      sample.info.tcpi_data_segs_in - std::exchange(segments_in_, sample.info.tcpi_data_segs_in);
  // The last answer may be in the kernel and not yet counted.
  if (quickack_ == Quickack::opening && segments <= answers + 1) {
    decide(sink, Key::quickack, {}, "each answer comes in one packet");
    quickack_ = Quickack::off;
  } else if (quickack_ == Quickack::opening ? sample.time - opened_ >= 250ms
                                            : quickack_ == Quickack::needed && quickack_term_.is_over(sample.time)) {
    decide(sink, Key::quickack, {}, "to see whether the peer needs it");
    quickack_ = Quickack::off;
  }
}

void StallGuard::judge_push(const Sample& sample, const ProgramCalls& calls, DecisionSink sink) {
  const tcp_info& info = sample.info;
  if (push_) {
    if (!push_term_.is_over(sample.time)) return;
    decide(sink, Key::nagle, {}, "to see whether requests still stall");
    push_ = false;
  } else if (came_late(info.tcpi_last_data_sent, calls.write_pause) && info.tcpi_notsent_bytes == 0 &&
             info.tcpi_last_data_recv <= info.tcpi_last_data_sent) {
    decide(sink, Key::nagle, Value::of(0), "the end of a request left ",
           calls.write_pause.count() - info.tcpi_last_data_sent, " ms late");
    push_ = true;
    push_term_.start(sample.time, 2s);
  }
}

}  // namespace nagle
