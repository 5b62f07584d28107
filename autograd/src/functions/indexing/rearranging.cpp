#include "mantissa/autograd/functions/rearranging.h"

#include <algorithm>

#include "functions/composites.h"

namespace mantissa {
namespace {

constexpr OpDef copying_def(std::string_view name) {
  return {name, PrecisionClass::as_is, {Role::activation}, detail::copies};
}

constexpr OpDef pad_def = copying_def("pad"), flip_def = copying_def("flip"), roll_def = copying_def("roll");
constexpr OpDef repeat_def = copying_def("repeat"), interleave_def = copying_def("repeat_interleave");
constexpr OpDef tril_def = copying_def("tril"), triu_def = copying_def("triu");

Tensor places_along(const Tensor& x, int64_t axis) { return arange(x.size(axis), {DType::i64, x.device()}); }

/// What padding puts at one end of an axis.
Tensor border(const Tensor& x, int axis, int64_t width, bool is_before, const PadOptions& options) {
  const int64_t size = x.size(axis);
  Shape shape = x.shape();
  shape[axis] = width;
  if (options.mode == PadMode::constant) return broadcast_to(full({}, options.value, x.options()), shape);
  const int64_t needed =
      options.mode == PadMode::replicate ? 1 : width + (options.mode == PadMode::reflect ? 1 : 0);
  if (size < needed)
    throw Error("pad: in this mode a width of ", width, " needs ", needed, " elements, but axis ", axis,
                " has ", size);
  const auto first = [&](int64_t count, int64_t skipped) { return slice(x, axis, skipped, skipped + count); };
  const auto last = [&](int64_t count, int64_t skipped) { return first(count, size - count - skipped); };
  if (options.mode == PadMode::replicate) return broadcast_to(is_before ? first(1, 0) : last(1, 0), shape);
  if (options.mode == PadMode::circular) return is_before ? last(width, 0) : first(width, 0);
  return flip(is_before ? first(width, 1) : last(width, 1), {axis});
}

Tensor padded_along(const Tensor& x, int axis, int64_t before, int64_t after, const PadOptions& options) {
  const int64_t start = std::max<int64_t>(-before, 0), stop = x.size(axis) + std::min<int64_t>(after, 0);
  if (start > stop)
    throw Error("pad: cannot crop ", x.size(axis) + start - stop, " elements from an axis of ", x.size(axis));
  detail::Tensors parts{before < 0 || after < 0 ? slice(x, axis, start, stop) : x};
  // As in PyTorch, only circular padding crops first.
  const Tensor whole = options.mode == PadMode::circular ? parts[0] : x;
  if (before > 0) parts.insert(parts.begin(), border(whole, axis, before, /*is_before=*/true, options));
  if (after > 0) parts.push_back(border(whole, axis, after, /*is_before=*/false, options));
  return parts.size() == 1 ? parts[0] : cat(parts, axis);
}

/// Stretches a new axis before `axis` or after it, and merges the two.
Tensor repeated_along(std::string_view op, const Tensor& x, int axis, int64_t count, bool is_interleaved) {
  if (count < 0) throw Error(op, ": a count cannot be negative, but is ", count);
  if (count <= 1) return count == 1 ? x : slice(x, axis, 0, 0);
  const int added = is_interleaved ? axis + 1 : axis;
  Shape shape = x.shape();
  shape.insert(added, count);
  return contiguous(flatten(broadcast_to(unsqueeze(x, added), shape), axis, axis + 1));
}

Tensor triangle(const OpDef& def, const Tensor& x, int64_t diagonal) {
  if (x.rank() < 2) throw Error(def.name(), ": needs at least two axes, but the shape is ", x.shape());
  return composite(def, {x}, [is_lower = &def == &tril_def, diagonal](Inputs in) {
    const Tensor diagonals = places_along(in[0], -1) - unsqueeze(places_along(in[0], -2), 1);
    return where(is_lower ? diagonals <= diagonal : diagonals >= diagonal, in[0], zeros({}, in[0].options()));
  });
}

/// A result that would be `x` itself, or a view of it, gets storage of its own.
Tensor copy_of(const OpDef& def, const Tensor& x, const std::function<Tensor(Tensor)>& rearranged,
               Attributes attributes = {}) {
  const auto body = [rearranged](Inputs in) -> detail::Tensors {
    const Tensor result = rearranged(in[0]);
    return {result.shares_storage_with(in[0]) ? clone(result) : result};
  };
  return detail::dispatch_body(def, {x}, body, std::move(attributes))[0];
}

}  // namespace

detail::OpList detail::rearranging_ops() {
  return {&pad_def, &flip_def, &roll_def, &repeat_def, &interleave_def, &tril_def, &triu_def};
}

Tensor pad(const Tensor& x, const std::vector<int64_t>& widths, const PadOptions& options) {
  if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.rank()) {
    throw Error("pad: needs a pair of widths for each of up to ", x.rank(), " axes, but got ", widths.size(),
                " widths");
  }
  return copy_of(pad_def, x, [=](Tensor y) {
    for (int pair = 0; 2 * pair < std::ssize(widths); ++pair)
      y = padded_along(y, y.rank() - 1 - pair, widths[2 * pair], widths[2 * pair + 1], options);
    return y;
  });
}

