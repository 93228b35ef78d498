// One login and one transfer, watched from outside through sock_diag.
#pragma once

#include "tune/run.hpp"
#include "tune/ssh.hpp"

namespace nagle::tune {

/// Goes on until the rate is steady, and never past `deadline`. Nothing if that left too little to measure.
std::optional<Run> transfer(const Target& target, const Variant& variant, Seconds run_time, Clock::time_point deadline);

}  // namespace nagle::tune
