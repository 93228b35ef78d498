// Writes a recommendation into the user's config.
#pragma once

#include <string>
#include <string_view>

#include "tune/run.hpp"

namespace nagle::tune {

/// "[match program=ssh host=example.org port=22]"
std::string section_header(const SshConnection& connection);

/// `config` with the connection's section containing just `keys`. All other lines and all comments stay.
/// Throws Failure unless the result is valid, and gives those keys to the connection.
std::string with_section(std::string_view config, const std::string& path, const SshConnection& connection,
                         const Keys& keys);

/// The file that --save writes. Throws Failure if it could not be changed, so call it before measuring.
std::string config_to_save();

/// Replaces the file in one step. Returns what the user should know of it.
std::string save(const std::string& path, const SshConnection& connection, const Keys& keys);

}  // namespace nagle::tune
