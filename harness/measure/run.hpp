// One run of one variant: prepare, start the server, time the command, and add up what their connections did.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "diagnose/run_judge.hpp"
#include "measure/plan.hpp"
#include "remedy/invocation.hpp"
#include "support/descriptor.hpp"
#include "tcp/report.hpp"

namespace nagle::measure {

/// What one process tree, the command's or the server's, used. The counts are doubles so that they can be medians.
struct Usage {
  double cpu_seconds = 0;
  double connections = 0;
  double unfinished_connections = 0;  ///< their last report is missing, so the other counts are too low
  double bytes = 0;                   ///< both ways, but counted once where the tree has both ends
  double bytes_sent = 0;
  double bytes_received = 0;
  double segments_sent = 0;
  double segments_received = 0;
  double acks_sent = 0;  ///< segments without data
  double acks_received = 0;
  double retransmits = 0;
  double timeouts = 0;
};

struct UsageField {
  std::string_view name;
  double Usage::*member;
};

inline constexpr auto kUsageFields = std::to_array<UsageField>({
    {"cpu_seconds", &Usage::cpu_seconds},
    {"connections", &Usage::connections},
    {"unfinished_connections", &Usage::unfinished_connections},
    {"bytes", &Usage::bytes},
    {"bytes_sent", &Usage::bytes_sent},
    {"bytes_received", &Usage::bytes_received},
    {"segments_sent", &Usage::segments_sent},
    {"segments_received", &Usage::segments_received},
    {"acks_sent", &Usage::acks_sent},
    {"acks_received", &Usage::acks_received},
    {"retransmits", &Usage::retransmits},
    {"timeouts", &Usage::timeouts},
});

/// What is seen of one process tree during a run.
struct Observation {
  Seconds cpu{};
  std::vector<Report> reports{};
  Judgement judgement{};
  Lineage programs{};
};

struct Run {
  double seconds = 0;
  Usage command{};
  Usage server{};
  Sample sender{};                             ///< the connection that sent most
  Diagnosis limit{};                           ///< what limited it, or made the command wait
  Diagnosis receive_limit{.receiving = true};  ///< of the command
  Judgement judgement{};                       ///< of the command alone
  Lineage programs{};

  /// The one that says more.
  [[nodiscard]] Diagnosis main_limit() const { return Limits{limit, receive_limit}.main(); }
};

Run run_of(Seconds elapsed, const Observation& command, const Observation& server);

/// /dev/null for an empty path. Throws Failure unless every run can read the file from its start.
Descriptor open_input(const std::string& path);

/// Throws Failure, with what the failing program printed, or Interrupted.
Run run_once(const Plan& plan, const Variant& variant);

}  // namespace nagle::measure
