#include "launch/machine.hpp"

#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "tcp/option.hpp"
#include "tcp/report.hpp"

namespace nagle {
namespace {

Descriptor trial_socket() {
  return Descriptor(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a TCP socket"));
}

}  // namespace

std::map<Key, std::string> shortfalls_here(const Settings& settings) {
  const Descriptor trial = trial_socket();
  std::map<Key, std::string> shortfalls;
  for (const Option& option : kOptions) {
    const Value& wanted = settings[option.key];
    if (!wanted.is_set() || option.timing == Timing::library) continue;
    if (const auto shortfall = explain_shortfall(option, wanted, apply_option(trial.get(), option, wanted))) {
      shortfalls.emplace(option.key, shortfall->view());
    }
  }
  return shortfalls;
}

bool kernel_counts_timeouts() {
  constexpr socklen_t kLengthWithTimeouts = 248;  // of tcp_info, from Linux 6.7
  Report report;
  auto length = static_cast<socklen_t>(report.raw_info.size());
  return getsockopt(trial_socket().get(), IPPROTO_TCP, TCP_INFO, report.raw_info.data(), &length) == 0 &&
         length >= kLengthWithTimeouts;
}

}  // namespace nagle
