#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace nagle {

bool contains(const auto& list, const auto& item) { return std::ranges::find(list, item) != std::ranges::end(list); }

template <class Item>
void add_once(std::vector<Item>& list, const std::type_identity_t<Item>& item) {
  if (!contains(list, item)) list.push_back(item);
}

/// What `function` gives for each item.
auto map_each(const auto& list, auto function) {
  std::vector<std::decay_t<std::invoke_result_t<decltype(function), decltype(*std::begin(list))>>> results;
  results.reserve(std::size(list));
  for (const auto& item : list) results.push_back(std::invoke(function, item));
  return results;
}

}  // namespace nagle
