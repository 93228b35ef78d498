// The words and sentences for a diagnosis.
#include "diagnose/diagnose.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

std::string explain_link(const Diagnosis& diagnosis) {
  const std::string rate = diagnosis.sharers > 1 ? fmt::format("{}, the total of {} connections",
                                                               format_rate(diagnosis.shared_rate), diagnosis.sharers)
                                                 : format_rate(diagnosis.rate);
  if (!is_queued(diagnosis.rtt, diagnosis.base_rtt)) return fmt::format("The link is full at {}.", rate);
  return fmt::format("The link is full at {}: a queue adds {} of delay, and the round trip grows from {} to {}.", rate,
                     format_time(diagnosis.queue()), format_time(diagnosis.base_rtt), format_time(diagnosis.rtt));
}

std::string explain_ssh_window(const Diagnosis& diagnosis) {
  return fmt::format("{} in flight, which over a round trip of {} allows {} at best.",
                     diagnosis.window == kSshWindow ? "ssh keeps at most 2 MiB"
                     : diagnosis.window != kDropbearWindow
                         ? "The far end's ssh window allows only " + format_bytes(diagnosis.window)
                         : fmt::format("{} acts like Dropbear, whose ssh window allows only 24 KiB",
                                       diagnosis.far_end ? "The far end" : "This end"),
                     format_time(diagnosis.base_rtt), format_rate(diagnosis.window / diagnosis.base_rtt.count()));
}

std::string explain_ceiling(const Diagnosis& diagnosis) {
  const std::int64_t limit = diagnosis.receiving ? diagnosis.keys.download : diagnosis.keys.upload;
  const bool follows_delay = diagnosis.keys.max_delay != kUnlimited;
  if (limit != kUnlimited && (!follows_delay || diagnosis.rate >= 0.85 * static_cast<double>(limit))) {
    return fmt::format("The limit that you set with {} holds it to {}.", diagnosis.receiving ? "download" : "upload",
                       format_rate(static_cast<double>(limit)));
  }
  if (follows_delay) return "It takes only what the line has to spare, as background and max_delay ask.";
  if (diagnosis.receiving)
    return fmt::format("This end clamps its window, as download and max_delay do, to get {}.",
                       format_rate(diagnosis.rate));
  return fmt::format("The socket's own ceiling (max_rate, upload, max_delay or auto) is {}.",
                     format_rate(diagnosis.ceiling));
}

std::string explain_cause(const Diagnosis& diagnosis) {
  const bool receiving = diagnosis.receiving;
  const std::string rate = format_rate(diagnosis.rate);
  const std::string loss = format_share(diagnosis.loss);
  switch (diagnosis.cause) {
    case Cause::idle: return fmt::format("Too little was {} to tell what limits it.", receiving ? "received" : "sent");
    case Cause::program:
      if (receiving) return fmt::format("The program takes its data slowly, so only {} arrives.", rate);
      return fmt::format("The network would take more than the {} that the program hands it.", rate);
    case Cause::cpu: return fmt::format("The CPU is the limit, at {}: the network would take more.", rate);
    case Cause::ssh_window: return explain_ssh_window(diagnosis);
    case Cause::buffer:
      return fmt::format("{} buffer lets only about {} be in flight, which over a round trip of {} gives {}.",
                         diagnosis.far_end ? "The far end's socket"
                         : receiving       ? "This end's receive"
                                           : "The socket's",
                         format_bytes(diagnosis.in_flight()), format_time(diagnosis.base_rtt), rate);
    case Cause::receiver: return fmt::format("The far end reads only {}, and this end waits for it.", rate);
    case Cause::sender:
      // ssh empties its socket even if its output is stuck, and tells the far end to wait.
      return fmt::format("The network would carry more than the {} that the far end sends{}.", rate,
                         diagnosis.ssh ? ", unless it is ssh's output at this end that is slow" : "");
    case Cause::max_rate: return explain_ceiling(diagnosis);
    case Cause::loss:
      if (receiving) return "Packets are lost on their way here, and the far end takes that for congestion.";
      return fmt::format("The path loses {} of its packets, and the sender takes that for congestion.", loss);
    case Cause::sack:
      return fmt::format("Selective acknowledgements (SACK) are off, so the {} of packets lost are slow to repair.",
                         loss);
    case Cause::marking:
      return fmt::format("The packets are marked as bulk, and something on the path holds such packets to {}.", rate);
    case Cause::packets: return fmt::format("The path is slow for small packets, which hold it to {}.", rate);
    case Cause::round_trips:
      return fmt::format("It waits for one answer after another, and each takes a round trip of {}.",
                         format_time(diagnosis.base_rtt));
    case Cause::stall:
      return fmt::format(
          "Each exchange stalls for 40 ms or more: Nagle's algorithm at {} holds a small write until {} "
          "sends a delayed ACK.",
          diagnosis.far_end ? "the far end" : "this end", diagnosis.far_end ? "this end" : "the peer");
    case Cause::mtu:
      return fmt::format(
          "Small packets get through, but full-size ones vanish on their way {}: the path's MTU is "
          "smaller than the ends know, as is common with a VPN.",
          receiving ? "here" : "out");
    case Cause::unreachable: return "The handshake gets no answer: the host is down, or something on the way drops it.";
    case Cause::dead_peer:
      return fmt::format("The peer has acknowledged nothing for {}: it, or the path to it, has gone.",
                         format_time(diagnosis.silence));
    case Cause::link: return explain_link(diagnosis);
  }
  return "";
}

