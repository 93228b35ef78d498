#include "control/auto.hpp"

#include "control/predicates.hpp"

namespace nagle {

void AutoController::advance(const Sample& sample, const ProgramCalls* calls, DecisionSink sink) {
  const bool marked = marks_as_bulk(sample.tos);
  if (!std::exchange(was_marked_, marked) && marked) decide(sink, Key::tos, Value::of(0), kBulkMarkEvidence);
  congestion_.advance(sample, sink);
  send_buffer_.advance(sample, sink);
  receive_buffer_.advance(sample, sink);
  if (calls == nullptr) return;
  cork_.advance(sample, *calls, sink);
  stalls_.advance(sample, *calls, sink);
  unsent_queue_.advance(sample, *calls, sink);
}

}  // namespace nagle
