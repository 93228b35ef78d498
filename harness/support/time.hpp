#pragma once

#include <chrono>

namespace nagle {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using namespace std::chrono_literals;

}  // namespace nagle
