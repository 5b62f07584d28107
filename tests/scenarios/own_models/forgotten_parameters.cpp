#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

struct Forgetful : nn::Module<Forgetful> {
  Forgetful() { layers.push_back(std::make_unique<OneWeight>(1.0F)); }
  Tensor forward(const std::function<Tensor()>& more) { return listed(1) + more(); }

  OneWeight& listed = add<OneWeight>("listed", 1.0F);
  OneWeight member{1};
  std::vector<std::unique_ptr<OneWeight>> layers;
  Parameter bare{one_by_one(1)};
};

struct BodyAndHead : nn::Module<BodyAndHead> {
  Tensor forward() { return body(1) * head(1); }

  OneWeight& body = add<OneWeight>("body", 1.0F);
  OneWeight& head = add<OneWeight>("head", 1.0F);
};

void loop_step(train::Optimizer& optimizer, const std::function<Tensor()>& loss) {
  Tape tape;
  tape.backward(loss());
  optimizer.step();
}

/// A model with a temperature of its own outside it.
struct Tempered final : train::Task {
  int64_t batches_per_epoch() const override { return 2; }
  int64_t select_batch(int64_t epoch, int64_t /*index*/) override {
    net.body.set_requires_grad(epoch >= 2);
    return 1;
  }
  Tensor loss() override { return net() * temperature; }
  train::Metrics evaluate() override { return {}; }

  BodyAndHead net;
  Parameter temperature{one_by_one(1)};
  train::AdamW adamw{{{net.parameters()}, {{temperature}}}, {.lr = 0.1}};
  train::Trainer trainer{net, adamw};
};

}  // namespace

TEST_CASE("a layer or a parameter that its model does not list is an error") {
  Forgetful net;
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd);
  const std::vector<std::function<Tensor()>> slips{
      [&] { return net.member(1); }, [&] { return net.member.forward(1); },
      [&] { return (*net.layers[0])(1); }, [&] { return net.bare; }};
  for (const auto& slip : slips) {
    check_error([&] { trainer.step([&] { return net(slip); }); }, "neither trained nor saved");
    check_error([&] { loop_step(sgd, [&] { return net(slip); }); }, "neither trained nor saved");
  }
  check_error([&] { trainer.step([&] { return net.listed(1) + net.member(1); }); },
              "neither trained nor saved");
  CHECK(net.listed.w.item() == 1);

  const TemporaryFolder folder;
  check_error([&] { nn::save_weights(net, folder.path() / "weights"); }, "not made with add()");
  net.member.set_requires_grad(false);
  nn::save_weights(net, folder.path() / "weights");
  CHECK_FALSE(trainer.step([&] { return net(slips[0]); }).skipped());
}

TEST_CASE("dropout that eval() cannot reach is an error") {
  struct Dropping : nn::Module<Dropping> {
    nn::Dropout drop;
    Tensor forward() { return drop(tensor({1})); }
  } net;
  net();
  net.eval();
  check_error([&] { net(); }, "still in training mode");
}

TEST_CASE("a parameter that came after the optimiser is an error") {
  BodyAndHead net;
  const OneWeight older(1);
  const auto refuses = [&](const std::function<void()>& change, const std::string& message) {
    std::vector<Parameter> trainable = net.parameters();
    std::erase_if(trainable, [](const Parameter& parameter) { return !parameter.requires_grad(); });
    train::Sgd sgd(trainable);
    train::Trainer trainer(net, sgd);
    change();
    check_error([&] { trainer.step([&] { return net(); }); }, message);
    check_error([&] { loop_step(sgd, [&] { return net(); }); }, message);
  };
  refuses([&] { net.head.w = older.w; }, "head.w, which was replaced");
  refuses([&] { net.head.w = Parameter(one_by_one(1)); }, "no optimiser holds head.w");
  net.body.set_requires_grad(false);
  refuses([&] { net.body.set_requires_grad(true); }, "body.w, which was unfrozen");

  nn::Sequential stack;
  stack.append<nn::Linear>(1, 1).set_device(device());
  train::Sgd sgd(stack.parameters());
  stack.append<nn::Linear>(1, 1).set_device(device());
  check_error([&] { loop_step(sgd, [&] { return stack(one_by_one(1)); }); }, "which was added");
}

TEST_CASE("a trainer whose model is not the one that it trains is an error") {
  OneWeight given(1), trained(1);
  train::Sgd sgd(trained.parameters());
  check_error([&] { train::Trainer(given, sgd).step([&] { return trained(1); }); },
              "neither its optimiser nor its loss");
}

