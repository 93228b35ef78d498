// Finding and reading the config files.
#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/layers.hpp"
#include "support/shell.hpp"

namespace nagle {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

class Layers : public testing::Test {
 protected:
  /// The settings, or the error.
  [[nodiscard]] std::string load(Sources sources = {}) const {
    sources.system_directory = etc;
    if (sources.home.empty()) sources.home = home;
    Policy policy;
    if (const auto error = load_layers(sources, policy)) return error->c_str();
    return print_settings(policy.resolve({}).settings).c_str();
  }

  /// While `path` has no permissions. Root ignores those, so it reads as nobody.
  [[nodiscard]] std::string load_without(const std::string& path) const {
    chmod(scratch.path().c_str(), 0755);
    chmod(scratch.path(path).c_str(), 0);
    setfsuid(65534);
    std::string result = load();
    setfsuid(geteuid());
    chmod(scratch.path(path).c_str(), 0755);
    return result;
  }

  void SetUp() override { umask(022); }

  test::Scratch scratch;
  std::string etc = scratch.path("etc");
  std::string home = scratch.path("h\u00f6me");
  std::string user_file = "h\u00f6me/.config/nagle/nagle.conf";
};

TEST_F(Layers, EachOverridesThoseBeforeIt) {
  EXPECT_EQ(load(), "auto,tos=none");
  scratch.write("etc/nagle.conf", "mark=1\npriority=1");
  EXPECT_EQ(load(), "priority=1,mark=1");
  scratch.write("etc/nagle.conf.d/a.conf", "mark=2");
  EXPECT_EQ(load(), "priority=1,mark=2");
  scratch.write(user_file, "mark=3");
  EXPECT_EQ(load(), "priority=1,mark=3");
  EXPECT_EQ(load({.policy = "mark=4"}), "priority=1,mark=4");
  EXPECT_EQ(load({.policy = "mark=4", .overrides = "mark=5\nmark=6"}), "priority=1,mark=6");
}

TEST_F(Layers, DropInsAreReadInTheOrderOfTheirNames) {
  for (int step = 0; step < 200; ++step) {
    const std::string number = std::to_string(100 + step * 7 % 200);
    scratch.write("etc/nagle.conf.d/" + number + ".conf", "mark=" + number);
  }
  for (const char* name : {"z.conf.dpkg-old", "z.conf~", ".z.conf"})
    scratch.write("etc/nagle.conf.d/" + std::string(name), "?");
  EXPECT_EQ(load(), "mark=299");
  scratch.write("etc/nagle.conf.d/Z.CONF", "mark=300");
  EXPECT_EQ(load(), "mark=300");
}

TEST_F(Layers, AnAbsoluteXdgConfigHomeReplacesDotConfig) {
  scratch.write(user_file, "mark=1");
  scratch.write("xdg/nagle/nagle.conf", "mark=2");
  EXPECT_EQ(load({.config_home = scratch.path("xdg")}), "mark=2");
  EXPECT_EQ(load({.config_home = "xdg"}), "mark=1");
}

TEST_F(Layers, NagleConfigReplacesEveryFile) {
  scratch.write("etc/nagle.conf", "priority=1");
  scratch.write(user_file, "mss=100");
  scratch.write("own", "mark=1");
  EXPECT_EQ(load({.config = scratch.path("own")}), "mark=1");
  EXPECT_EQ(load({.config = "/dev/null"}), "auto,tos=none");
}

TEST_F(Layers, AnErrorNamesItsLayer) {
  EXPECT_THAT(load({.policy = "x"}), HasSubstr("NAGLE_POLICY: unknown profile"));
  scratch.write("etc/nagle.conf.d/a.conf", "\nx=1");
  EXPECT_THAT(load(), HasSubstr(etc + "/nagle.conf.d/a.conf:2: unknown key"));
}

TEST_F(Layers, WhatIsNotAConfigFileIsRefusedWithoutWaiting) {
  ASSERT_EQ(mkfifo(scratch.path("fifo").c_str(), 0600), 0);
  scratch.write("huge", "");
  ASSERT_EQ(truncate(scratch.path("huge").c_str(), 1L << 30), 0);
  EXPECT_THAT(load({.config = scratch.path("missing")}),
              EndsWith("missing: cannot be read: No such file or directory"));
  EXPECT_THAT(load({.config = scratch.path("tmp")}), HasSubstr("is a directory"));
  EXPECT_THAT(load({.config = scratch.path("fifo")}), HasSubstr("is a FIFO"));
  EXPECT_THAT(load({.config = "/dev/zero"}), HasSubstr("is a device"));
  EXPECT_THAT(load({.config = scratch.path("huge")}), HasSubstr("larger than 1 MiB"));
  EXPECT_THAT(load({.config = std::string(5000, '/')}), HasSubstr("too long"));
}

TEST_F(Layers, ADanglingLinkIsNotAMissingFile) {
  ASSERT_EQ(mkdir(etc.c_str(), 0755), 0);
  ASSERT_EQ(symlink("gone", (etc + "/nagle.conf.d").c_str()), 0);
  EXPECT_THAT(load(), HasSubstr("nagle.conf.d: cannot be read"));
  ASSERT_EQ(symlink("gone", (etc + "/nagle.conf").c_str()), 0);
  EXPECT_THAT(load(), HasSubstr("nagle.conf: cannot be read"));
}

TEST_F(Layers, AnUnreadableFileIsAnErrorButAnotherUsersHomeIsNot) {
  scratch.write(user_file, "mark=1");
  EXPECT_THAT(load_without(user_file), HasSubstr("Permission denied"));
  EXPECT_THAT(load_without("h\u00f6me/.config/nagle"), HasSubstr("Permission denied"));
  EXPECT_EQ(load_without("h\u00f6me"), "auto,tos=none");
}

// Only an optimised build without sanitizers has the frames of the library that users run.
#if defined(NDEBUG) && !defined(__SANITIZE_ADDRESS__)
TEST_F(Layers, LoadingFitsTheSmallestStackThatAThreadCanHave) {
  scratch.write("etc/nagle.conf.d/a.conf", "[match host=a address=::1]\ncongestion=cubci");
  static std::array<char, 256 * 1024> stack;
  static const char* top = nullptr;
  const auto work = [](void* sources) -> void* {
    top = static_cast<const char*>(__builtin_frame_address(0));
    Policy policy;
    return load_layers(*static_cast<Sources*>(sources), policy) ? sources : nullptr;
  };
  Sources sources{.system_directory = etc};
  work(&sources);  // so that the loader has bound every symbol
  stack.fill('#');

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstack(&attributes, stack.data(), stack.size()), 0);
  pthread_t thread{};
  void* failed = nullptr;
  ASSERT_EQ(pthread_create(&thread, &attributes, work, &sources), 0);
  pthread_join(thread, &failed);
  EXPECT_NE(failed, nullptr);
  const char* deepest = std::ranges::find_if(stack, [](char byte) { return byte != '#'; });
  EXPECT_LT(top - deepest, 10 * 1024);
}
#endif

}  // namespace
}  // namespace nagle
