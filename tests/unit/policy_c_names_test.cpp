// Socket options by their C names, and the sysctls that people paste.
#include <gmock/gmock.h>

#include <set>
#include <string>

#include "policy/c_names.hpp"
#include "policy/policy.hpp"
#include "tcp/option.hpp"
#include "tcp/report.hpp"

namespace nagle {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

/// The settings, or the error.
std::string meaning_of(const std::string& text, bool as_file = false) {
  Policy policy;
  const auto error = as_file ? policy.add_config(text, "f") : policy.add_string(text, "-p");
  return error ? error->c_str() : print_settings(policy.resolve({}).settings).c_str();
}

TEST(CNames, TakeANumberOrASwitch) {
  EXPECT_EQ(
      meaning_of("IP_TTL=9,tcp_thin_linear_timeouts=on,SO_REUSEADDR=no,TCP_LINGER2=-1,IP_LOCAL_PORT_RANGE=0xf000e000"),
      "SO_REUSEADDR=0,TCP_LINGER2=-1,TCP_THIN_LINEAR_TIMEOUTS=1,IP_TTL=9,IP_LOCAL_PORT_RANGE=4026589184");
  EXPECT_EQ(meaning_of("IP_TTL=256"), "-p: IP_TTL: '256' is out of range; use 1 to 255");
  EXPECT_EQ(meaning_of("IP_TTL=on"), "-p: IP_TTL: 'on' is not a whole number");
  EXPECT_EQ(meaning_of("SO_REUSEADDR=maybe"), "-p: SO_REUSEADDR: 'maybe' is neither on nor off");
  EXPECT_THAT(meaning_of("SO_REUSEADR=1"), HasSubstr("did you mean 'SO_REUSEADDR'?"));
  EXPECT_THAT(meaning_of("TCP_NODELAI=1"), HasSubstr("did you mean 'TCP_NODELAY'?"));
}

TEST(CNames, OneThatHasAKeyMeansThatKeyInTheKernelsUnits) {
  for (const auto& [text, meaning] :
       {std::pair{"TCP_NODELAY=1", "nagle=off"},
        {"TCP_NODELAY=off", "nagle=on"},
        {"TCP_NODELAY=keep", "nagle=keep"},
        {"nagle=on,TCP_NODELAY=1", "nagle=off"},
        {"IP_TOS=0x20", "tos=cs1"},
        {"SO_RCVBUF=65536", "rcvbuf=64K"},
        {"TCP_CONGESTION=bbr", "congestion=bbr"},
        {"SO_MAX_PACING_RATE=125000", "max_rate=1Mbit"},
        {"SO_MAX_PACING_RATE=0xffffffff", "max_rate=none"},
        {"TCP_USER_TIMEOUT=30000", "user_timeout=30s"},
        {"TCP_USER_TIMEOUT=2min", "user_timeout=2min"},
        {"SO_KEEPALIVE=1", "keepalive=on"},
        {"SO_KEEPALIVE=0", "keepalive=off"},
        {"TCP_KEEPCNT=5", "keepalive=keep:keep:5"},
        {"TCP_KEEPCNT=5,TCP_KEEPIDLE=60,SO_KEEPALIVE=1,TCP_KEEPINTVL=10", "keepalive=60s:10s:5"},
        {"SO_BINDTODEVICE=wg0", "interface=wg0"}}) {
    EXPECT_EQ(meaning_of(text), meaning);
  }
  EXPECT_THAT(meaning_of("SO_KEEPALIVE=0,TCP_KEEPIDLE=60"), HasSubstr("contradicts keepalive=off"));
}

TEST(CNames, AreRefusedWithTheReason) {
  for (const auto& [name, reason] : {std::pair<std::string, std::string>{"SO_ERROR", "read-only"},
                                     {"TCP_INFO", "read-only"},
                                     {"SO_LINGER", "no integer"},
                                     {"SO_RCVTIMEO", "idle_timeout"},
                                     {"SO_RCVLOWAT", "would change"},
                                     {"TCP_REPAIR", "would change"},
                                     {"TCP_FASTOPEN_CONNECT", "would change"},
                                     {"TCP_CORK", "coalesce=cork"},
                                     {"SO_BROADCAST", "nothing to TCP"}}) {
    EXPECT_THAT(meaning_of(name + "=1"), AllOf(StartsWith("-p: " + name + " cannot be forced: "), HasSubstr(reason)));
  }
}

TEST(CNames, EachNameAndEachOptionHasOneMeaning) {
  std::set<std::string_view> names;
  for (const Option& option : kOptions) {
    EXPECT_TRUE(names.insert(option.name).second && !explain_refused_option(option.name)) << option.name;
    EXPECT_TRUE(option.type != Type::integer || option_for(option.level, option.number) == &option) << option.name;
  }
  for (const Alias& alias : kAliases)
    EXPECT_TRUE(names.insert(alias.name).second && !explain_refused_option(alias.name)) << alias.name;
}

TEST(CNames, AMistakeBesideOneThatBindsStillForbidsConnecting) {
  for (const char* text : {"SO_BINDTODEVICE=wg0,foo=1", "SO_BINDTODEVISE=wg0"}) {
    Policy policy;
    EXPECT_TRUE(policy.add_string(text, "-p").has_value());
    EXPECT_TRUE(policy.may_bind({})) << text;
  }
}

TEST(CNames, AReportKeepsTheirValues) {
  OptionReports reports;
  for (const Option& option : kIntegerOptions) {
    const Key key = std::ranges::find(kOptions, option.name, &Option::name)->key;
    reports.put(key, {Value::of(option.least), Value::of(option.most), {}});
    const auto [asked, policy, granted] = reports.get(key);
    EXPECT_TRUE(asked == Value::of(option.least) && policy == Value::of(option.most) && !granted.is_set())
        << option.name;
  }
}

TEST(PastedSysctls, NameTheKeyThatDoesTheSame) {
  for (const auto& [line, key] : {std::pair{"net.ipv4.tcp_congestion_control = bbr", "'congestion'"},
                                  {"net.ipv4.tcp_notsent_lowat = 16384", "'notsent_lowat'"},
                                  {"tcp_notsent_lowat", "notsent_lowat"},
                                  {"tcp_wmem = 4096 65536 4194304", "'sndbuf'"},
                                  {"/proc/sys/net/ipv4/tcp_rmem 4096", "'rcvbuf'"},
                                  {"net.core.rmem_max=4194304", "'udp_rcvbuf'"},
                                  {"net.core.somaxconn = 1024", "'backlog'"},
                                  {"tcp_keepalive_time = 60", "'keepalive'"},
                                  {"tcp_mtu_probing = 1", "'mss'"},
                                  {"IPTOS_LOWDELAY", "'tos=lowdelay'"},
                                  {"net.core.default_qdisc = fq", "no key does the same"}}) {
    EXPECT_THAT(meaning_of(line, /*as_file=*/true), AllOf(StartsWith("f:1: "), HasSubstr(key)));
  }
  EXPECT_THAT(meaning_of("net.ipv4.tcp_congestion_control = bbr"), HasSubstr("'congestion'"));
  EXPECT_THAT(meaning_of("tos=IPTOS_LOWDELAY"), HasSubstr("'lowdelay'"));
}

}  // namespace
}  // namespace nagle
