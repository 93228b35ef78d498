// What was changed on a command's connections, in plain words.
#pragma once

#include "summary/totals.hpp"

namespace nagle {

/// "Removed the bulk mark, and sent with bbr."
std::string what_changed(const Totals& totals, const std::map<Key, Value>& bound_settings = {});

/// Empty unless bbr was tried.
std::string what_bbr_did(const Totals& totals);

}  // namespace nagle
