// What the commands do about `source` and `interface` where those cannot hold.
#include "transfer.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class BindingCommand : public testing::Test, public Scratch {};

TEST_F(BindingCommand, AGoProgramDoesNotStart) {
  write("my.conf", "[match host=backup.example.org]\ninterface = lo\n");
  for (const std::string start : {"nagle -q", "nagle run"}) {
    for (const auto& [flags, place] : {std::pair{" -p source=127.0.0.9", "source=127.0.0.9 (-p)"},
                                       {" --config my.conf", "interface=lo (my.conf:2)"}}) {
      const Result result = sh(start + flags + " -- rclone version");
      EXPECT_EQ(result.status, 125) << result;
      EXPECT_EQ(result.out, "");
      EXPECT_THAT(result.err, AllOf(HasSubstr(place), HasSubstr("is a Go program")));
    }
  }
}

TEST_F(BindingCommand, TheRemediesThatTheRefusalNamesWork) {
  write("all.conf", "source = 127.0.0.9\n");
  write("ssh.conf", "[match program=ssh]\nsource = 127.0.0.9\n");
  for (const std::string flags : {"--config all.conf -p source=keep,interface=keep", "--config ssh.conf"}) {
    EXPECT_THAT(sh("nagle " + flags + " rclone version").out, HasSubstr("rclone")) << flags;
  }
}

TEST_F(BindingCommand, AQuietNagleStillSaysWhyAConnectFailed) {
  const Result result = sh("nagle -q -p interface=nosuch0 host connect:1");
  EXPECT_EQ(result.out, "ENODEV\n");
  EXPECT_THAT(result.err, HasSubstr("no such device"));
}

TEST_F(BindingCommand, CheckTriesThemWithoutPrivilege) {
  const auto warnings = [this](const std::string& flags) { return sh(kUnprivileged + "nagle check " + flags).err; };
  EXPECT_EQ(warnings("-p source=127.0.0.9,interface=lo,connect_timeout=1s,prefer=ipv4"), "");
  EXPECT_THAT(warnings("-p source=192.0.2.1"), HasSubstr("no such address"));
  EXPECT_THAT(warnings("-p interface=nosuch0"), HasSubstr("no such device"));
  EXPECT_THAT(warnings("-p source=fe80::1"), HasSubstr("needs interface="));
  EXPECT_THAT(warnings("-p source=127.0.0.9,prefer=ipv6"), HasSubstr("cannot be reached from source"));
  EXPECT_THAT(warnings("-p connect_timeout=200ms"), HasSubstr("counts as 1s"));
  EXPECT_THAT(warnings("-p interface=lo --program rclone"), HasSubstr("will refuse to start rclone"));
  write("my.conf", "[match direction=in]\ninterface = lo\n[match port=80]\nprefer = ipv4\n");
  EXPECT_THAT(warnings("--config my.conf"),
              AllOf(HasSubstr("interface does nothing with direction=in"), HasSubstr("without its port")));
}

}  // namespace
}  // namespace nagle::test
