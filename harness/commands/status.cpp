#include "commands/commands.hpp"
#include "support/failure.hpp"

namespace nagle {

int status_command(const StatusOptions& /*options*/) { throw Failure("status is not built yet"); }

}  // namespace nagle
