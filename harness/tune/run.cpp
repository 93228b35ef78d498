#include "tune/run.hpp"

#include <algorithm>

namespace nagle::tune {

std::string Variant::label() const {
  if (through_nc) return "ProxyCommand nc";
  if (cipher.empty()) return policy();
  return (keys.empty() ? "" : policy() + ' ') + "-c " + cipher;
}

std::vector<double> rates_of(const std::vector<Run>& runs, const Variant& variant, bool confirming_only) {
  std::vector<double> rates;
  for (const Run& run : runs) {
    if (run.variant != variant || !run.failure.empty() || (confirming_only && !run.confirming)) continue;
    rates.push_back(std::max(run.diagnosis.rate, 1.0));  // a stalled run must still have a ratio to the others
  }
  return rates;
}

std::vector<double> counted_rates(const std::vector<Run>& runs, const Variant& variant) {
  const std::vector<double> fresh = rates_of(runs, variant, true);
  return fresh.size() > 1 ? fresh : rates_of(runs, variant);
}

}  // namespace nagle::tune
