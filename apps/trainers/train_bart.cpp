#include "trainers/text/train_text.h"

int main(int argc, char** argv) {
  using namespace mantissa::apps;
  return run_trainer(Program::bart, argc, argv, train_text);
}
