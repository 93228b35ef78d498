// Gives each listener and UDP socket of a supervised tree the keys that its rules have for it.
#pragma once

#include "monitor/borrow.hpp"
#include "supervise/bound_driver.hpp"
#include "supervise/hosts.hpp"
#include "supervise/program.hpp"

namespace nagle {

class BoundKeys {
 public:
  struct Context {
    Programs& programs;
    HostNames& names;
    std::function<Settings(const Subject&)> settings_for;
    BoundDriver::Warn warn;
    std::function<void(const Process&, const Unreachable&)> refuse;
  };

  explicit BoundKeys(Context context) : context_(std::move(context)) {}

  void note_keys_of(const Policy& policy);
  /// Whether any policy that was noted has such a key.
  [[nodiscard]] bool are_given() const { return are_given_; }

  /// Acts on the last readings. Unless it `stands_in`, it leaves the library's sockets to the library.
  void enforce(const Registry& registry, bool stands_in);

  /// What the kernel last had for each key that a rule gave, under either owner.
  [[nodiscard]] const std::map<Key, Value>& in_force() const { return in_force_; }

 private:
  Settings settings_of(const BoundSocket& socket, const Program& program);

  Context context_;
  bool are_given_ = false;
  std::map<std::uint64_t, BoundDriver> drivers_;  ///< by inode
  std::map<Key, Value> in_force_;
};

}  // namespace nagle
