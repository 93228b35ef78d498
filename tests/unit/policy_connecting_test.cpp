// The keys for connecting, and which policies count as naming a way out.
#include <gmock/gmock.h>

#include <string>

#include "policy/policy.hpp"

namespace nagle {
namespace {

/// The settings, or the error.
std::string read(const std::string& text) {
  Policy policy;
  const auto error = policy.add_string(text, "-p");
  return error ? error->c_str() : print_settings(policy.resolve({}).settings).c_str();
}

bool may_bind(const std::string& config, std::string_view program = "wget") {
  Policy policy;
  static_cast<void>(policy.add_config(config, "f"));
  return policy.may_bind({.program = program});
}

TEST(ConnectingKeys, AreReadAndPrinted) {
  EXPECT_EQ(read("connect-timeout=1.5s prefer=IPv6 source=[2001:DB8:0::1] interface=Wg0.1"),
            "connect_timeout=1500ms,prefer=ipv6,source=2001:db8::1,interface=Wg0.1");
  EXPECT_EQ(read("connect_timeout=0,source=::ffff:10.0.0.9"), "connect_timeout=none,source=10.0.0.9");
}

TEST(ConnectingKeys, RefuseWhatNamesNoWayOut) {
  for (const auto& [text, part] : {std::pair{"source=0.0.0.0", "did you mean 'keep'?"},
                                   {"source=224.0.0.1", "multicast"},
                                   {"source=10.0.0.9/24", "write 10.0.0.9"},
                                   {"source=10.0.0.9:22", "write 10.0.0.9"},
                                   {"source=fe80::1%eth0", "give the device as interface="},
                                   {"source=eth0", "give a device as interface="},
                                   {"source=a.example.org", "not an IPv4 or IPv6 address"},
                                   {"interface=10.0.0.9", "write source=10.0.0.9"},
                                   {"interface=any", "did you mean 'keep'?"},
                                   {"interface=eth0:1", "not the name of a device"},
                                   {"interface=sixteen-letters-", "15 bytes"},
                                   {"prefer=4", "did you mean 'ipv4'?"},
                                   {"prefer=off", "neither ipv4 nor ipv6"},
                                   {"connect_timeout=2h", "out of range"}}) {
    EXPECT_THAT(read(text), testing::HasSubstr(part));
  }
}

TEST(MayBind, WhereSomeOutgoingConnectionOfTheProgramWouldBeBound) {
  EXPECT_TRUE(may_bind("[match host=a port=1]\ninterface=wg0"));
  EXPECT_TRUE(may_bind("source=10.0.0.9\n[match host=a]\nsource=keep"));
  EXPECT_TRUE(may_bind("[match program=ssh]\nsource=10.0.0.9", "ssh"));
  EXPECT_FALSE(may_bind("[match program=ssh]\nsource=10.0.0.9"));
  EXPECT_FALSE(may_bind("[match direction=in]\nsource=10.0.0.9"));
  EXPECT_FALSE(may_bind("source=10.0.0.9\n[match program=wget]\nprofile=off"));
}

TEST(MayBind, AfterAMistakeOnlyIfAWayOutSeemsToHaveBeenMeant) {
  for (const char* config : {"nagel=on\nsource 10.0.0.9", "source=10.0.0.9\nnagel=on", "source =", "interfce = wg0",
                             "bind=10.0.0.9", "lossy,dev=wg0", "\ufeffsource\u00a0=\u00a0x"}) {
    EXPECT_TRUE(may_bind(config)) << config;
  }
  for (const char* config : {"nagel=on", "inter", "inter, mss=1000", "congestion=dev!\ntos=src",
                             "nagel=on # source=10.0.0.9", "[match host=dev port=0]"}) {
    EXPECT_FALSE(may_bind(config)) << config;
  }
}

}  // namespace
}  // namespace nagle
