// Compares JSON with the lists in tests/released.
#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "support/shell.hpp"

namespace nagle::test {

/// Adds "PATH TYPE" and "PATH any" for `json` and everything in it. The items of a list share the path "PATH[]".
inline void add_fields(const nlohmann::json& json, const std::string& path, std::set<std::string>& fields) {
  fields.insert({path + ' ' + json.type_name(), path + " any"});
  if (!json.is_structured()) return;
  for (const auto& item : json.items())
    add_fields(item.value(), path + (json.is_array() ? "[]" : '.' + item.key()), fields);
}

/// Expects format 1, and every field that tests/released/COMMAND.fields lists.
inline void expect_released_fields(const std::string& command, const Result& result) {
  const auto json = nlohmann::json::parse(result.out, nullptr, false);
  ASSERT_TRUE(json.is_object()) << result;
  EXPECT_EQ(json.at("format"), 1);
  std::set<std::string> fields;
  add_fields(json, "", fields);
  std::ifstream list(source_path("tests/released/" + command + ".fields"));
  ASSERT_TRUE(list.is_open());
  for (std::string field; std::getline(list, field);)
    EXPECT_TRUE(fields.contains(field)) << command << " lost " << field;
}

}  // namespace nagle::test
