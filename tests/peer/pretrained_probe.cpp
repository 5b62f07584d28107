// Shows pretrained.py what the library makes of a timm folder.
//
//   pretrained_probe FOLDER OUT IMAGE...   writes the cropped images and their logits

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::filesystem::path out = words.at(1);
  const train::SavedRun saved(words[0]);
  const Tensor pixels = saved.config.read_images({words.begin() + 2, words.end()});
  data::ImageLoader loader({pixels, zeros({pixels.size(0)}, {DType::i64})},
                           {.batch_size = pixels.size(0),
                            .shuffle = false,
                            .mean = saved.config.pixel_mean,
                            .deviation = saved.config.pixel_deviation});
  nn::save_safetensors(out,
                       {{{"pixels", pixels}, {"logits", (*saved.classifier)(loader.batch(0, 0).inputs)}}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
