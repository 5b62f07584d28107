#include <sstream>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

std::string printed(const nn::ModuleBase& model) {
  std::ostringstream text;
  text << "\n" << model;
  return text.str();
}

template <class Inner>
struct Repeated : nn::Module<Repeated<Inner>> {
  std::string extra_repr() const override { return nn::LayerSettings().add("times", 3, 1); }
};

}  // namespace

TEST_CASE("a model prints its layers, and counts a tied parameter once") {
  struct Tagger : nn::Module<Tagger> {
    nn::Embedding& tokens = add<nn::Embedding>("tokens", 100, 12, EmbeddingOptions{0});
    nn::ModuleList<nn::LayerNorm>& norms = add<nn::ModuleList<nn::LayerNorm>>("norms", 4, 12);
    nn::Linear& head = add<nn::Linear>("head", 12, 100);
  } net;
  net.head.weight = net.tokens.weight;
  net.norms[3].bias.set_requires_grad(false);
  CHECK(net.num_parameters() == 1396);
  CHECK(printed(net) == R"(
Tagger                                       1,396
  tokens: Embedding(100, 12, padding_idx=0)  1,200
  norms: ModuleList<LayerNorm>                  96
    0-2: 3 x LayerNorm(12)                      24
    3: LayerNorm(12)                            24  bias frozen
  head: Linear(12, 100)                        100  weight tied to tokens.weight
1,396 parameters, of which 12 frozen)");
}

TEST_CASE("a layer prints the settings that are not its defaults") {
  const auto first_line = [](const nn::ModuleBase& layer) {
    const std::string text = printed(layer).substr(1);
    return text.substr(0, std::min(text.find("  "), text.find('\n')));
  };
  CHECK(first_line(nn::Conv2d(4, 6, {3, 1},
                              {.stride = 2, .groups = 2, .bias = false, .activation = Activation::relu})) ==
        "Conv2d(4, 6, kernel_size=3x1, stride=2x2, groups=2, bias=false, activation=relu)");
  CHECK(first_line(nn::BatchNorm(6, {.momentum = 0.5})) == "BatchNorm(6, momentum=0.5)");
  CHECK(first_line(nn::MaxPool2d(3, {.padding = 1})) == "MaxPool2d(kernel_size=3x3, padding=1x1)");
  CHECK(first_line(nn::Attention(8, 2, 0.1)) == "Attention(8, heads=2, dropout=0.1)");
  CHECK(first_line(nn::Dropout(0.25)) == "Dropout(p=0.25)");
  CHECK(first_line(nn::GELU()) == "GELU");
  CHECK(first_line(Repeated<std::pair<nn::ReLU, SmallNet::Block>>()) ==
        "Repeated<pair<ReLU, Block> >(times=3)");
}
