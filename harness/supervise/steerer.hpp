// Runs `upload`, `download` and `max_delay` from outside, with all of a command's connections in view.
#pragma once

#include <map>
#include <tuple>

#include "monitor/monitor.hpp"
#include "policy/policy.hpp"
#include "steer/throttle.hpp"

namespace nagle {

class TreeSteerer {
 public:
  struct Listener {
    std::function<void(Key, const std::string&)> falls_short;
    std::function<void(const Process&, const Unreachable&)> refused;
  };

  TreeSteerer(Monitor& monitor, Listener listener) : monitor_(monitor), listener_(std::move(listener)) {}

  /// Steers the connection as the policy says from now on, or lets go of it if the policy says nothing. The library
  /// steers its own connections, except under a limit, whose total it cannot know.
  void assign(Connection& connection, const Resolution& resolution, bool has_library);
  /// Takes in the connection's last reading.
  void observe(const Connection& connection);
  /// Shares out the limits, and acts on the connections that have been read since the last time.
  void steer();
  /// The kernel lifts a window whenever a burst makes it grow the buffer, so between slow steps one burst feeds the
  /// next.
  [[nodiscard]] bool is_in_a_hurry() const;
  /// Takes the connection's ceilings off, if it is still open, and forgets it.
  void release(Connection& connection);

 private:
  struct Member {
    Connection* connection = nullptr;
    Settings settings;
    RateLimits limits;
    bool claims = false;  ///< the library must be told to stand aside
    Steering steering;
    Throttle throttle;
    Signature signature = Signature::none;  ///< as last set
    bool is_fresh = false;
  };

  RateLimit* limit_of(const Resolution& resolution, Key key);
  void advance_limits();
  void act(Member& member);

  Monitor& monitor_;
  Listener listener_;
  std::unordered_map<std::uint64_t, Member> members_;  ///< by cookie
  /// By the key and the place where it was written: each rule has a total of its own.
  std::map<std::tuple<Key, const char*, std::uint32_t, std::int64_t>, RateLimit> limits_;
};

}  // namespace nagle
