#include "commands/commands.hpp"
#include "support/failure.hpp"

namespace nagle {

int check_command(const CheckOptions& /*options*/) { throw Failure("check is not built yet"); }

}  // namespace nagle
