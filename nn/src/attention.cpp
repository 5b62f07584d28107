#include "mantissa/nn/attention.h"

#include "mantissa/core/error.h"

namespace mantissa::nn {

Attention::Attention(int64_t width, int64_t heads, double dropout)
    : q_proj(add<Linear>("q_proj", width, width)),
      k_proj(add<Linear>("k_proj", width, width)),
      v_proj(add<Linear>("v_proj", width, width)),
      out_proj(add<Linear>("out_proj", width, width)),
      heads_(heads),
      dropout_(dropout) {
  if (heads < 1 || width % heads != 0)
    throw InputError("Attention: cannot split the width ", width, " among ", heads, " heads");
}

std::string Attention::extra_repr() const {
  return LayerSettings(q_proj.weight.size(1), ", heads=", heads_).add("dropout", dropout_, 0);
}

Tensor Attention::split_heads(const Tensor& x) const {
  if (x.rank() != 3) throw Error("Attention: needs [batch, length, width], but got ", x.shape());
  return transpose(reshape(x, {x.size(0), x.size(1), heads_, x.size(2) / heads_}), 1, 2);
}

KeyValueCache Attention::keys_and_values(const Tensor& x, const AttentionInputs& inputs) {
  KeyValueCache* cache = inputs.cache;
  const bool has_earlier = cache != nullptr && cache->keys.defined();
  if (has_earlier && inputs.context.defined()) return *cache;
  const Tensor& source = inputs.context.defined() ? inputs.context : x;
  KeyValueCache fresh{split_heads(k_proj(source)), split_heads(v_proj(source))};
  if (cache == nullptr) return fresh;
  *cache = has_earlier
               ? KeyValueCache{cat({cache->keys, fresh.keys}, 2), cat({cache->values, fresh.values}, 2)}
               : KeyValueCache{contiguous(fresh.keys), contiguous(fresh.values)};
  return *cache;
}

Tensor Attention::forward(const Tensor& x, const AttentionInputs& inputs) {
  const Tensor queries = split_heads(q_proj(x));
  const auto [keys, values] = keys_and_values(x, inputs);
  const Tensor& mask = inputs.key_mask;
  if (mask.defined() && mask.shape() != Shape{keys.size(0), keys.size(2)})
    throw Error("Attention: the key mask must have the shape ", Shape{keys.size(0), keys.size(2)},
                ", but has ", mask.shape());
  const Tensor mixed =
      attention(queries, keys, values,
                {.mask = mask.defined() ? reshape(mask, {mask.size(0), 1, 1, mask.size(1)}) : mask,
                 .causal = inputs.causal,
                 .dropout = is_training() ? dropout_ : 0});
  return out_proj(flatten(transpose(mixed, 1, 2), 2));
}

}  // namespace mantissa::nn
