mantissa_layer(train
  SOURCES
    checkpoint.cpp classification.cpp interruption.cpp log_file.cpp optimizer.cpp report.cpp run.cpp run_folder.cpp
    schedule.cpp step.cpp trainer.cpp translation.cpp
  ABOVE amp nn data
  USES nlohmann_json::nlohmann_json fmt::fmt)
