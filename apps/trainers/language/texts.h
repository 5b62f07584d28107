#pragma once

#include "trainers/starting_point.h"

#include "mantissa/data/token_text.h"

namespace mantissa::apps {

/// The files that the flags name, once any download is done. Without `train`, a model is only measured.
struct TextFiles {
  std::optional<std::filesystem::path> train, validation, test;

  std::vector<std::filesystem::path> all() const;
};

TextFiles find_texts(const TrainFlags& flags, const StartingPoint& start);

/// That of a resumed run, of --tokenizer or of --init, or else one of the texts' characters.
std::shared_ptr<const data::Tokenizer> choose_tokenizer(const TrainFlags& flags, const StartingPoint& start,
                                                        const TextFiles& files);

struct Texts {
  std::optional<data::TokenText> train, validation;
  data::TokenText test;
  std::string description;  ///< For the banner.
  train::Settings settings;
};

/// What has no file of its own comes from the end of the training text. A file is tokenised once, however
/// many runs the process makes.
Texts tokenize_texts(const TrainFlags& flags, const TextFiles& files, const data::Tokenizer& tokenizer);

}  // namespace mantissa::apps
