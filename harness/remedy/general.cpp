// The remedies that hold for any program.
#include "remedy/remedy.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

using enum Remedy::Means;

constexpr double kMiB = 1024 * 1024;
/// Dropbear takes up to 1 MiB, and from 2022 on up to this.
constexpr double kLargestDropbearWindow = 10 * kMiB;

bool at_far_end(const Case& given) { return given.limit.far_end; }
bool at_this_end(const Case& given) { return !given.limit.far_end; }

/// From 30 ms on, calls and typing on the same line suffer.
bool delays_the_line(const Case& given) {
  const Diagnosis& limit = given.limit;
  return limit.queue() >= 30ms && is_queued(limit.rtt, limit.base_rtt) && !limit.steered;
}

bool has_fixed_buffer(const Case& given) { return at_this_end(given) && given.limit.fixed_buffer; }
bool has_grown_buffer(const Case& given) { return at_this_end(given) && !given.limit.fixed_buffer; }
bool can_unlock(const Case& given) { return has_fixed_buffer(given) && can_unlock_buffers(); }

bool is_dropbear(const Case& given) { return given.run.is_dropbear.value_or(given.limit.window == kDropbearWindow); }
bool window_is_fixed(const Case& given) {
  return given.limit.window == kSshWindow || given.limit.window >= kLargestDropbearWindow;
}

constexpr auto kRemedies = std::to_array<Remedy>({
    {Cause::round_trips, [](const Case& given) { return !does_few_at_once(given); },
     "No socket option shortens a round trip, and it already asks for much at once. Run it nearer to the server."},
    {Cause::round_trips, does_few_at_once,
     "No socket option shortens a round trip. Have the program ask for more at once, or run it nearer to the server."},

    {Cause::link, [](const Case& given) { return given.limit.marked; },
     "Its packets are marked as bulk, which some links hold back. To find out:", attach, "tos=none"},
    {Cause::link, delays_the_line, "To keep that delay off the line, at nearly the same rate:", follow, "background",
     "max_delay="},
    {Cause::link,
     [](const Case& given) { return in_download(given) && given.limit.ssh && given.run.far_end_marks.value_or(true); },
     "If the link should be faster, sshd's bulk mark may hold it back. On the far end, put this in sshd_config:",
     command, "IPQoS none"},
    {Cause::marking, at_this_end, "To remove the mark:", attach, "tos=none"},
    {Cause::marking, at_far_end,
     "Only the sender can remove its mark. On the far end, put this in sshd_config:", command, "IPQoS none"},

    {Cause::loss, in_upload, "bbr keeps its rate under such loss:", attach, "congestion=bbr"},
    {Cause::loss, [](const Case& given) { return in_download(given) && !given.limit.ssh; },
     "Each connection is slowed by itself, so several at once would bring more."},
    {Cause::loss, [](const Case& given) { return in_download(given) && !given.limit.ssh; },
     "If the server is yours, bbr there cures it. On the far end, run:", command, "sudo nagle attach --follow PID"},
    {Cause::loss, [](const Case& given) { return in_download(given) && given.limit.ssh; },
     "Only the sender can cure that, with bbr. On the far end, enable the unit nagle@ssh, or run this for its sshd:",
     command, "sudo nagle attach --follow PID"},
    {Cause::sack, always, "Both ends need net.ipv4.tcp_sack=1, and no firewall between them may strip the option."},

    {Cause::buffer, at_far_end,
     "The far end must let its receive buffer grow: raise its net.ipv4.tcp_rmem, or start the program there as:",
     command, "nagle -p rcvbuf=auto CMD"},
    {Cause::buffer, [](const Case& given) { return has_grown_buffer(given) && in_upload(given); },
     "This end must allow more: raise the last value of net.ipv4.tcp_wmem."},
    {Cause::buffer, [](const Case& given) { return has_grown_buffer(given) && in_download(given); },
     "This end must allow more: raise the last value of net.ipv4.tcp_rmem."},
    {Cause::buffer, [](const Case& given) { return has_fixed_buffer(given) && !can_unlock(given); },
     "Raise the program's own buffer setting: this kernel lacks SO_BUF_LOCK, by which nagle would let it grow."},
    {Cause::buffer, [](const Case& given) { return can_unlock(given) && in_upload(given); },
     "To let this end's buffer grow:", attach, "sndbuf=auto"},
    // The handshake fixes the scale of the receive window.
    {Cause::buffer, [](const Case& given) { return can_unlock(given) && in_download(given); },
     "To let this end's buffer grow:", restart, "rcvbuf=auto"},

    {Cause::ssh_window, window_is_fixed, "No socket option lifts that; several transfers side by side do."},
    {Cause::ssh_window, [](const Case& given) { return !window_is_fixed(given) && at_this_end(given); },
     "Start dbclient or dropbear with a larger one:", command, "dbclient -W 1048576"},
    {Cause::ssh_window,
     [](const Case& given) { return at_far_end(given) && is_dropbear(given) && given.limit.window < kMiB; },
     "On the far end, start it with a larger one:", command, "dropbear -W 1048576"},
    {Cause::ssh_window,
     [](const Case& given) {
       return at_far_end(given) && is_dropbear(given) && given.limit.window >= kMiB && !window_is_fixed(given);
     },
     "On the far end, start it with a larger one:", command, "dropbear -W 10485760"},
    {Cause::ssh_window,
     [](const Case& given) { return at_far_end(given) && !is_dropbear(given) && !window_is_fixed(given); },
     "On the far end, give the ssh server a larger window."},

    {Cause::receiver, always,
     "Nothing in the network helps. If the far end is yours, see there what it waits for:", command, "nagle status"},
    {Cause::sender, always,
     "Nothing in the network helps. If the far end is yours, see there what it waits for:", command, "nagle status"},

    {Cause::stall, at_this_end, "Turning Nagle's algorithm off cures it, as the profile interactive does:", attach,
     "nagle=off"},
    {Cause::stall, at_far_end,
     "The cure is nagle=off at the far end, or quickack=on at this one, which is in the profile interactive:", restart,
     "interactive", "quickack=on"},
    // 1200 is small enough for any tunnel, since IPv6 demands an MTU of 1280.
    {Cause::mtu, always, "Use smaller segments (`nagle tune HOST` finds the largest that work):", restart, "mss=1200"},
    {Cause::unreachable, always,
     "To give up sooner, so that the program can try another address (prefer=ipv4 skips a broken IPv6):", restart,
     "connect_timeout=5s", "connect_timeout="},
    {Cause::dead_peer, always,
     "TCP waits for about 15 minutes. To give up sooner (add keepalive=30s for an idle connection):", attach,
     "user_timeout=30s", "user_timeout="},
});

constexpr std::string_view kBufferCost = "may take up to 8 MiB of memory for each connection, and ends its autotuning.";
constexpr auto kCures = std::to_array<Cure>({
    {kNoMarking, Cause::marking,
     "makes the transfer compete with calls and browsing instead of yielding to them, and takes the priority mark off "
     "interactive sessions."},
    {kBbr, Cause::loss, "can take more than its share from other connections on a full link, and resends more."},
    {kLargeSendBuffer, Cause::buffer, kBufferCost},
    {kLargeReceiveBuffer, Cause::buffer, kBufferCost},
    {kForceNagle, Cause::packets, "can add 40 ms to each request and reply, as through ssh -L, and to typing."},
});

}  // namespace

std::span<const Remedy> general_remedies() { return kRemedies; }

std::span<const Cure> cures() { return kCures; }

}  // namespace nagle
