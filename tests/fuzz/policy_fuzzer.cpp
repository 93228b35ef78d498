// libFuzzer's target for the parsers: tests/fuzz/run.sh runs it, and a unit test feeds it seeded input.
#include <cstdio>
#include <cstdlib>

#include "policy/glob.hpp"
#include "policy/policy.hpp"

namespace nagle {
namespace {

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

void check_error(std::string_view message) {
  require(message.starts_with("input:"), "an error names its place");
  require(std::ranges::none_of(message, [](char letter) { return static_cast<unsigned char>(letter) < 0x20; }),
          "an error is one line, without control characters");
}

void check_policy(const Policy& policy) {
  for (const Subject& subject : {Subject{}, Subject{"ssh", "slogin", "a.example.org", Address::parse("10.0.0.1"), 22},
                                 Subject{"sshd", "", "::1", Address::parse("::1"), 22, Direction::in}}) {
    const Settings settings = policy.resolve(subject).settings;
    require(!settings.binds() || subject.direction == Direction::in || policy.may_bind(subject),
            "a binding is known before the peer is");
    Policy again;
    require(!again.add_string(print_settings(settings), "printed"), "printed settings parse");
    require(again.resolve({}).settings == settings, "printed settings parse to themselves");
  }
}

}  // namespace
}  // namespace nagle

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace nagle;
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  for (const auto add : {&Policy::add_config, &Policy::add_string}) {
    Policy policy;
    if (const std::optional<Message> error = (policy.*add)(text, "input")) {
      check_error(*error);
    } else {
      check_policy(policy);
    }
  }
  const std::string_view pattern = first(text, size / 2);
  const std::string_view name = skip(text, size / 2);
  require(!glob_matches(pattern, name) || LetterPairs::of_text(name).includes(LetterPairs::of_pattern(pattern)),
          "letter pairs never rule out a match");
  return 0;
}
