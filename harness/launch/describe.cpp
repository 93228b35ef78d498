#include "launch/describe.hpp"

#include <fmt/format.h>

#include "monitor/reports.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

std::string counted(double count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string heading_of(const Report& report) {
  const std::string_view host = report.host.data();
  const bool named = !host.empty() && host != report.peer.address.print().view();
  return printable(fmt::format("{}[{}] {} {} {}{}", report.program.data(), report.pid, report.local.print().view(),
                               report.direction == Direction::out ? "->" : "<-", report.peer.print().view(),
                               named ? fmt::format(" ({})", host) : ""));
}

std::string counters_of(const Report& report) {
  if (!report.final) return "no counts: the process was killed, or still holds the connection";
  const tcp_info info = report.info();
  if (info.tcpi_segs_in == 0 || info.tcpi_rtt == 0) return "it never connected";
  return fmt::format("sent {} in {}, received {} in {}\n  {}, round trip {} (least {})",
                     format_bytes(static_cast<double>(payload_sent(info))), counted(info.tcpi_segs_out, "segment"),
                     format_bytes(static_cast<double>(payload_received(info))), counted(info.tcpi_segs_in, "segment"),
                     counted(info.tcpi_total_retrans, "retransmit"),
                     format_time(std::chrono::microseconds(info.tcpi_rtt)),
                     format_time(std::chrono::microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt))));
}

std::string options_of(const Report& report) {
  Rows rows{{"", "option", "program asked", "policy", "granted"}};
  for (const Option& option : kOptions) {
    const auto& [asked, policy, granted] = report.options.at(index_of(option.key));
    if (!asked.is_set() && !policy.is_set()) continue;
    const auto cell = [&option](const Value& value) -> std::string {
      return value.is_set() ? print_value(option, value).c_str() : "-";
    };
    rows.push_back({"", std::string(option.name), cell(asked), cell(policy), cell(granted)});
  }
  return rows.size() > 1 ? format_table(rows, "lllll") : "  neither the program nor the policy set an option\n";
}

}  // namespace

std::string describe_connections(const std::vector<Report>& reports) {
  std::string text = fmt::format("nagle: {}\n", counted(static_cast<double>(reports.size()), "TCP connection"));
  for (const Report& report : reports) {
    text += fmt::format("\n{}\n  {}\n{}", heading_of(report), counters_of(report), options_of(report));
  }
  return text;
}

}  // namespace nagle
