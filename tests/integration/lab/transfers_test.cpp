// Real ssh, rsync and borg under the library.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// Copies a file to `lab` by TOOL, started through LAUNCHER, and compares checksums. While the far program is held
/// back, it prints what the kernel says of the near end's connection.
constexpr const char* kTransfer = R"sh(
  set -eo pipefail
  tool=$1; shift
  export BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes BORG_RELOCATED_REPO_ACCESS_IS_OK=yes
  export RSYNC_RSH='ssh -o IPQoS=cs1' BORG_RSH='ssh -o IPQoS=cs1'
  head -c 1M /dev/urandom >data
  mkfifo connected seen
  printf '#!/bin/sh\ncd "%s"; echo >connected; read _ <seen; exec %s "$@"\n' "$PWD" "${tool/ssh/cat}" >held
  chmod +x held
  { read -r <connected; ss -Hti --tos state established; echo >seen; } &
  case $tool in
    ssh) "$@" -o IPQoS=cs1 lab "$PWD/held >$PWD/copy" <data ;;
    rsync) "$@" --rsync-path "$PWD/held" data lab:copy ;;
    borg)
      borg init --encryption=none repository
      "$@" create --remote-path "$PWD/held" "ssh://lab$PWD/repository::backup" data
      borg extract --stdout repository::backup >copy ;;
  esac
  [[ $(sha256sum <data) == "$(sha256sum <copy)" ]])sh";

class Transfer : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] std::string connection_under(const std::string& launcher, const std::string& link = "lan") const {
    scratch_.write("transfer", kTransfer);
    const Result result =
        scratch_.sh(fmt::format("nagle lab --link {0} -- bash transfer {1} {2}{1}", link, GetParam(), launcher));
    EXPECT_EQ(result.status, 0) << result;
    return result.out;
  }

  Scratch scratch_;
};

TEST_P(Transfer, IsMarkedAsBulkWithoutTheLibrary) {
  EXPECT_THAT(connection_under(""), AllOf(HasSubstr("tos:0x20"), HasSubstr("cubic")));
}

TEST_P(Transfer, LosesItsMarkUnderBarePreload) {
  EXPECT_THAT(connection_under("env LD_PRELOAD=$LIBNAGLE ", "wifi-qos"),
              AllOf(HasSubstr("tos:0"), Not(HasSubstr("tos:0x"))));
}

TEST_P(Transfer, GetsTheLaunchersPolicyAndSurvivesLoss) {
  EXPECT_THAT(connection_under("env NAGLE_POLICY=tos=af21,congestion=reno nagle-", "loss=1%"),
              AllOf(HasSubstr("tos:0x48"), HasSubstr("reno")));
}

TEST_P(Transfer, ArrivesIntactWhenCorked) {
  EXPECT_THAT(connection_under("nagle run -p coalesce=cork,tos=0x10 -- "), HasSubstr("tos:0x10"));
}

TEST_P(Transfer, ArrivesIntactWhenBuffered) {
  EXPECT_THAT(connection_under("nagle run -p coalesce=buffer,tos=0x10 -- "), HasSubstr("tos:0x10"));
}

INSTANTIATE_TEST_SUITE_P(Tools, Transfer, testing::Values("ssh", "rsync", "borg"),
                         [](const auto& tool) { return tool.param; });

}  // namespace
}  // namespace nagle::test
