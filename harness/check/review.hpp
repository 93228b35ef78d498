// What `nagle check` says of a valid policy.
#pragma once

#include <string>
#include <vector>

#include "policy/policy.hpp"

namespace nagle::check {

/// The rules that have conditions.
std::vector<const Rule*> sections_of(const Policy& policy);

/// What a rule says by itself: its profile, then its keys.
Resolution resolve_alone(const Rule& rule);

/// Each setting in force with its source, and whether that is the default.
std::string describe_settings(const Resolution& resolution);

/// Each section with its conditions and settings, and whether it applies to `subject`, if there is one.
std::string describe_sections(const Policy& policy, const Subject* subject);

/// Whether a program leaves its connections to an ssh that it starts.
bool connects_through_ssh(std::string_view program);

/// Why a section will not do what it seems to, on any machine.
std::vector<std::string> mistakes_in(const Rule& section);

}  // namespace nagle::check
