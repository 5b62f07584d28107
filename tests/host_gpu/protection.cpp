#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/checks.h"

using namespace mantissa;

TEST_CASE("the stand-in ends a process whose host code touches device memory") {
  const Tensor values = test::tensor({1, 2, 3});
  REQUIRE(sum(values).item() == 6);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGSEGV, SIG_DFL);
    _exit(static_cast<int>(*values.data_on<float>(Device::cuda)));
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV));
}
