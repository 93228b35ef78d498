// Which variants a measurement has, and the order in which they run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/process.hpp"

namespace nagle::measure {

struct Scan {
  std::string name;
  std::vector<std::string> values;
};

/// From "NAME=a,b,c" each; `\,` is a comma inside a value. Throws WrongCall.
std::vector<Scan> parse_scans(const std::vector<std::string>& flags);

/// What parse_scans takes.
std::string print_scan(const Scan& scan);

/// A value for each scan, by name, in the order of the scans.
using ScanPoint = std::vector<std::pair<std::string, std::string>>;
/// "size=4K streams=2"
std::string describe(const ScanPoint& point);

/// Puts each value in place of its {NAME}. A {NAME} inside a value stays as it is.
std::string fill(std::string_view text, const ScanPoint& point);
std::vector<std::string> fill(std::vector<std::string> words, const ScanPoint& point);
/// The same for a shell script, in which a value is text: the shell neither splits nor runs it.
Command fill_script(std::string_view script, const ScanPoint& point);

/// What to measure. Every text may contain {NAME}.
struct Plan {
  std::vector<std::string> policies{};  ///< the baseline, `off`, comes first
  std::vector<Scan> scans{};
  std::vector<std::string> command{};
  std::string prepare{};
  std::string serve{};
  std::string input{};
  int runs = 1;
  int warmup = 0;
};

struct Variant {
  std::string policy;
  ScanPoint point;
  std::size_t baseline = 0;  ///< the index of `off` at the same point

  /// "bulk size=4K"
  [[nodiscard]] std::string label() const;
};

/// Every policy at every point; the policy changes fastest, then the last scan. Throws WrongCall.
std::vector<Variant> variants_of(const Plan& plan);

/// Indices of variants: each once per round, shuffled anew, so that a drift in the machine falls on all alike.
std::vector<std::size_t> interleave(std::size_t variants, int rounds, std::uint32_t seed);

}  // namespace nagle::measure
