#include "lab/radio.hpp"

#include <cmath>

#include "lab/random.hpp"

namespace nagle::lab {

Radio::Radio(std::uint64_t seed) : fading_(~seed), pausing_(seed ^ 0x5555'5555'5555'5555) {}

double Radio::strength(Time time, double fade) {
  constexpr std::chrono::milliseconds kFadeEvery{500};
  if (fade == 0) return 1;
  if (next_fade_ == Time{}) next_fade_ = time;
  for (; next_fade_ <= time; next_fade_ += kFadeEvery) depth_ = uniform(fading_);
  return 1 - fade * depth_;
}

Time Radio::next_burst(Time time, Time::duration pause) {
  if (pause.count() == 0) return time;
  // The pauses have no memory, so those of a long silence need not be drawn.
  if (time - burst_ > 10'000 * pause || burst_ == Time{}) burst_ = time - Time::duration{1};
  while (burst_ < time) burst_ += std::chrono::ceil<Time::duration>(-std::log(1 - uniform(pausing_)) * pause);
  return burst_;
}

}  // namespace nagle::lab
