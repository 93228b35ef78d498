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

/// One variant.
struct Row {
  std::string label;
  std::vector<double> values;
  Comparison comparison;  ///< its verdict gives the colour
};
/// A dot for each run, and a bar at the median. The axis starts at 0.
Plot plot_runs(const std::vector<Row>& rows, const Format& format);
/// Each speed-up with its interval, on a logarithmic axis. Every row must have been compared with a baseline.
Plot plot_speedups(const std::vector<Row>& rows);
/// A bar for each row, made of its values, with a legend. There is one of `names` for each value.
Plot plot_parts(const std::vector<Row>& rows, const std::vector<std::string_view>& names, const Format& format);

struct Series {
  std::string label;
  std::vector<std::optional<double>> values;  ///< one for each step; nothing leaves a gap
  std::size_t colour = 0;                     ///< 0 is grey, for the baseline
  std::size_t pattern = 0;                    ///< 0 is a solid line
};
/// A line for each series across the steps of a scan.
Plot plot_scan(const std::vector<std::string>& steps, const std::vector<Series>& series, const Format& format);

}  // namespace nagle::html
