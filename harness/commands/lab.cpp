#include "commands/commands.hpp"
#include "support/failure.hpp"

namespace nagle {

std::string link_help() { return ""; }

int lab_command(const LabOptions& /*options*/) { throw Failure("lab is not built yet"); }

}  // namespace nagle
