#include "exit_status.h"

#include <iostream>

#include "terminal.h"

#include "mantissa/core/error.h"

namespace mantissa::apps {

int exit_status_of(std::string_view program, const std::function<void()>& body) {
  const auto fail = [&](const std::exception& error, int status) {
    std::cout << std::flush;
    std::cerr << program << ": " << printable(error.what()) << '\n';
    return status;
  };
  try {
    body();
    return 0;
  } catch (const InputError& error) {
    return fail(error, 2);
  } catch (const DivergenceError& error) {
    return fail(error, 3);
  } catch (const std::exception& error) {
    return fail(error, 1);
  }
}

}  // namespace mantissa::apps
