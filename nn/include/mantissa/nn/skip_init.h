#pragma once

#include <functional>
#include <memory>

#include "mantissa/nn/state.h"

namespace mantissa::nn {

/// Runs a function that builds a model and loads it, without drawing the initial values. Meanwhile nn::init
/// gives NaN on this thread, and moves its stream as far as drawing would, so later random numbers are the
/// same.
///
/// Afterwards it throws an InputError if such a value is left in a parameter or buffer of any module that was
/// built, or if a tensor from nn::init is kept anywhere else.
void skip_init(const std::function<void()>& build_and_load);

/// Builds a model from `arguments` under skip_init(), and loads all its weights from `path`.
template <class Model, class... Arguments>
std::unique_ptr<Model> load_model(const std::filesystem::path& path, Arguments&&... arguments) {
  std::unique_ptr<Model> model;
  skip_init([&] {
    model = std::make_unique<Model>(std::forward<Arguments>(arguments)...);
    load_weights(*model, path);
  });
  return model;
}

}  // namespace mantissa::nn
