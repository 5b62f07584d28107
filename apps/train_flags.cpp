#include "train_flags.h"

#include "command_line.h"

namespace mantissa::apps {
namespace {

constexpr int64_t most_epochs = 1'000'000;

template <class Value>
CLI::Option* add_value(CLI::App& app, const std::string& name, Value& value, const std::string& type,
                       const std::string& help) {
  return app.add_option(name, value, help)->type_name(type)->check(not_empty());
}

void add_data_flags(CLI::App& app, TrainFlags& flags) {
  app.option_defaults()->group("Data");
  add_value(app, "--data", flags.data, "PATH",
            "CIFAR-10 or IDX folder; by default $MANTISSA_DATA or ~/.cache/mantissa");
  CLI::Option* download = app.add_flag("--download", flags.download,
                                       "Fetch CIFAR-10 (170 MB) into that folder if it is not there");
  add_value(app, "--download-url", flags.download_url, "URL", "Fetch the same archive from elsewhere")
      ->needs(download);
  app.add_flag("--no-shuffle", flags.no_shuffle, "Take samples in file order");
  app.add_flag("--flip", flags.flip, "Mirror a random half of the training images");
  add_value(app, "--crop", flags.crop, "N", "Pad training images by N pixels and crop at random")
      ->transform(whole_number(0));
}

void add_recipe_flags(CLI::App& app, TrainFlags& flags) {
  app.option_defaults()->group("Training (the model's recipe gives the defaults)");
  add_value(app, "--model", flags.model, "NAME",
            "lenet: 2 epochs at batch 4, SGD at 0.001 with momentum 0.9");
  add_value(app, "--init", flags.init, "FILE", "Start from these safetensors weights");
  add_value(app, "--epochs", flags.epochs, "N", "0 only evaluates")->transform(whole_number(0, most_epochs));
  add_value(app, "--max-steps", flags.max_steps, "N", "Stop once N batches have been seen in all")
      ->transform(whole_number(0));
  add_value(app, "--batch-size", flags.batch_size, "N", "Images in a step")
      ->transform(whole_number(1, max_elements));
  add_value(app, "--optimizer", flags.optimizer, "NAME", "By default sgd")
      ->check(CLI::IsMember({"sgd", "adamw"}));
  add_value(app, "--lr", flags.lr, "X", "Learning rate");
  add_value(app, "--momentum", flags.momentum, "X", "SGD's momentum, or AdamW's beta1");
  add_value(app, "--weight-decay", flags.weight_decay, "X", "By default 0 for SGD and 0.01 for AdamW");
  add_value(app, "--clip-norm", flags.clip_norm, "X", "Limit the norm of the gradients");
  add_value(app, "--schedule", flags.schedule, "NAME", "How the rate falls to 0")
      ->check(CLI::IsMember({"constant", "linear", "cosine"}));
  add_value(app, "--warmup", flags.warmup, "N", "Updates over which the rate first rises")
      ->transform(whole_number(0));
  add_value(app, "--seed", flags.seed, "N", "For weights, shuffling and augmentation; by default 0")
      ->transform(whole_number(0));
}

void add_output_flags(CLI::App& app, TrainFlags& flags) {
  app.option_defaults()->group("Output");
  app.add_flag("--plan", flags.plan, "Print the precision and kernel of each op, and exit");
  CLI::Option* out =
      add_value(app, "--out", flags.out, "DIR", "The run's folder; by default a new one under runs/");
  CLI::Option* resume =
      app.add_flag("--resume", flags.resume, "Go on from that folder's checkpoint, given the same settings")
          ->needs(out);
  app.add_flag("--overwrite", flags.overwrite, "Replace the run in that folder")->excludes(resume);
  add_value(app, "--checkpoint-every", flags.checkpoint_every, "N",
            "Save every N steps, as well as after each epoch")
      ->transform(whole_number(0));
  add_value(app, "--log-every", flags.log_every, "N", "Steps to a line of metrics.jsonl; by default 100")
      ->transform(whole_number(1));
}

}  // namespace

std::optional<TrainFlags> parse_train_flags(int argc, char** argv) {
  CLI::App app("Trains an image classifier on CIFAR-10, or on IDX files such as Fashion-MNIST's.",
               "train_cifar");
  set_up(app);
  app.footer("Exit status: 0 done, 2 bad input or usage, 3 diverged, 1 anything else.");
  TrainFlags flags;
  add_data_flags(app, flags);
  add_recipe_flags(app, flags);
  add_precision_flags(app, flags.precision);
  add_output_flags(app, flags);
  return parse(app, argc, argv) ? std::optional(flags) : std::nullopt;
}

}  // namespace mantissa::apps
