#include "commands/commands.hpp"
#include "support/failure.hpp"

namespace nagle {

int attach_command(const AttachOptions& /*options*/) { throw Failure("attach is not built yet"); }

}  // namespace nagle
