#include "trainers/images/train_images.h"

int main(int argc, char** argv) {
  using namespace mantissa::apps;
  return run_trainer(Program::mnist, argc, argv, train_images);
}
