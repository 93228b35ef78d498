#include "support/json.hpp"

#include "measure/present.hpp"
#include "summary/time_json.hpp"

namespace nagle::measure {
namespace {

Json json_of(const ScanPoint& point) {
  Json object = Json::object();
  for (const auto& [name, value] : point) object[name] = value;
  return object;
}

Json json_of(const Results& results, const Summary& summary, const Usage& usage) {
  Json object;
  for (const auto& [name, member] : kUsageFields) {
    const double value = usage.*member;
    object[std::string(name)] = member == &Usage::cpu_seconds ? Json(value) : Json(std::llround(value));
  }
  if (!results.counts_timeouts) object["timeouts"] = nullptr;
  object["cpu_seconds_per_gb"] = value_or_null(summary.cpu_per_gb(usage));
  return object;
}

Json json_of(const Results& results, const Summary& summary) {
  const Speedup& speedup = summary.comparison.speedup;
  const bool compared = results.compared(summary);
  const bool bounded = compared && speedup.has_interval();
  Json object{{"policy", summary.variant.policy},
              {"scan", json_of(summary.variant.point)},
              {"seconds", {{"median", json_if(!summary.failed(), summary.typical.seconds)}, {"runs", summary.runs}}},
              {"speedup",
               {{"ratio", json_if(compared, speedup.ratio)},
                {"low", json_if(bounded, speedup.low)},
                {"high", json_if(bounded, speedup.high)}}},
              {"verdict", name_of(summary.comparison.verdict)},
              {"bytes_per_second", value_or_null(summary.throughput())},
              {"limit", limit_word(summary.typical.limit)},
              {"receive_limit", limit_word(summary.typical.receive_limit)},
              {"queue_seconds", summary.typical.main_limit().queue().count()},
              {"time", json_if(!summary.failed(), json_of_time(summary.typical.judgement.time))}};
  object.update(json_of(results, summary, summary.typical.command));
  if (!results.plan.serve.empty()) object["server"] = json_of(results, summary, summary.typical.server);
  if (summary.failed()) object["error"] = summary.failure;
  return object;
}

}  // namespace

std::string as_json(const Results& results) {
  Json document{{"format", 1}, {"command", results.plan.command}, {"variants", Json::array()}, {"best", nullptr}};
  for (const Summary& summary : results.variants) document["variants"].push_back(json_of(results, summary));
  if (const std::vector<std::size_t> ranking = results.ranking(); !ranking.empty()) {
    const Variant& best = results.variants[ranking.front()].variant;
    document["best"] = {{"index", ranking.front()}, {"policy", best.policy}, {"scan", json_of(best.point)}};
  }
  document["warnings"] = results.warnings;
  return print_json(document);
}

}  // namespace nagle::measure
