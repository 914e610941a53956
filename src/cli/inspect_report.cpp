#include "inspect_report.h"

#include <nlohmann/json.hpp>
#include <set>

#include "messages.h"

namespace burnish::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Values that nothing refers to are left out, and the rest keep their numbers.
Json graph_json(const GraphInfo& graph, const std::vector<std::vector<int>>& node_steps) {
  Json json = {{"inputs", Json::array()}, {"outputs", Json::array()}, {"nodes", Json::array()}};
  std::set<int> used;
  for (const auto& [key, ports] : {std::pair("inputs", &graph.inputs), std::pair("outputs", &graph.outputs)}) {
    for (const auto& [name, value] : *ports) {
      json[key].push_back({{"name", name}, {"value", value}});
      used.insert(value);
    }
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const GraphInfo::Node& node = graph.nodes[i];
    json["nodes"].push_back({{"op", node.op},
                             {"functions", node.functions},
                             {"text", node.text},
                             {"is_view", node.is_view},
                             {"layers", node.layers},
                             {"inputs", node.inputs},
                             {"outputs", node.outputs}});
    if (!node_steps.empty()) json["nodes"].back()["steps"] = node_steps[i];
    used.insert(node.inputs.begin(), node.inputs.end());
    used.insert(node.outputs.begin(), node.outputs.end());
  }
  Json& values = json["values"] = Json::array();
  for (const int id : used) {
    const GraphInfo::Value& value = graph.values[id];
    values.push_back({{"id", id},
                      {"name", value.name},
                      {"dtype", to_string(value.dtype)},
                      {"storage", to_string(value.storage)},
                      {"shape", value.shape},
                      {"is_constant", value.is_constant}});
  }
  return json;
}

}  // namespace

std::string InspectReport::text() const {
  std::string text;
  const auto line = [&](std::string_view heading, const std::string& rest) {
    text += fmt::format("{:<8}{}\n", heading, rest);
  };
  line("device",
       fmt::format("{} ({}), {}", to_string(engine.device()), engine.device_name(), to_string(engine.precision())));
  for (const TensorInfo& info : engine.inputs()) line("input", info.name + ": " + to_string(info));
  for (const TensorInfo& info : engine.outputs()) line("output", info.name + ": " + to_string(info));
  for (const auto& [layer, reason] : engine.wide_layers()) line("wider", fmt::format("{}: {}", layer, reason));
  line("nodes", fmt::format("{}{}", after.nodes.size(),
                            before ? fmt::format(", from {} before optimising", before->nodes.size()) : ""));
  if (profile) {
    line("time", fmt::format("{:.1f} us at {}", profile->unprofiled_microseconds,
                             join(timed_shapes, ", ", [](const Sizes& shape) { return join(shape, "x"); })));
  }

  text += fmt::format("\n{:>4} {:>10}  {:<24}  {:<32}  layers\n", "node", "us", "operator", "output");
  for (size_t i = 0; i < after.nodes.size(); ++i) {
    const GraphInfo::Node& node = after.nodes[i];
    double microseconds = 0;
    for (const int step : node_steps[i]) microseconds += profile->steps[step].microseconds;
    const auto type_of = [&](int id) {
      return fmt::format("{} [{}]", to_string(after.values[id].storage), join(after.values[id].shape, ", "));
    };
    text += fmt::format(
        "{:>4} {:>10}  {:<24}  {:<32}  {}\n", i, node_steps[i].empty() ? "-" : fmt::format("{:.2f}", microseconds),
        node.op + " " + join(node.functions, " "), join(node.outputs, ", ", type_of), join(node.layers, ", "));
  }
  return text;
}

std::string InspectReport::json(int indent) const {
  Json json = {{"name", name},
               {"device", to_string(engine.device())},
               {"device_name", engine.device_name()},
               {"precision", to_string(engine.precision())},
               {"wide_layers", Json::array()},
               {"before", before ? graph_json(*before, {}) : Json()},
               {"after", graph_json(after, node_steps)},
               {"timed_shapes", timed_shapes},
               {"profile", profile ? Json::parse(to_json(*profile)) : Json()}};
  for (const auto& [layer, reason] : engine.wide_layers())
    json["wide_layers"].push_back({{"layer", layer}, {"reason", reason}});
  // A model's names need not be valid UTF-8.
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string InspectReport::html() const {
  // With no "<", no name can end the element that holds the data. JSON has that character only inside strings.
  std::string data;
  for (const char c : json(-1)) c == '<' ? data += "\\u003c" : data += c;
  constexpr std::string_view mark = "@REPORT@";
  std::string page = kViewerPage;
  return page.replace(page.find(mark), mark.size(), data);
}

}  // namespace burnish::cli
