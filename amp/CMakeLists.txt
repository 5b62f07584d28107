mantissa_layer(amp
  SOURCES autocast.cpp loss_scaler.cpp plan.cpp policy.cpp policy_file.cpp recipe.cpp recipe_file.cpp
    rounding_state.cpp
  ABOVE autograd
  USES nlohmann_json::nlohmann_json)
