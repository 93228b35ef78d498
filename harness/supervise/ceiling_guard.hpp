// A ceiling of `auto` is safe only while somebody is there to raise it. This is a child process that waits for its
// parent to be killed, and then takes the parent's ceilings back, with the bbr that they held.
#pragma once

#include <array>
#include <unordered_map>

#include "monitor/connection.hpp"
#include "support/descriptor.hpp"

namespace nagle {

class CeilingGuard {
 public:
  CeilingGuard() = default;
  CeilingGuard(const CeilingGuard&) = delete;
  CeilingGuard& operator=(const CeilingGuard&) = delete;
  ~CeilingGuard() { end(); }

  /// Call it before the ceiling is set. It starts the child if none runs. Returns whether there is one, with room.
  /// `former` is the program's congestion control.
  bool cover(const Connection& connection, const Value& ceiling, const Value& former);
  void forget(const Connection& connection);
  /// Takes back whatever is still covered, and ends the child.
  void end();

 private:
  struct Record {
    pid_t pid = 0;  ///< 0 if the record is free
    OpenSocket socket{};
    std::array<Value, 2> ceilings{};  ///< the kernel has the last but one until the last is set
    Value former{};
  };
  using Records = std::array<Record, 16384>;

  [[nodiscard]] bool is_running() const;
  bool start();
  [[noreturn]] void run() const;
  void take_all_back() const;
  static void take_back(const Record& record);

  Records* records_ = nullptr;  ///< shared with the child, which reads them only after the line has closed
  std::unordered_map<std::uint64_t, Record*> by_cookie_;
  Descriptor line_;
  pid_t child_ = -1;
};

}  // namespace nagle
