// The command line as plain data, for the code that has no need of CLI11.
#pragma once

#include <string>
#include <vector>

namespace nagle {

struct Parameter {
  std::string name;   ///< "--policy", "-p", or an operand's, such as "HOST"
  std::string value;  ///< as --help writes it, such as "POLICY"; empty for a switch
  std::string help;
};

struct Subcommand {
  std::string name;
  std::string help;
  std::vector<Parameter> parameters;
};

}  // namespace nagle
