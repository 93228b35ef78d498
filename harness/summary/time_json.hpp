#pragma once

#include "diagnose/timeline.hpp"
#include "support/json.hpp"

namespace nagle {

inline Json json_of_time(const TimeSpent& time) {
  Json object;
  for (const TimePart& part : kTimeParts) object[std::string(part.name)] = (time.*part.member).count();
  return object;
}

}  // namespace nagle