std::string explain_doubt(const Diagnosis& diagnosis) {
  const auto suspicion = [&diagnosis]() -> std::string_view {
    switch (diagnosis.cause) {
      case Cause::link: return "The link may be full, or TCP may not have found its rate yet";
      case Cause::loss: return "Loss may hold it back";
      case Cause::buffer: return "A socket buffer may be too small";
      case Cause::program: return "It waits for the program at times, and for the network at others";
      case Cause::sender: return "The far end may have no more to send, or may pace itself to the link";
      case Cause::stall: return "Exchanges may be waiting for delayed ACKs";
      case Cause::mtu: return "Full-size packets may be vanishing";
      case Cause::unreachable: return "The handshake has had no answer yet";
      case Cause::dead_peer: return "Nothing is acknowledged at present, as with a dead peer, an outage or a small MTU";
      default: return "It changes too much";
    }
  };
  return fmt::format("The evidence is too thin to name the limit. {}.", suspicion());
}

}  // namespace

std::string_view cause_word(Cause cause) {
  constexpr std::array kWords{"idle",        "program",  "cpu",  "ssh-window",  "buffer",    "receiver",
                              "sender",      "max-rate", "loss", "sack",        "marking",   "packets",
                              "round-trips", "stall",    "mtu",  "unreachable", "dead-peer", "link"};
  static_assert(kWords.size() == static_cast<std::size_t>(Cause::link) + 1);
  return kWords.at(static_cast<std::size_t>(cause));
}

std::string_view likeliest_word(const Diagnosis& diagnosis) {
  return cause_word(diagnosis.receiving && diagnosis.cause == Cause::cpu ? Cause::program : diagnosis.cause);
}

std::string_view limit_word(const Diagnosis& diagnosis) {
  return diagnosis.sure ? likeliest_word(diagnosis) : cause_word(Cause::idle);
}

std::string limit_label(const Diagnosis& diagnosis) {
  return fmt::format("{}{}", likeliest_word(diagnosis), diagnosis.sure ? "" : "?");
}

std::string explain(const Diagnosis& diagnosis) {
  return diagnosis.sure ? explain_cause(diagnosis) : explain_doubt(diagnosis);
}

std::string explain_silence(const tcp_info& info) {
  const Seconds silence = std::chrono::milliseconds{std::min(info.tcpi_last_data_recv, info.tcpi_last_data_sent)};
  if (silence < 2s || info.tcpi_data_segs_out + info.tcpi_data_segs_in == 0) return "";
  return fmt::format(
      "Nothing has moved for {}. If the program waits for data, this end cannot tell a slow peer from one that has "
      "gone (keepalive=10s would){}.",
      format_time(silence),
      has_received_full_segments(info) ? "" : ", or from an MTU that drops every full-size packet (try mss=1200)");
}

std::string explain_without_rate(const Diagnosis& diagnosis) {
  if (!diagnosis.sure) return explain_doubt(diagnosis);
  switch (diagnosis.cause) {
    case Cause::cpu: return "The CPU is the limit: the network would take more.";
    case Cause::buffer: return "A socket buffer is too small for the round trip.";
    case Cause::receiver: return "The far end reads slowly, and this end waits for it.";
    case Cause::sender: return "The network would carry more than the far end sends.";
    case Cause::marking: return "The packets are marked as bulk, and something on the path holds such packets back.";
    case Cause::packets: return "The path is slow for small packets.";
    case Cause::max_rate:
      if (diagnosis.keys.sending() || diagnosis.keys.receiving()) return explain_ceiling(diagnosis);
      return "A ceiling at this end, from max_rate or from the program, sets the rate.";
    case Cause::link:
      return fmt::format("The link is full while the {} sends.", diagnosis.receiving ? "far end" : "command");
    case Cause::program:
      return diagnosis.receiving ? "The program takes its data slowly."
                                 : "The network would take more than the program hands it.";
    default: return explain_cause(diagnosis);
  }
}

}  // namespace nagle
