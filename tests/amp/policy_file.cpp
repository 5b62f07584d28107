#include "support/checks.h"

#include "mantissa/amp/policy.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

std::string reread(const std::string& text) {
  const TemporaryFolder folder;
  return to_json(amp::load_policy(folder.write("policy.json", text)));
}

}  // namespace

TEST_CASE("a policy survives its file") {
  const std::string json = to_json(amp::Policy::fp16(amp::OptLevel::O2)
                                       .allow("exp")
                                       .deny("gelu")
                                       .exempt("fc*")
                                       .with_layers("fc1", DType::bf16));
  CHECK(json == R"({"precision":"fp16","opt_level":"O2","allow":["exp"],"deny":["gelu"],)"
                R"("layers":{"fc*":"fp32","fc1":"bf16"}})");
  CHECK(reread(json) == json);
  CHECK(reread(R"({"precision": "tf32"})") == to_json(amp::Policy::tf32()));
  CHECK(to_json(amp::Policy::tf32()) != to_json(amp::Policy::fp32()));
}

TEST_CASE("a byte-order mark, CRLF and comments change nothing") {
  CHECK(reread("\xEF\xBB\xBF{\r\n // why\r\n \"precision\": \"bf16\"\r\n}\r\n") ==
        to_json(amp::Policy::bf16()));
}

TEST_CASE("a mistake in a policy file is named") {
  const auto refuses = [](const std::string& text, const std::string& message) {
    check_error<InputError>([&] { reread(text); }, message);
  };
  refuses("", "not JSON");
  refuses("[]", "one JSON object");
  refuses("{}", "'precision' is missing");
  refuses(R"({"precision": "half"})", "no precision 'half'");
  refuses(R"({"precision": "bf16", "opt_level": "02"})", "with the letter O");
  refuses(R"({"precision": "bf16", "denny": []})", "at the key 'denny'");
  refuses(R"({"precision": "bf16", "deny": "exp"})", "expected a list");
  refuses(R"({"precision": "bf16", "deny": ["exp"], "deny": ["log"]})", "'deny' appears twice");
  refuses(R"({"precision": "bf16", "deny": ["exp"], "allow": ["exp"]})", "both allowed and denied");
  refuses(std::string(100'000, '['), "nested deeper");
  refuses(std::string(300'000, ' '), "262144");
}