Tensor flip(const Tensor& x, const Axes& axes) {
  return copy_of(flip_def, x, [axes = resolve_axes("flip", axes, x.rank())](Tensor y) {
    for (const int64_t axis : axes) y = index_select(y, axis, (y.size(axis) - 1) - places_along(y, axis));
    return y;
  });
}

Tensor roll(const Tensor& x, const Dims& shifts, const Axes& axes) {
  if (axes.empty() && shifts.size() == 1) return reshape(roll(flatten(x), shifts[0], 0), x.shape());
  if (shifts.size() != axes.size()) throw Error("roll: the shifts ", shifts, " do not match the axes ", axes);
  Axes along = axes;
  for (int64_t& axis : along) axis = resolve_axis("roll", axis, x.rank());
  const auto rolled = [=](Tensor y) {
    for (int i = 0; i < along.size(); ++i) {
      const int64_t size = y.size(along[i]), cut = size == 0 ? 0 : -(shifts[i] % size);
      y = cat({slice(y, along[i], cut, size), slice(y, along[i], 0, cut)}, along[i]);
    }
    return y;
  };
  return copy_of(roll_def, x, rolled, {{"shifts", shifts}, {"axes", along}});
}

Tensor repeat(const Tensor& x, const Dims& counts) {
  if (counts.size() < x.rank())
    throw Error("repeat: needs a count for each axis of the shape ", x.shape(), ", but got ", counts);
  return copy_of(repeat_def, x, [counts](Tensor y) {
    while (y.rank() < counts.size()) y = unsqueeze(y, 0);
    for (int axis = y.rank() - 1; axis >= 0; --axis)
      y = repeated_along("repeat", y, axis, counts[axis], /*is_interleaved=*/false);
    return y;
  });
}

Tensor repeat_interleave(const Tensor& x, int64_t count, std::optional<int64_t> axis) {
  if (!axis) return repeat_interleave(flatten(x), count, 0);
  return copy_of(interleave_def, x,
                 [count, along = resolve_axis("repeat_interleave", *axis, x.rank())](const Tensor& y) {
                   return repeated_along("repeat_interleave", y, along, count, /*is_interleaved=*/true);
                 });
}

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<int64_t> axis) {
  if (!axis) return repeat_interleave(flatten(x), counts, 0);
  detail::check_integers("repeat_interleave", "integer counts", counts);
  if (counts.numel() == 1) return repeat_interleave(x, counts.item<int64_t>(), axis);
  const int64_t size = x.size(resolve_axis("repeat_interleave", *axis, x.rank()));
  if (counts.shape() != Shape{size})
    throw Error("repeat_interleave: an axis of size ", size, " needs as many counts, but their shape is ",
                counts.shape());
  std::vector<int64_t> places;
  for (int64_t place = 0; const int64_t count : counts.to_vector<int64_t>()) {
    if (count < 0) throw Error("repeat_interleave: a count cannot be negative, but is ", count);
    places.insert(places.end(), count, place++);
  }
  return copy_of(interleave_def, x,
                 [along = *axis, index = Tensor::from(places).detach_to(x.device())](const Tensor& y) {
                   return index_select(y, along, index);
                 });
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle(tril_def, x, diagonal); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle(triu_def, x, diagonal); }

}  // namespace mantissa
