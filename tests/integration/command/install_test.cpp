// What `cmake --install` leaves: the programs, the manual pages and the shell completions.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "policy/layers.hpp"
#include "policy/profiles.hpp"
#include "support/format.hpp"
#include "support/shell.hpp"
#include "tcp/report.hpp"

namespace nagle {
namespace {

using testing::HasSubstr;
using testing::Not;

class Installed : public testing::Test {
 protected:
  /// The tree is staged, then moved, as nothing in it may depend on its place.
  void SetUp() override {
    const test::Result result = scratch.sh("DESTDIR=$PWD/stage cmake --install " + shell_quote(test::build_path("")) +
                                           " --prefix /staged && mv stage/staged tree");
    ASSERT_EQ(result.status, 0) << result;
  }

  [[nodiscard]] std::string output_of(const std::string& script) const {
    const test::Result result = scratch.sh("set -eo pipefail; PATH=$PWD/tree/bin:$PATH\n" + script);
    EXPECT_EQ(result.status, 0) << script << '\n' << result;
    EXPECT_EQ(result.err, "") << script;
    return result.out;
  }

  [[nodiscard]] std::set<std::string> lines_of(const std::string& script) const {
    const std::string output = output_of(script);
    std::set<std::string> lines;
    for (std::string_view rest = output; !rest.empty();) lines.emplace(take_until(rest, "\n"));
    return lines;
  }

  [[nodiscard]] std::string manual(const std::string& name) const {
    return output_of("LC_ALL=C.UTF-8 MANWIDTH=300 man --warnings -M tree/share/man " + name);
  }

  [[nodiscard]] std::set<std::string> commands() const {
    return lines_of(R"(nagle --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')");
  }

