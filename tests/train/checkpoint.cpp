#include <algorithm>

#include "support/session.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

TEST_CASE("a checkpoint resumes bit for bit") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  std::vector<Policy> policies = every_level();
  for (const Policy& policy : every_recipe()) {
    if (std::ranges::count(policies, policy.precision(), &Policy::precision) == 0) policies.push_back(policy);
  }
  for (const Policy& policy : policies) {
    Session unbroken(policy);
    unbroken.train(7);
    unbroken.adamw.set_lr(0.003);
    train::save_checkpoint(path, unbroken.trainer);
    unbroken.train(7);

    Session resumed(policy);
    resumed.train(1);
    train::load_checkpoint(path, resumed.trainer);
    resumed.train(7);
    CHECK(differing(unbroken.trainer.state(), resumed.trainer.state()) == "");
  }
}

TEST_CASE("a checkpoint that does not belong is refused, and changes nothing") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  Session session(Policy::bf16());
  const TensorMap before = snapshot(session.trainer.state());
  const auto refuses = [&](const std::string& message) {
    check_error<InputError>(
        [&] {
          train::load_checkpoint(path, session.trainer, {{"batch", "4"}});
        },
        message);
  };
  train::save_checkpoint(path, Session(Policy::bf16()).trainer, {{"batch", "8"}});
  refuses("batch was '8' and is now '4'");
  train::save_checkpoint(path, Session(Policy::fp16()).trainer);
  refuses("the policy's precision was 'fp16' and is now 'bf16'");

  SmallNet net;
  train::AdamW other(net.parameters(), {.beta2 = 0.9});
  train::save_checkpoint(path, train::Trainer(net, other, Policy::bf16(), {.max_grad_norm = 2}));
  for (const char* message : {"max_grad_norm was '2'", "betas 0.9 and 0.9,", "schedule was '1 factors"})
    refuses(message);

  train::save_checkpoint(path, Session(Policy::bf16()).trainer);
  nn::Safetensors file = nn::load_safetensors(path);
  file.tensors.at("model.head.bias") = ones({3});
  nn::save_safetensors(path, file);
  refuses("it is damaged");
  file.tensors.at("model.head.bias") = ones({4});
  file.tensors["model.tail.bias"] = ones({4});
  file.tensors.erase("scaler.scale");
  nn::save_safetensors(path, file);
  refuses(
      "model.head.bias has the shape [4] instead of [3]; 'model.tail.bias' is not expected; scaler.scale is "
      "missing");

  nn::save_weights(SmallNet(), path);
  refuses("it is not a checkpoint");
  nn::save_safetensors(path, {.metadata = {{"mantissa_checkpoint", concat(train::checkpoint_version + 1)}}});
  refuses("needs a newer mantissa");
  CHECK(differing(before, session.trainer.state()) == "");
}
