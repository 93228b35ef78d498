#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace nagle {

using Json = nlohmann::ordered_json;

/// `value` if it is known, and null otherwise.
Json json_if(bool known, const auto& value) { return known ? Json(value) : Json(); }
inline Json text_or_null(std::string_view text) { return json_if(!text.empty(), text); }
template <class Value>
Json value_or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// Bytes that are not UTF-8, as in a process's name, are replaced.
inline std::string print_json(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}
inline std::string print_json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace nagle
