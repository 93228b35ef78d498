#include "measure/run.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "monitor/reports.hpp"

namespace nagle::measure {
namespace {

std::string route(const Endpoint& from, const Endpoint& to) {
  return Message::of(from.print(), ' ', to.print()).c_str();
}

Usage usage_of(const Observation& seen) {
  std::set<std::string> senders;
  for (const Report& report : seen.reports) senders.insert(route(report.local, report.peer));

  Usage usage{.cpu_seconds = seen.cpu.count()};
  for (const Report& report : seen.reports) {
    const tcp_info info = report.info();
    const auto sent = static_cast<double>(payload_sent(info));
    const auto received = static_cast<double>(payload_received(info));
    usage.connections += 1;
    usage.unfinished_connections += report.final ? 0 : 1;
    usage.bytes += senders.contains(route(report.peer, report.local)) ? sent : sent + received;
    usage.bytes_sent += sent;
    usage.bytes_received += received;
    usage.segments_sent += info.tcpi_segs_out;
    usage.segments_received += info.tcpi_segs_in;
    usage.acks_sent += info.tcpi_segs_out - info.tcpi_data_segs_out;
    usage.acks_received += info.tcpi_segs_in - info.tcpi_data_segs_in;
    usage.retransmits += info.tcpi_total_retrans;
    usage.timeouts += report.timeouts();
  }
  return usage;
}

Evidence busiest_sender(const Observation& seen, Seconds elapsed) {
  if (seen.reports.empty()) return {};
  const Report& report =
      *std::ranges::max_element(seen.reports, {}, [](const Report& each) { return payload_sent(each.info()); });
  return {sample_of(report), std::nullopt, elapsed, is_ssh(report.program.data()), seen.cpu / elapsed};
}

}  // namespace

Run run_of(Seconds elapsed, const Observation& command, const Observation& server) {
  const Evidence ours = busiest_sender(command, elapsed);
  const Evidence theirs = busiest_sender(server, elapsed);
  // A tunnel sends on a little more than it is given; only in a download is the server the sender that matters.
  const bool download = payload_sent(theirs.sample.info) > 2 * payload_sent(ours.sample.info);
  const Evidence& sender = download ? theirs : ours;
  return {elapsed.count(), usage_of(command), usage_of(server), sender.sample, diagnose(sender)};
}

}  // namespace nagle::measure
