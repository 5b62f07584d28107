#pragma once

#include "trainers/images/train_images.h"
#include "trainers/language/train_language.h"
#include "trainers/text/train_text.h"

namespace mantissa::apps {

/// For the commands that take any model.
inline void with_job(const TrainFlags& flags, const JobUse& use) {
  if (flags.default_trainer() == Program::gpt) return with_language_job(flags, use);
  (flags.default_trainer() == Program::bart ? with_text_job : with_image_job)(flags, use);
}

}  // namespace mantissa::apps
