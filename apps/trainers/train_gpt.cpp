#include "trainers/language/train_language.h"

int main(int argc, char** argv) {
  using namespace mantissa::apps;
  return run_trainer(Program::gpt, argc, argv, train_language);
}
