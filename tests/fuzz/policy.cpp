#include "mantissa/amp/policy.h"

#include "targets.h"

#include "mantissa/core/error.h"

namespace mantissa::test {

void fuzz_policy(std::string_view input) {
  const std::string written = amp::to_json(amp::parse_policy(input));
  try {
    insist(amp::to_json(amp::parse_policy(written)) == written);
  } catch (const InputError&) {
    insist(false);
  }
}

}  // namespace mantissa::test
