#include "functions/composites.h"

namespace mantissa::detail {
namespace {

class Body final : public Composite {
 public:
  Body(const OpDef& def, std::function<Tensors(Inputs)> function, Attributes attributes)
      : Composite(def), function_(std::move(function)), attributes_(std::move(attributes)) {}

  Tensors body(Inputs inputs) override { return function_(inputs); }
  Attributes attributes() const override { return attributes_; }
  double multiplications(Inputs inputs, const Tensor& output) const override {
    const auto stated = attributes_.find("multiplications");
    return stated != attributes_.end() ? std::get<double>(stated->second)
                                       : Op::multiplications(inputs, output);
  }

 private:
  std::function<Tensors(Inputs)> function_;
  Attributes attributes_;
};

}  // namespace

Tensor with_index_errors_of(std::string_view op, const std::function<Tensor()>& look_up) try {
  return look_up();
} catch (const InputError& error) {
  const std::string_view message = error.what(), finder = message.substr(0, message.find(':'));
  if (finder != "gather" && finder != "scatter_add" && finder != "embedding") throw;
  throw InputError(op, message.substr(finder.size()));
}

Tensors dispatch_body(const OpDef& def, const Tensors& inputs, std::function<Tensors(Inputs)> body,
                      Attributes attributes) {
  return dispatch_all(std::make_unique<Body>(def, std::move(body), std::move(attributes)), inputs);
}

}  // namespace mantissa::detail

mantissa::Tensor mantissa::composite(const OpDef& def, const std::vector<Tensor>& inputs,
                                     std::function<Tensor(Inputs)> body) {
  return detail::dispatch_body(def, inputs,
                               [body = std::move(body)](Inputs in) { return std::vector{body(in)}; })[0];
}