TEST_CASE("training a part of a model, through another, or from a Parameter as input is a choice") {
  BodyAndHead net;
  nn::Tanh squash;
  const Parameter input(one_by_one(1));
  train::Sgd sgd(net.head.parameters(), {.lr = 0.125});
  train::Trainer trainer(net, sgd);
  OneWeight teacher(1);
  for (int step = 0; step < 2; ++step) {
    trainer.step([&] { return net() * teacher(1) + squash(input); });
    net.set_requires_grad(false);
    net.set_requires_grad(true);
  }
  CHECK(net.head.w.item() == 0.75);
  CHECK(net.body.w.item() == 1);
}

TEST_CASE("a run resumes with a parameter outside its model, and one that it unfreezes later") {
  const TemporaryFolder folder;
  Tempered whole;
  train::run(whole.trainer, whole, {.folder = folder.path() / "whole", .epochs = 4});
  for (const int64_t steps : {3, 6, 8}) {
    Tempered part;
    train::run(part.trainer, part,
               {.folder = folder.path() / "parts",
                .epochs = 4,
                .max_steps = steps,
                .earlier_run = steps == 3 ? train::EarlierRun::refuse : train::EarlierRun::resume});
    CHECK(part.trainer.state().contains("optimizer.body.w.exp_avg") == (steps > 4));
    if (steps < 8) continue;
    CHECK(differing(whole.trainer.state(), part.trainer.state()) == "");
    CHECK(part.temperature.item() == whole.temperature.item());
    CHECK(part.temperature.item() < 0.5);
  }
}

TEST_CASE("a checkpoint holds the buffers of a model that only the optimiser knows") {
  const TemporaryFolder folder;
  OneWeight net(1);
  nn::BatchNorm head(1);
  head.set_device(device());
  train::Sgd sgd({{net.parameters()}, {head.parameters()}});
  train::Trainer trainer(net, sgd);
  const auto step = [&] { trainer.step([&] { return sum(head(cat({net(1), net(2)}))); }); };
  step();
  const TensorMap saved = snapshot(head.state_dict());
  train::save_checkpoint(folder.path() / "checkpoint", trainer);
  step();
  train::load_checkpoint(folder.path() / "checkpoint", trainer);
  CHECK(differing(saved, head.state_dict()) == "");
}

TEST_CASE("a trainer leaves a frozen weight in the 16 bits that its user chose, until it is trained") {
  BodyAndHead net;
  net.body.set_requires_grad(false);
  net.body.set_dtype(DType::bf16);
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd, Policy::bf16());
  for (const bool is_trained : {false, true}) {
    net.body.set_requires_grad(is_trained);
    trainer.step([&] { return net(); });
    CHECK(net.body.w.dtype() == (is_trained ? DType::f32 : DType::bf16));
  }
}

TEST_CASE("a frozen parameter costs its optimiser no memory") {
  nn::Linear layer(512, 512);
  layer.set_device(device());
  const int64_t before = memory_stats(device()).live_bytes;
  train::AdamW adamw(layer.parameters());
  layer.weight.set_requires_grad(false);
  train::Trainer trainer(layer, adamw);
  trainer.step([&] { return sum(layer(here(ones({512})))); });
  CHECK_FALSE(trainer.state().contains("optimizer.weight.exp_avg"));
  CHECK(memory_stats(device()).live_bytes - before < layer.weight.numel());
}

TEST_CASE("an epoch of 17 rows at batch 8 trains through batch norm, or drops its last row") {
  struct Rows final : data::Dataset {
    int64_t size() const override { return 17; }
    data::Sample get(int64_t index, int64_t /*epoch*/) const override {
      return {full({2}, static_cast<double>(index)), zeros({2})};
    }
  } const rows;
  for (const bool drop_last : {false, true}) {
    nn::BatchNorm norm(2);
    norm.set_device(device());
    train::Sgd sgd(norm.parameters());
    train::Trainer trainer(norm, sgd);
    data::DataLoader loader(rows, {.batch_size = 8, .device = device(), .drop_last = drop_last});
    for (const auto& batch : loader)
      trainer.step([&] { return mse_loss(norm(batch.inputs), batch.targets); });
    CHECK(sgd.updates() == (drop_last ? 2 : 3));
    CHECK(norm.num_batches_tracked.item<int64_t>() == 2);
  }
  check_error<InputError>([&] { data::DataLoader(rows, {.batch_size = 18, .drop_last = true}).end(); },
                          "leaves no batch");
  nn::BatchNorm fresh(2);
  check_error<InputError>([&] { fresh(ones({1, 2})); }, "more than one value");
}
