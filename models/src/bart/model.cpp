#include <algorithm>

#include "bart/layers.h"

#include "mantissa/autograd/tape.h"
#include "mantissa/core/messages.h"
#include "mantissa/core/view.h"
#include "mantissa/nn/init.h"
#include "mantissa/nn/skip_init.h"
#include "mantissa/nn/state.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::models {
namespace {

BartConfig checked(BartConfig config) {
  config.check();
  GenerationConfig& generation = config.generation;
  generation.decoder_start_token_id =
      generation.decoder_start_token_id.value_or(config.decoder_start_token_id);
  if (generation.eos_token_ids.empty()) generation.eos_token_ids = {config.eos_token_id};
  generation = generation.after_prompt(1);
  return config;
}

Tensor take_rows(const Tensor& tensor, const std::vector<int64_t>& rows) {
  if (!tensor.defined()) return tensor;
  std::vector<Tensor> parts(rows.size());
  std::ranges::transform(rows, parts.begin(),
                         [&](int64_t row) { return view::slice(tensor, 0, row, row + 1); });
  return cat(parts, 0);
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

Bart::Bart(const BartConfig& config, SkipInit /*tag*/)
    : config_(checked(config)),
      body_(add<Body>("model", config_)),
      head_(add<Head>("lm_head", body_.shared.weight)),
      final_logits_bias_(add_buffer("final_logits_bias", zeros({1, config.vocab_size}))) {}

Bart::Bart(const BartConfig& config, const std::filesystem::path& weights) : Bart(config, SkipInit()) {
  load_weights(weights);
}

Bart::Bart(const BartConfig& config) : Bart(config, SkipInit()) {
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
  if (is_training() && (config_.encoder_layerdrop != 0 || config_.decoder_layerdrop != 0))
    throw InputError("bart: to train, encoder_layerdrop and decoder_layerdrop must be 0");
  return head_(body_.decoder(decoder_inputs, body_.encode(source, source_mask)), final_logits_bias_);
}

std::vector<Generated> Bart::decode(const Tensor& source, const Tensor& source_mask,
                                    const std::vector<int64_t>& limits) {
  config_.generation.check(config_.vocab_size);
  if (source.rank() != 2 || source.size(0) != std::ssize(limits))
    throw Error("bart: ", limits.size(), " limits need token ids [", limits.size(),
                ", length], but their shape is ", source.shape());
  const nn::EvalMode evaluating(*this);
  const NoGrad no_grad;
  const Call entered(*this);
  const GenerationConfig& generation = config_.generation;
  std::vector<Prompt> prompts;
  prompts.reserve(limits.size());
  for (const int64_t limit : limits)
    prompts.push_back(
        {{generation.decoder_start_token_id.value()}, std::min(limit, config_.max_position_embeddings)});
  bart::Source encoded = body_.encode(source, source_mask);
  bart::Stack::Cache cache;
  return search(generation, prompts, [&](const Sequences& sequences, const std::vector<int64_t>& parents) {
    if (generation.num_beams > 1 && cache.length == 0) {
      std::vector<int64_t> sources = parents;
      for (int64_t& row : sources) row /= generation.num_beams;
      encoded = {take_rows(encoded.states, sources), take_rows(encoded.mask, sources)};
    }
    for (bart::LayerCache& layer : cache.layers) layer.own.select_rows(parents);
    const Tensor latest = last_tokens(sequences, 1).detach_to(source.device());
    return flatten(head_(body_.decoder(latest, encoded, &cache), final_logits_bias_), 1);
  });
}

std::vector<std::vector<int64_t>> Bart::generate(const Tensor& source, const Tensor& source_mask,
                                                 int64_t max_tokens) {
  std::vector<std::vector<int64_t>> rows;
  for (Generated& row : decode(source, source_mask, std::vector(source.size(0), max_tokens)))
    rows.push_back(std::move(row.tokens));
  return rows;
}

void Bart::set_generation(const GenerationConfig& generation) {
  config_.generation = generation;
  config_ = checked(config_);
}

void Bart::load_weights(const std::filesystem::path& path) {
  TensorMap values{{"final_logits_bias", zeros_like(final_logits_bias_)}};
  const TensorMap own = state_dict(), weights = nn::read_weights(path);
  std::vector<std::string> unused;
  try {
    for (const auto& [given, tensor] : nn::adapt_weights(*this, weights)) {
      const bool lacks_prefix =
          given.starts_with("encoder.") || given.starts_with("decoder.") || given.starts_with("shared.");
      const std::string name = lacks_prefix ? "model." + given : given;
      if (name.ends_with("coder.version")) continue;  // From fairseq, where BART was trained.
      if (own.contains(name) || name.find(".layers.") != std::string::npos) {
        values[name] = tensor;
      } else {
        unused.push_back(in_quotes(name));
      }
    }
    load_state_dict(values);
  } catch (const InputError& error) {
    throw InputError("the weights in ", path, " do not fit this BART: ", error.what());
  }
  if (!unused.empty()) print_note(concat("did not use these tensors of ", path, ": ", join_some(unused, 8)));
}

std::unique_ptr<Bart> load_bart(const std::filesystem::path& folder) {
  BartConfig config = load_bart_config(folder / "config.json");
  config.generation = read_generation_config(files_in(folder));
  std::unique_ptr<Bart> bart;
  nn::skip_init([&] { bart = std::make_unique<Bart>(config, folder); });
  return bart;
}

}  // namespace mantissa::models
