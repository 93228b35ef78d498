// What somebody meant by a word or a quantity that the parser refuses. People bring the spellings of other tools.
#pragma once

#include <optional>
#include <string_view>

#include "policy/options.hpp"
#include "sys/text.hpp"

namespace nagle {

/// Another tool's word for what a policy does under a different name.
struct Synonym {
  std::string_view words;   ///< separated by spaces
  std::string_view ours;    ///< a key, or a whole item
  std::string_view advice;  ///< may be empty
};

/// Whether it is spelt as sysctl or /proc/sys would, with its folders.
bool is_sysctl(std::string_view word);

/// `word` was given as a key or a profile.
const Synonym* find_synonym(std::string_view word);
/// "; did you mean 'OURS'? ADVICE"
Message hint_for(const Synonym& synonym);

/// What to do about a congestion control that people ask for, but that Linux does not have.
std::optional<std::string_view> instead_of_congestion(std::string_view name);

/// The user's own number, in each valid spelling that `text` could mean: "5Mbit or 5MB/s". Empty if there is none.
Message respell(const Option& option, std::string_view text);

}  // namespace nagle
