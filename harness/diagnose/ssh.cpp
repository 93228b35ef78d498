// The rule for ssh's own flow control, which to TCP looks like a program that has nothing to send.
#include "diagnose/rules.hpp"

namespace nagle {

std::optional<Diagnosis> rules::full_ssh_window(const Evidence& evidence, const Diagnosis& figures, double replies) {
  if (!evidence.ssh) return std::nullopt;
  Diagnosis full = concluded(figures, Cause::ssh_window);
  if (fills_window(figures.in_flight(), kSshWindow)) return full;

  // Dropbear renews its window after each third of it, where OpenSSH waits for 96 KiB, and sftp replies to 32 KiB.
  const double between_replies = figures.rate * evidence.period.count() / std::max(replies, 1.0);
  const bool is_dropbear =
      replies >= 3 && between_replies > kDropbearWindow / 4 && between_replies < 1.1 * kDropbearWindow;
  const double share = figures.rate * figures.rtt.count() / kDropbearWindow;
  if (!is_dropbear || share < 0.55 || figures.in_flight() > 1.1 * kDropbearWindow || figures.base_rtt < 1ms ||
      is_queued(figures.rtt, figures.base_rtt)) {
    return std::nullopt;
  }
  full.window = kDropbearWindow;
  full.far_end = !figures.receiving;
  return full;
}

bool is_ssh(std::string_view program) {
  return program == "ssh" || program == "sshd" || program == "sshd-session" || program == "dropbear" ||
         program == "dbclient";
}

}  // namespace nagle
