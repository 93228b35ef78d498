// Names for `host=` conditions. From outside, only a peer's address is seen, so the policy's own names are resolved.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "policy/policy.hpp"
#include "support/descriptor.hpp"
#include "support/time.hpp"

namespace nagle {

/// A child process does the resolving, which can take seconds.
class HostNames {
 public:
  explicit HostNames(const Policy& policy);
  ~HostNames() { end_lookup(); }

  /// The name that has this address, or else the address as text. An unknown one starts a look-up, at most each minute.
  [[nodiscard]] std::string name_of(const Address& address);
  /// Takes in the look-up's answers. Returns whether there was a new one.
  bool update();

  /// A pattern or name of the policy that cannot be resolved; empty if there is none.
  [[nodiscard]] const std::string& left_out() const { return left_out_; }

 private:
  void end_lookup();

  std::vector<std::string> names_;
  std::string left_out_;
  std::map<std::string, std::size_t> name_at_;  ///< by address
  Descriptor answers_;
  pid_t child_ = 0;
  Clock::time_point next_lookup_{};
};

}  // namespace nagle
