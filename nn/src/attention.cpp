#include "mantissa/nn/attention.h"

#include "mantissa/autograd/tape.h"
#include "mantissa/core/error.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {

Tensor split_heads(const Tensor& x, int64_t heads) {
  if (x.rank() != 3) throw Error("Attention: needs [batch, length, width], but got ", x.shape());
  if (heads < 1 || x.size(2) % heads != 0)
    throw Error("Attention: cannot split the width ", x.size(2), " among ", heads, " heads");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}

Tensor merge_heads(const Tensor& x) { return flatten(transpose(x, 1, 2), 2); }

KeysAndValues KeyValueCache::contents() const {
  if (!room_.keys.defined() || room_.keys.size(2) == length_) return room_;
  return {slice(room_.keys, 2, 0, length_), slice(room_.values, 2, 0, length_)};
}

KeysAndValues KeyValueCache::append(const KeysAndValues& latest) {
  const int64_t length = length_ + latest.keys.size(2);
  const auto extended = [&](const Tensor& room, const Tensor& more) {
    if (length_ == 0) return contiguous(more);
    const auto used = [&] { return slice(room, 2, 0, length_); };
    Shape shape = more.shape();
    shape[2] = room.size(2);
    // Only cat() passes a gradient on, widens a dtype, and says what is wrong with a shape.
    if (is_grad_enabled() || more.dtype() != room.dtype() || shape != room.shape())
      return cat({used(), more}, 2);
    Tensor grown = room;
    if (length > room.size(2)) {
      shape[2] = std::max(length, length_ + length_ / 2 + 16);
      grown = Tensor::empty(shape, room.options());
      ops::copy(used(), view::slice(grown, 2, 0, length_));
    }
    ops::copy(more, view::slice(grown, 2, length_, length));
    return grown;
  };
  room_ = {extended(room_.keys, latest.keys), extended(room_.values, latest.values)};
  length_ = length;
  return contents();
}

void KeyValueCache::select_rows(const std::vector<int64_t>& rows) {
  if (length_ == 0) return;
  bool stays = std::ssize(rows) == room_.keys.size(0);
  for (int64_t i = 0; stays && i < std::ssize(rows); ++i) stays = rows[i] == i;
  if (stays) return;
  const CastPolicyGuard as_they_are(nullptr);
  const Tensor indices = Tensor::from(rows).detach_to(room_.keys.device());
  room_ = {index_select(room_.keys, 0, indices), index_select(room_.values, 0, indices)};
}

RotaryAngles RotaryPositions::operator()(const Tensor& positions) {
  if (frequencies_.device() != positions.device()) frequencies_ = frequencies_.detach_to(positions.device());
  const CastPolicyGuard in_f32(nullptr);
  const Tensor angles = unsqueeze(cast(positions, DType::f32), -1) * frequencies_;
  return gain_ == 1 ? RotaryAngles{cos(angles), sin(angles)}
                    : RotaryAngles{cos(angles) * gain_, sin(angles) * gain_};
}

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

KeysAndValues Attention::keys_and_values(const Tensor& x, const AttentionInputs& inputs) {
  KeyValueCache* cache = inputs.cache;
  if (cache != nullptr && cache->length() > 0 && inputs.context.defined()) return cache->contents();
  const Tensor& source = inputs.context.defined() ? inputs.context : x;
  const KeysAndValues fresh{split_heads(k_proj(source), heads_), split_heads(v_proj(source), heads_)};
  return cache != nullptr ? cache->append(fresh) : fresh;
}

Tensor Attention::forward(const Tensor& x, const AttentionInputs& inputs) {
  const Tensor queries = split_heads(q_proj(x), heads_);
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
  return out_proj(merge_heads(mixed));
}

}  // namespace mantissa::nn
