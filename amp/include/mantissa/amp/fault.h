#pragma once

#include <functional>
#include <optional>
#include <string>

#include "mantissa/core/names.h"
#include "mantissa/core/tensor.h"

namespace mantissa::amp {

enum class Pass : uint8_t { forward, backward };

enum class FaultCause : uint8_t {
  input,      ///< A tensor that came from outside the model was not finite.
  weight,     ///< Nor was a parameter.
  overflow,   ///< Finite values gave one too large for the format.
  undefined,  ///< They gave one that no format holds, as the log of a negative number does.
};

inline constexpr Names<Pass, 2> pass_names{"pass", {"forward", "backward"}};
inline constexpr Names<FaultCause, 4> fault_cause_names{"cause",
                                                        {"input", "weight", "overflow", "undefined"}};

/// Where a value that is not finite first appeared.
struct Fault {
  std::optional<std::string>
      layer;  ///< Its path, which for the model itself is empty. Unset outside the model.
  std::string op;
  Pass pass = Pass::forward;
  FaultCause cause = FaultCause::overflow;
  std::string tensor;  ///< Which of the op's, as "output" or "weight gradient".
  std::string format;
  /// For an input's gradient: the layer that made the input, and so chose that format. Empty if there is
  /// none.
  std::string input_layer;
  bool is_nan = false;
  /// The largest finite magnitude that went into that pass of the op, with any loss scale.
  double largest_input = 0;
};

/// One clause, as "in fc2 (linear, forward), where the output overflows fp16; the op's largest input is 812".
std::string to_string(const Fault& fault);

/// Runs `loss` and its backward pass, times `loss_scale`, under the Autocast in force, and checks every
/// tensor. It adds to the parameters' gradients. A value that does no harm, as a mask's minus infinity, is no
/// fault.
std::optional<Fault> find_fault(const std::function<Tensor()>& loss, double loss_scale = 1);

}  // namespace mantissa::amp
