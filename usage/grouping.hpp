#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rocport::usage {

// For the help text, which the completions read.
constexpr const char* kGroupingKeys =
    "{namespace,pod,container,name,image,owner,node,gpu,model,month,label:NAME,namespace-label:NAME}";

// What the keys of --by make of a report's lines.
struct Grouping {
  std::string keys;
  // Each line has one combination of these.
  std::vector<std::string> columns;
  // They describe a line, and split none.
  std::vector<std::string> details;
  // The places of the columns for namespace and pod, where no key asks for them but "container".
  std::vector<std::size_t> implied;

  std::size_t names() const { return columns.size() + details.size(); }
};

// From "KEY[,KEY…]". An unknown key is a UsageError.
Grouping parse_grouping(std::string_view keys);

}  // namespace rocport::usage
