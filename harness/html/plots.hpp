// Inline SVG plots for a Page. Labels are plain text.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "html/page.hpp"
#include "stats/statistics.hpp"

namespace nagle::html {

/// Prints a value with its unit.
using Format = std::function<std::string(double)>;

struct RunsRow {
  std::string label;
  std::vector<double> values;
  Verdict verdict = Verdict::baseline;  ///< gives the colour
};
/// A row of dots for each variant, a dot for each run, and a bar at the median. The axis starts at 0.
Plot plot_runs(const std::vector<RunsRow>& rows, const Format& format);

struct SpeedupRow {
  std::string label;
  Comparison comparison;
};
/// Each speed-up with its interval, on a logarithmic axis.
Plot plot_speedups(const std::vector<SpeedupRow>& rows);

struct Series {
  std::string label;
  std::vector<std::optional<double>> values;  ///< one for each step; nothing leaves a gap
  std::size_t colour = 0;                     ///< 0 is grey, for the baseline
  std::size_t pattern = 0;                    ///< 0 is a solid line
};
/// A line for each series across the steps of a scan.
Plot plot_scan(const std::vector<std::string>& steps, const std::vector<Series>& series, const Format& format);

}  // namespace nagle::html
