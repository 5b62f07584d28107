#include <atomic>
#include <thread>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// A sample's input is its index and the epoch. `on_get` gives its target.
struct Watched : data::Dataset {
  int64_t size() const override { return 23; }
  data::Sample get(int64_t index, int64_t epoch) const override {
    ++calls;
    return {Tensor::from<int64_t>({index, epoch}), on_get(index)};
  }

  std::function<Tensor(int64_t index)> on_get = [](int64_t) { return zeros({}); };
  mutable std::atomic<int> calls = 0;
};

bool comes_true(const std::function<bool()>& condition) {
  for (int wait = 0; wait < 20'000 && !condition(); ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return condition();
}

}  // namespace

TEST_CASE("workers give the same batches, in any order of asking") {
  const Watched set;
  data::DataLoader plain(set, {.batch_size = 3, .seed = 5, .device = device()});
  for (const int64_t workers : {1, 3}) {
    data::DataLoader ahead(set, {.batch_size = 3, .seed = 5, .device = device(), .num_workers = workers});
    const auto check = [&](int64_t epoch, int64_t index) {
      const Tensor inputs = ahead.batch(epoch, index).inputs;
      CHECK(inputs.device() == device());
      CHECK(identical(inputs, plain.batch(epoch, index).inputs));
    };
    for (int64_t step = 5; step < 20; ++step) check(step / 8, step % 8);
    for (const int64_t index : {3, 3, 5, 0, 7}) check(2, index);
    check_error([&] { ahead.batch(0, 8); }, "there is no batch 8");
  }
}

TEST_CASE("workers run ahead by a bounded number of batches, and stop at the epoch's end") {
  const Watched set;
  {
    data::DataLoader loader(set, {.batch_size = 2, .num_workers = 2, .prefetch_factor = 2});
    loader.batch(0, 0);
    CHECK(comes_true([&] { return set.calls >= 10; }));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    CHECK(set.calls == 10);
    for (int64_t index = 1; index < loader.batches_per_epoch(); ++index) loader.batch(0, index);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  CHECK(set.calls == set.size());
  check_error<InputError>([&] { data::DataLoader(set, {.num_workers = -1}); }, "num_workers");
  check_error<InputError>([&] { data::DataLoader(set, {.num_workers = 1, .prefetch_factor = 0}); },
                          "prefetch_factor");
}

TEST_CASE("a worker's error comes from its own batch, and the later batches still come") {
  Watched set;
  set.on_get = [](int64_t index) { return index == 5 ? throw std::out_of_range("no fifth") : zeros({}); };
  data::DataLoader loader(set, {.batch_size = 2, .shuffle = false, .num_workers = 2});
  loader.batch(0, 0);
  CHECK(comes_true([&] { return set.calls >= 10; }));
  loader.batch(0, 1);
  check_error<std::out_of_range>([&] { loader.batch(0, 2); }, "no fifth");
  CHECK(loader.batch(0, 3).inputs.to_vector() == Floats{6, 0, 7, 0});
}

TEST_CASE("by default a data set is read on the caller's thread, and draws from the caller's streams") {
  Watched set;
  set.on_get = [caller = std::this_thread::get_id()](int64_t) {
    CHECK(std::this_thread::get_id() == caller);
    return rand({});
  };
  manual_seed(0);
  const Tensor targets = data::DataLoader(set, {.batch_size = 4}).batch(0, 0).targets;
  manual_seed(0);
  CHECK(identical(targets, rand({4})));
  CHECK(set.calls == 4);
}

TEST_CASE("on workers, a sample's random numbers depend only on the seed, the epoch and the sample") {
  Watched set;
  set.on_get = [](int64_t) { return rand({}); };
  const RandomState before = random_state();
  data::DataLoader one(set, {.batch_size = 4, .shuffle = false, .num_workers = 1});
  data::DataLoader three(set, {.batch_size = 2, .shuffle = false, .num_workers = 3});
  const Floats drawn = one.batch(1, 1).targets.to_vector();
  CHECK(three.batch(1, 3).targets.to_vector() == Floats{drawn[2], drawn[3]});
  CHECK(drawn[2] != drawn[3]);
  CHECK(one.batch(2, 1).targets.to_vector() != drawn);
  CHECK(data::DataLoader(set, {.batch_size = 4, .shuffle = false, .seed = 1, .num_workers = 1})
            .batch(1, 1)
            .targets.to_vector() != drawn);
  CHECK(random_state().blocks_drawn == before.blocks_drawn);
}
