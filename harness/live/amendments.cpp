#include "live/amendments.hpp"

#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

/// What a policy string decides.
struct Reach {
  const Profile* profile;
  KeySet keys;

  explicit Reach(std::string_view layer) {
    Policy policy;
    if (const auto error = policy.add_string(layer, "-p")) throw WrongCall(error->c_str());
    profile = policy.first_rule()->profile;
    keys = policy.written();
  }

  [[nodiscard]] bool hides(const Reach& earlier) const {
    if (profile == &kOff) return true;
    const bool hides_profile = earlier.profile == nullptr || (profile != nullptr && earlier.profile != &kOff);
    return hides_profile && (earlier.keys & ~keys).none();
  }
};

}  // namespace

void Amendments::add(std::string_view lines) {
  std::vector<std::string> layers = layers_;
  while (!lines.empty()) {
    const std::string_view layer = take_until(lines, "\n");
    const Reach reach(layer);
    std::erase_if(layers, [&reach](const std::string& earlier) { return reach.hides(Reach(earlier)); });
    layers.emplace_back(layer);
  }
  if (ChangesText::of(join(layers, "\n")).full())
    throw WrongCall(
        "-p: with the job's earlier changes, this policy is too long; start it with `off` to replace them all");
  layers_ = std::move(layers);
}

ChangesText Amendments::text() const { return ChangesText::of(join(layers_, "\n")); }

std::vector<std::string> explain_late_keys(const Settings& before, const Settings& after) {
  std::vector<std::string> sentences;
  for (const Option& option : kOptions) {
    const Value& old = before[option.key];
    const Value& given = after[option.key];
    if (old == given || (!old.is_set() && !given.is_set())) continue;
    if (is_fixed_at_opening(option)) {
      sentences.push_back(fmt::format("{} comes too late for the connections that are open.", option.name));
    } else if (stays_on_open_connection(option, old, given)) {
      sentences.push_back(fmt::format("The sockets that are open keep {0}={1}; give {0} a value to change that.",
                                      option.name, print_value(option, old).view()));
    } else if (option.key == Key::rcvbuf) {
      sentences.emplace_back(
          "rcvbuf may come too late for its full effect: the window scale was fixed at the handshake.");
    }
  }
  return sentences;
}

}  // namespace nagle
