#include <iostream>

#include "gpu/kernel_rates/timing.h"

#include "mantissa/mantissa.h"

namespace mantissa::rates {

void time_transformer(const Setup& setup, const std::string& precision) {
  const int64_t width = setup.is_small ? 64 : 4096;
  const int64_t length = setup.is_small ? 16 : 1024;
  const int64_t batch_size = setup.is_small ? 2 : 16;
  const int64_t heads = setup.is_small ? 2 : width / 128;
  const amp::Policy policy = amp::Policy::named(precision);
  models::Bart model({.vocab_size = 2 * width,
                      .d_model = width,
                      .encoder_layers = 1,
                      .decoder_layers = 1,
                      .encoder_attention_heads = heads,
                      .decoder_attention_heads = heads,
                      .encoder_ffn_dim = 4 * width,
                      .decoder_ffn_dim = 4 * width,
                      .max_position_embeddings = length,
                      .dropout = 0});
  model.set_device(setup.device);
  train::AdamW adamw(model.parameters(), {.lr = 1e-5});
  train::Trainer trainer(model, adamw, policy);
  const auto tokens = [&] { return randint(4, 2 * width, {batch_size, length}, {DType::i64, setup.device}); };
  const Tensor source = tokens();
  const Tensor inputs = tokens();
  const Tensor targets = flatten(tokens());
  const Call step = [&] {
    trainer.step([&] { return cross_entropy(flatten(model(source, Tensor(), inputs), 0, 1), targets); });
  };

  const Timing timing = time_calls(setup, [&] { return Call(step); });
  // A skipped step leaves out the update, and would flatter its precision.
  if (trainer.scaler().skipped_steps() > 0) throw Error("steps were skipped under ", precision);
  std::cout << R"({"width": )" << width << R"(, "step_ms": )" << timing.ms << "}\n";
}

}  // namespace mantissa::rates
