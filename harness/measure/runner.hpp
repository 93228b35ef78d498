// One run of one variant: prepare, start the server, time the command.
#pragma once

#include "measure/plan.hpp"
#include "measure/run.hpp"
#include "support/descriptor.hpp"

namespace nagle::measure {

/// /dev/null for an empty path. Throws Failure unless every run can read the file from its start.
Descriptor open_input(const std::string& path);

/// Throws Failure, with what the failing program printed, or Interrupted.
Run run_once(const Plan& plan, const Variant& variant);

}  // namespace nagle::measure
