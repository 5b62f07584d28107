#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <ostream>
#include <typeinfo>
#include <unordered_map>

#include "mantissa/core/text.h"
#include "mantissa/nn/module.h"

namespace mantissa::nn {
namespace {

/// Drops each namespace, class or function that qualifies a name, also inside template arguments.
std::string without_qualifiers(std::string_view name) {
  std::string text;
  std::vector<size_t> starts{0};  // Where the current name began, at each depth of brackets.
  for (size_t i = 0; i < name.size(); ++i) {
    if (name.substr(i, 2) == "::") {
      text.resize(starts.back());
      ++i;
      continue;
    }
    text += name[i];
    if (std::string_view("<({").find(name[i]) != std::string_view::npos) starts.push_back(text.size());
    if (std::string_view(">)}").find(name[i]) != std::string_view::npos && starts.size() > 1)
      starts.pop_back();
    if (text.ends_with(", ")) starts.back() = text.size();
  }
  return text;
}

std::string class_name(const ModuleBase& module) {
  const char* mangled = typeid(module).name();
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                    std::free);
  return without_qualifiers(name ? name.get() : mangled);
}

std::string with_commas(int64_t count) {
  std::string text = concat(count);
  for (auto place = std::ssize(text) - 3; place > 0; place -= 3) text.insert(place, 1, ',');
  return text;
}

bool is_index(const std::string& name) { return name.find_first_not_of("0123456789") == std::string::npos; }

}  // namespace

/// Gives a line to each module, but one to a run of numbered modules that would print alike.
class ModelPrinter {
 public:
  std::string text_of(const ModuleBase& model) {
    const std::vector<Line> lines = lines_of(model, "");
    size_t width = 0;
    for (const Line& line : lines) width = std::max(width, line.text.size());
    const std::string total = with_commas(lines[0].count);
    std::string text;
    for (const Line& line : lines) {
      const std::string count = line.count > 0 ? with_commas(line.count) : "";
      std::string row =
          line.text + std::string(width + 2 + total.size() - line.text.size() - count.size(), ' ') + count;
      if (!line.notes.empty()) row += concat("  ", join(line.notes));
      text += row.substr(0, row.find_last_not_of(' ') + 1) + "\n";
    }
    return concat(text, total, lines[0].count == 1 ? " parameter" : " parameters",
                  frozen_ > 0 ? concat(", of which ", with_commas(frozen_), " frozen") : "");
  }

 private:
  struct Line {
    std::string text;
    int64_t count = 0;  ///< Of the module and all within it, without those that an earlier module has too.
    std::vector<std::string> notes;

    bool operator==(const Line&) const = default;
  };

  Line own_line(const ModuleBase& module, const std::string& path) {
    const std::string settings = module.extra_repr();
    Line line{class_name(module) + (settings.empty() ? "" : concat("(", settings, ")"))};
    for (const auto& [name, parameter, predecessor] : module.parameters_) {
      if (!parameter.defined()) continue;
      const auto [first, is_new] = first_names_.try_emplace(&parameter.state(), child_path(path, name));
      if (!is_new) {
        line.notes.push_back(name + " tied to " + first->second);
        continue;
      }
      line.count += parameter.numel();
      if (parameter.requires_grad()) continue;
      frozen_ += parameter.numel();
      line.notes.push_back(name + " frozen");
    }
    return line;
  }

  /// The first is the module's own, and lacks its name.
  std::vector<Line> lines_of(const ModuleBase& module, const std::string& path) {
    std::vector<Line> lines{own_line(module, path)};
    std::vector<std::pair<std::string, std::vector<Line>>> children;
    for (const auto& child : module.children_) {
      const std::string& name = child->scope().name();
      lines[0].count += children.emplace_back(name, lines_of(*child, child_path(path, name))).second[0].count;
    }
    for (auto first = children.begin(); first != children.end();) {
      const auto end = std::find_if_not(first + 1, children.end(), [&](const auto& next) {
        return is_index(first->first) && is_index(next.first) && next.second == first->second;
      });
      const std::string label = end - first > 1
                                    ? concat(first->first, "-", (end - 1)->first, ": ", end - first, " x ")
                                    : first->first + ": ";
      first->second[0].text.insert(0, label);
      for (Line& line : first->second) lines.emplace_back(std::move(line)).text.insert(0, 2, ' ');
      first = end;
    }
    return lines;
  }

  std::unordered_map<const void*, std::string> first_names_;
  int64_t frozen_ = 0;
};

std::ostream& operator<<(std::ostream& stream, const ModuleBase& model) {
  return stream << ModelPrinter().text_of(model);
}

}  // namespace mantissa::nn
