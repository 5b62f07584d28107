#pragma once

#include <functional>
#include <string_view>

namespace mantissa::apps {

/// Runs a program. An exception becomes one line on standard error, and the status 2 for bad input, 3 for
/// divergence or 1 for anything else.
int exit_status_of(std::string_view program, const std::function<void()>& body);

/// Throws under mpirun, for commands that cannot split their work among ranks.
void require_one_rank(std::string_view command);

}  // namespace mantissa::apps
