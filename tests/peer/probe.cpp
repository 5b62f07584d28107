// Shows the Python checks what the library computes.
//
//   probe gradients MODEL FOLDER   reads model.safetensors, batch.safetensors and BART's config.json; takes
//                                  one pass; writes result.safetensors and after.safetensors
//   probe logits FOLDER BATCH OUT  runs a Hugging Face BART in evaluation
//   probe tokens FOLDER            prints the tokens of each line of standard input
//   probe pixels IMAGE H W OUT     decodes an image file

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;
namespace fs = std::filesystem;

namespace {

Tensor logits_of(models::Bart& bart, const TensorMap& batch) {
  return bart(batch.at("input_ids"), batch.at("attention_mask"), batch.at("decoder_input_ids"));
}

void write_gradients(const std::string& name, const fs::path& folder) {
  const TensorMap batch = nn::load_safetensors(folder / "batch.safetensors").tensors;
  std::unique_ptr<nn::ModuleBase> model;
  Tape tape;
  Tensor logits;
  TensorMap result;
  if (name == "bart") {
    auto bart = models::load_bart(folder);
    logits = logits_of(*bart, batch);
    model = std::move(bart);
  } else {
    auto classifier = models::find_model(name).make(models::find_model(name).default_problem);
    nn::load_weights(*classifier, folder / "model.safetensors");
    const ForwardHook keep_convolutions(*classifier, [&](const OpEvent& event) {
      if (event.op.name() == "conv2d" && !std::get<bool>(event.call.attributes().at("relu")))
        result[event.scope->path()] = event.output;
    });
    logits = (*classifier)(batch.at("images"));
    model = std::move(classifier);
  }
  tape.backward(cross_entropy(flatten(logits, 0, -2), flatten(batch.at("labels")), {.label_smoothing = 0.1}));
  result["logits"] = logits;
  for (const auto& [path, parameter] : model->named_parameters()) {
    if (parameter.requires_grad()) result[path] = parameter.grad();
  }
  nn::save_safetensors(folder / "result.safetensors", {result});
  nn::save_weights(*model, folder / "after.safetensors");
}

void write_logits(const fs::path& folder, const fs::path& batch, const fs::path& out) {
  const auto bart = models::load_bart(folder);
  bart->eval();
  nn::save_safetensors(out, {{{"logits", logits_of(*bart, nn::load_safetensors(batch).tensors)}}});
}

void print_tokens(const fs::path& folder) {
  const auto tokenizer = data::load_tokenizer(folder);
  for (const std::string& line : data::read_standard_input()) {
    for (const int64_t token : tokenizer->encode(line)) std::cout << token << ' ';
    std::cout << '\n';
  }
}

void write_pixels(const fs::path& image, Size2d size, const fs::path& out) {
  nn::save_safetensors(out, {{{"pixels", data::read_image(image, 3, size)}}});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "gradients") write_gradients(words.at(1), words.at(2));
  if (words.at(0) == "logits") write_logits(words.at(1), words.at(2), words.at(3));
  if (words.at(0) == "pixels")
    write_pixels(words.at(1), {std::stoll(words.at(2)), std::stoll(words.at(3))}, words.at(4));
  if (words.at(0) == "tokens") print_tokens(words.at(1));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
