// The rule for ssh's own flow control, which to TCP looks like a program that has nothing to send.
#include "diagnose/rules.hpp"

namespace nagle {

std::optional<Diagnosis> rules::full_ssh_window(const Evidence& evidence, const Diagnosis& figures, double replies) {
  if (!evidence.ssh) return std::nullopt;
  Diagnosis full = concluded(figures, Cause::ssh_window);
  const double known = figures.receiving ? evidence.own_window : evidence.peer_window;
  const bool may_be_small = figures.base_rtt >= 1ms && !is_queued(figures.rtt, figures.base_rtt);
  if (known != 0 && known != kSshWindow) {
    if (!may_be_small || !fills_window(figures.rate * figures.rtt.count(), known)) return std::nullopt;
    full.window = known;
    full.far_end = !figures.receiving;
    return full;
  }
  if (fills_window(figures.in_flight(), kSshWindow)) return full;
  if (known != 0 || !may_be_small || evidence.trace.beyond_dropbear > 0) return std::nullopt;

  // Dropbear renews its window after each third of it, where OpenSSH waits for 96 KiB, and sftp replies to 32 KiB.
  const double between_replies = figures.rate * evidence.period.count() / std::max(replies, 1.0);
  const bool is_dropbear =
      replies >= 3 && between_replies > kDropbearWindow / 4 && between_replies < 1.1 * kDropbearWindow;
  const double share = figures.rate * figures.rtt.count() / kDropbearWindow;
  if (!is_dropbear || share < 0.55 || figures.in_flight() > 1.1 * kDropbearWindow) return std::nullopt;
  full.window = kDropbearWindow;
  full.far_end = !figures.receiving;
  return full;
}

bool is_ssh(std::string_view program) {
  return program == "ssh" || program == "sshd" || program == "sshd-session" || program == "dropbear" ||
         program == "dbclient";
}

double ssh_window_of(std::string_view program) {
  return is_ssh(program) && program.starts_with("ssh") ? kSshWindow : 0;
}

}  // namespace nagle
