// The result of `nagle tune` as text, JSON and a page.
#pragma once

#include <string>

#include "tune/advice.hpp"

namespace nagle::tune {

struct Result {
  Target target;
  Findings findings;
  Advice advice;
  Seconds elapsed{};
  std::string saved_to;  ///< empty if nothing was saved
};

std::string as_text(const Result& result);
std::string as_json(const Result& result);
std::string as_html(const Result& result);

}  // namespace nagle::tune
