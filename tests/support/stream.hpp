// The bytes that test programs send: each depends on its offset, so a receiver sees any loss, repeat or reordering.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace nagle::test {

/// A letter, so that it can pass through printf and a command line.
constexpr char stream_byte(std::uint64_t offset) {
  return static_cast<char>('a' + (offset * 0x9e3779b97f4a7c15U >> 40) % 26);
}

inline std::string stream_part(std::uint64_t offset, std::size_t size) {
  std::string part(size, 0);
  for (char& byte : part) byte = stream_byte(offset++);
  return part;
}

/// When several writers share a socket, each sends single bytes: its number, and a count of its own writes.
constexpr char tagged_byte(unsigned writer, std::uint64_t count) { return static_cast<char>(writer << 5 | count % 32); }

}  // namespace nagle::test
