#include <algorithm>

#include "bart/layers.h"

#include "mantissa/autograd/tape.h"
#include "mantissa/core/view.h"
#include "mantissa/nn/init.h"
#include "mantissa/nn/state.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::models {
namespace {

const BartConfig& checked(const BartConfig& config) {
  config.check();
  return config;
}

}  // namespace

struct Bart::Body : nn::ModuleBase {
  explicit Body(const BartConfig& config)
      : shared(add<nn::Embedding>("shared", Parameter(zeros({config.vocab_size, config.d_model})))),
        encoder(add<bart::Stack>("encoder", config, bart::Side::encoder, shared.weight)),
        decoder(add<bart::Stack>("decoder", config, bart::Side::decoder, shared.weight)) {}

  bart::Source encode(const Tensor& ids, const Tensor& mask) {
    const Tensor visible = mask.defined() && mask.dtype() != DType::boolean ? mask != 0 : mask;
    return {encoder(ids, bart::Source{.mask = visible}), visible};
  }

  nn::Embedding& shared;
  bart::Stack& encoder;
  bart::Stack& decoder;
};

struct Bart::Head : nn::Module<Head> {
  explicit Head(const Parameter& table) : weight(add_parameter("weight", table)) {}
  Tensor forward(const Tensor& x, const Tensor& bias) const { return linear(x, weight, flatten(bias)); }

  Parameter& weight;
};

Bart::Bart(const BartConfig& config)
    : config_(checked(config)),
      body_(add<Body>("model", config_)),
      head_(add<Head>("lm_head", body_.shared.weight)),
      final_logits_bias_(add_buffer("final_logits_bias", zeros({1, config.vocab_size}))) {
  for (Parameter& parameter : parameters()) {
    if (parameter.rank() == 2)
      parameter.assign(config.init_std > 0 ? nn::init::normal(parameter.shape(), 0, config.init_std)
                                           : zeros_like(parameter));
  }
  for (auto& [name, parameter] : named_parameters()) {
    if (name.ends_with(".bias")) parameter.assign(zeros_like(parameter));
  }
  ops::copy(zeros({}), view::slice(body_.shared.weight, 0, config.pad_token_id, config.pad_token_id + 1));
}

Tensor Bart::forward(const Tensor& source, const Tensor& source_mask, const Tensor& decoder_inputs) {
  return head_(body_.decoder(decoder_inputs, body_.encode(source, source_mask)), final_logits_bias_);
}

std::vector<std::vector<int64_t>> Bart::generate(const Tensor& source, const Tensor& source_mask,
                                                 int64_t max_tokens) {
  const nn::EvalMode evaluating(*this);
  const NoGrad no_grad;
  const Call entered(*this);
  const bart::Source encoded = body_.encode(source, source_mask);
  const auto column_of = [&](int64_t token) {
    return full({source.size(0), 1}, static_cast<double>(token), {DType::i64, source.device()});
  };

  std::vector<std::vector<int64_t>> rows(source.size(0));
  std::vector<bool> is_open(rows.size(), true);
  bart::Stack::Cache cache;
  Tensor latest = column_of(config_.decoder_start_token_id);
  while (cache.length < std::min(max_tokens, config_.max_position_embeddings) &&
         std::ranges::count(is_open, true) > 0) {
    latest = argmax(head_(body_.decoder(latest, encoded, &cache), final_logits_bias_), 2);
    if (cache.length == 1 && config_.forced_bos_token_id) latest = column_of(*config_.forced_bos_token_id);
    const std::vector<int64_t> tokens = latest.to_vector<int64_t>();
    for (size_t row = 0; row < rows.size(); ++row) {
      is_open[row] = is_open[row] && tokens[row] != config_.eos_token_id;
      if (is_open[row]) rows[row].push_back(tokens[row]);
    }
  }
  return rows;
}

void Bart::load_weights(const std::filesystem::path& path) {
  TensorMap values{{"final_logits_bias", zeros_like(final_logits_bias_)}};
  const TensorMap own = state_dict();
  for (const auto& [name, tensor] : nn::read_weights(path))
    values[own.contains("model." + name) ? "model." + name : name] = tensor;
  try {
    load_state_dict(values);
  } catch (const InputError& error) {
    throw InputError("the weights in ", path, " do not fit this BART: ", error.what());
  }
}

std::unique_ptr<Bart> load_bart(const std::filesystem::path& folder) {
  BartConfig config = load_bart_config(folder / "config.json");
  config.init_std = 0;  // Drawing a large model's weights takes longer than reading them.
  auto model = std::make_unique<Bart>(config);
  model->load_weights(folder / "model.safetensors");
  return model;
}

}  // namespace mantissa::models
