// Carries packets between two devices, as the link's model says.
#pragma once

#include <atomic>
#include <thread>

#include "lab/port.hpp"

namespace nagle::lab {

/// How far the emulator fell short of the model.
struct EmulatorErrors {
  explicit EmulatorErrors(std::chrono::microseconds rtt) { set_round_trip(rtt); }

  /// A packet is late by more than 1 ms or 5% of the round trip, whichever is longer.
  void set_round_trip(std::chrono::microseconds rtt);
  void count_delivery(std::chrono::nanoseconds after_due);
  /// No value unless so much was late or lost that measurements would show it.
  [[nodiscard]] std::optional<std::string> warning() const;

  std::chrono::nanoseconds tolerance{};
  std::chrono::nanoseconds worst{};
  std::uint64_t delivered = 0;
  std::uint64_t late = 0;
  std::uint64_t lost = 0;
};

/// Runs in a thread of its own from construction until stop().
class Emulator {
 public:
  Emulator(Schedule schedule, const char* near_device, const char* far_device);
  Emulator(const Emulator&) = delete;
  Emulator& operator=(const Emulator&) = delete;
  ~Emulator() { stop(); }

  /// The times of the schedule's changes count from this call.
  void start_schedule() { started_ = std::chrono::steady_clock::now(); }
  EmulatorErrors stop();

 private:
  /// A device, and the direction of the link that starts at it.
  struct Side {
    Port port;
    Channel outward;
    Time clock{};  ///< the latest time that the channel was given
    std::size_t changes_made = 0;
  };

  void run();
  /// Moves the side's clock on to `time`, and makes the changes that fall due on the way.
  void advance(Side& side, Time time);
  void forward(Side& from, Port& to);
  void sleep(Time last_pass);

  Schedule schedule_;
  std::atomic<Time> started_ = Time::max();
  Time::duration least_delay_;
  Time::duration tick_;
  Side near_;
  Side far_;
  EmulatorErrors errors_;
  std::vector<Packet> batch_;
  std::atomic<bool> stopping_ = false;
  Pipe wake_;  ///< closed to wake the thread
  std::thread thread_;
};

}  // namespace nagle::lab
