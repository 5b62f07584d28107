#pragma once

#include "support/models.h"

namespace mantissa::test {

struct Session {
  explicit Session(const amp::Policy& policy) : trainer(net, adamw, policy) {}

  void train(int steps) {
    for (int i = 0; i < steps; ++i) trainer.step([&] { return net.random_loss(); });
  }

  SmallNet net;
  train::AdamW adamw{net.parameters(), {.lr = 0.01, .schedule = train::Schedule::cosine(20, 2)}};
  train::Trainer trainer;
};

inline std::vector<amp::Policy> every_level() {
  return {amp::Policy::fp32(),
          amp::Policy::bf16(),
          amp::Policy::fp16(),
          amp::Policy::fp16(amp::OptLevel::O2),
          amp::Policy::bf16(amp::OptLevel::O3),
          amp::Policy::named("fp8-delayed"),
          amp::Policy::named("nvfp4"),
          amp::Policy::named("fp8-hybrid")};
}

}  // namespace mantissa::test
