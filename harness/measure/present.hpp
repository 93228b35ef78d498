// The three forms of a measurement's results.
#pragma once

#include <string>
#include <vector>

#include "measure/results.hpp"
#include "support/format.hpp"

namespace nagle::measure {

/// As format_table and html::Page::table take it.
struct Table {
  Rows rows;
  std::string alignment;
};
Table table_of(const Results& results);

/// Sentences for below the table: the best variant of a scan, what limited the baseline, and what `unclear` asks for.
std::vector<std::string> conclusions_of(const Results& results);

std::string as_text(const Results& results);
std::string as_json(const Results& results);
std::string as_html(const Results& results);

}  // namespace nagle::measure