  test::Scratch scratch;
};

TEST_F(Installed, NagleFindsItsOwnLibraryWhereverTheTreeStands) {
  EXPECT_THAT(output_of("cd /; nagle run -- grep -m1 libnagle /proc/self/maps"), HasSubstr(scratch.path("tree/lib")));
  EXPECT_THAT(output_of("nagle-ssh -V 2>&1"), HasSubstr("OpenSSH"));
}

TEST_F(Installed, NothingIsPutWhereItWouldChangeAProgramByItself) {
  EXPECT_EQ(output_of("find stage tree -name etc -o -name '*.wants' -o -name '*.preset' -o "
                      "-name '*.d' ! -name vendor_completions.d ! -name modules-load.d"),
            "");
}

TEST_F(Installed, TheTemplateIsWhereSystemdLooks) {
  EXPECT_EQ(output_of("ls tree/lib/systemd/system"), "nagle@.service\n");
}

TEST_F(Installed, BbrIsLoadedAtBoot) {
  EXPECT_EQ(output_of("grep -hv '^#' tree/lib/modules-load.d/*.conf"), "tcp_bbr\n");
}

TEST(Packages, LoadBbrAsTheyAreInstalledAndSucceedWhereTheyCannot) {
  const test::Scratch scratch;
  scratch.write("bin/modprobe", "#!/bin/sh\necho \"$@\" >>calls; echo refused >&2; exit 1\n");
  scratch.write("bin/ischroot", "#!/bin/sh\nexit 1\n");
  const test::Result result = scratch.sh(R"sh(
    set -e; chmod +x bin/*; PATH=$PWD/bin:$PATH
    deb=$PACKAGING/debian/libnagle.postinst
    [[ -e $deb ]] || deb=$PACKAGING/../debian/libnagle.postinst  # where a package build has moved it
    sh "$deb" configure
    DPKG_ROOT=/image sh "$deb" configure
    sed -n '/^%post$/,/^$/ { /^%/!p }' "$PACKAGING/rpm/libnagle.spec" | sh -e
    . "$PACKAGING/arch/libnagle.install"; post_install)sh",
                                         {{"PACKAGING", test::source_path("packaging")}});
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(scratch.read("calls"), "--quiet tcp_bbr\n--quiet tcp_bbr\n--quiet tcp_bbr\n");
}

TEST_F(Installed, ManualPagesCarryTheVersionAndNoMarkdown) {
  for (const char* name : {"nagle", "nagle-borg", "nagle.conf", "libnagle"}) {
    const std::string page = manual(name);
    EXPECT_THAT(page, HasSubstr("libnagle " NAGLE_VERSION)) << name;
    for (const char* markup : {"`", "**", "](", "| --"}) EXPECT_THAT(page, Not(HasSubstr(markup))) << name;
  }
}

TEST_F(Installed, ManualPagesHaveEveryKeyProfileCommandAndVariable) {
  const std::string policy = manual("nagle.conf");
  for (const Option& option : kOptions) EXPECT_THAT(policy, HasSubstr("\n       " + std::string(option.name)));
  for (const Profile& profile : kProfiles) EXPECT_THAT(policy, HasSubstr("\n       " + std::string(profile.name)));
  const std::string command_page = manual("nagle");
  for (const std::string& name : commands()) EXPECT_THAT(command_page, HasSubstr("nagle " + name + ' '));
  const std::string library = manual("libnagle");
  for (const char* name : {kPolicyVariable, kConfigVariable, kLogVariable, kOverrideVariable, kReportVariable}) {
    EXPECT_THAT(library, HasSubstr(name));
  }
}

TEST_F(Installed, EachCommandsSynopsisHasTheFlagsOfItsHelpAndNoOthers) {
  const std::string folder = shell_quote(test::source_path("docs/commands"));
  ASSERT_EQ(commands(), lines_of("ls " + folder + " | sed '/README/d; s/.md$//'"));
  for (const std::string& name : commands()) {
    // A flag with two spellings is known by its short one.
    const auto in_help = lines_of("nagle " + name + " --help | sed -nE '/--help/d; s/^ {2,10}(-[-a-z]+).*/\\1/p'");
    const auto in_docs = lines_of(fmt::format(
        "awk '/^```/ {{ fences++ }} fences == 1' {}/{}.md | grep -oE '[[ ]--?[a-z][-a-z]*' | cut -c2-", folder, name));
    EXPECT_EQ(in_docs, in_help) << name;
  }
}

class Completion : public Installed, public testing::WithParamInterface<std::string> {
 protected:
  /// Types each line and a tab into the real shell, and gives the lines as they then stand.
  [[nodiscard]] std::string completed(const std::vector<std::string>& lines) const {
    const std::string& shell = GetParam();
    std::string keys;
    if (shell == "fish") {
      keys = "set -p fish_complete_path $PWD/tree/share/fish/vendor_completions.d\n";
      for (const std::string& line : lines) {
        const std::string before = line.substr(0, line.rfind(' '));
        keys += fmt::format("echo {} (complete -C '{}' | cut -f1) >>completed\n", before, line);
      }
    } else {
      keys = shell == "zsh"
                 ? "bindkey -e; fpath=($PWD/tree/share/zsh/*(/) $fpath); autoload compinit; compinit -uD\n"
                 : "XDG_DATA_DIRS=$PWD/tree/share:/usr/share; . /usr/share/bash-completion/bash_completion\n";
      for (const std::string& line : lines) keys += line + "\t\001echo \005 >>completed\n";
    }
    scratch.write("keys", keys + "exit\n");
    const std::string start = shell == "zsh" ? "zsh -fi" : "bash --norc -i";
    const test::Result result = scratch.sh("PATH=$PWD/tree/bin:$PATH TERM=xterm " +
                                           (shell == "fish" ? "fish keys" : "script -qc '" + start + "' <keys"));
    EXPECT_EQ(result.status, 0) << result;
    return scratch.read("completed");
  }
};

TEST_P(Completion, FinishesCommandsFlagsPoliciesLinksFilesAndTheCommandInside) {
  scratch.write("my.conf", "");
  const std::vector<std::pair<std::string, std::string>> cases{{"nagle mea", "sure"},
                                                               {"nagle run --st", "ats"},
                                                               {"nagle -p los", "sy"},
                                                               {"nagle -v nagle-rsy", "nc"},
                                                               {"nagle rsync --bwl", "imit"},
                                                               {"nagle run -p los", "sy"},
                                                               {"nagle check -p lossy,max_r", "ate="},
                                                               {"nagle attach -p tos=none,congestion=cub", "ic"},
                                                               {"nagle check --policy=coalesce=co", "rk"},
                                                               {"nagle lab --link long", "fat"},
                                                               {"nagle lab --link dsl,packet_", "cost="},
                                                               {"nagle check --config my.c", "onf"},
                                                               {"nagle run -p mss=500 -- nagle-rsy", "nc"},
                                                               {"nagle lab -- nagle measure -p interac", "tive"},
                                                               {"nagle ssh-keyg", "en"},
                                                               {"nagle -q -p mss=500 rsync --bwl", "imit"},
                                                               {"nagle -- ssh-keys", "can"},
                                                               {"nagle lab --far-policy los", "sy"},
                                                               {"nagle attach --fol", "low"},
                                                               {"nagle-rsync --bwl", "imit"}};
  std::vector<std::string> typed;
  typed.reserve(cases.size());
  for (const auto& [start, end] : cases) typed.push_back(start);
  const std::string result = completed(typed);
  for (const auto& [start, end] : cases) EXPECT_THAT(result, HasSubstr(start + end));
}

INSTANTIATE_TEST_SUITE_P(Shells, Completion, testing::Values("bash", "zsh", "fish"),
                         [](const auto& shell) { return shell.param; });

}  // namespace
}  // namespace nagle
