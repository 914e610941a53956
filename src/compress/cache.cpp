// A cache is text. Values are named by their place among the layers, which does not depend on the engine's shapes.
#include "compress/cache.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "base/dtype.h"
#include "base/files.h"
#include "base/message.h"
#include "burnish/files.h"
#include "burnish/precision.h"
#include "compress/survey.h"
#include "passes/rewrite.h"

namespace burnish::compress {
namespace {

constexpr std::string_view kMagic = "burnish-calibration 1 ";

/// Of the weights, biases and scales, but not of the constants that are folded from sizes.
std::string model_digest(const ir::Graph& graph) {
  std::string all;
  for (const ir::Node& node : graph.nodes) {
    if (!passes::epilogue_of(*node.op)) continue;
    all += passes::epilogue_of(*node.op)->text();
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      const std::optional<Tensor>& constant = graph.values[node.inputs[i]].constant;
      if (constant && (i == 1 || std::ranges::count(constant->shape(), constant->count()) > 0))
        all += digest({constant->data<char>(), constant->bytes()});
    }
  }
  return digest(all);
}

/// Of the words alone, since editors and version control change the white space of a text file.
std::string body_digest(const std::string& body) {
  std::istringstream in(body);
  std::string words;
  for (std::string word; in >> word;) words += word + ' ';
  return digest(words);
}

std::string request_digest(const Job& job, const SampleSet& samples) {
  const auto name = [](DType dtype) { return to_string(dtype); };
  return digest(fmt::format("{} {} {} {} {}", samples.digest(), to_string(job.options.calibration_method),
                            job.tolerance(), join(job.options.keep_fp32, "\n", std::identity()),
                            join(job.device_types, " ", name)));
}

template <class T>
void write_list(std::ostream& out, const std::vector<T>& values) {
  out << values.size();
  for (const T value : values) out << fmt::format(" {}", value);
  out << '\n';
}

template <class T>
std::vector<T> read_list(std::istream& in, size_t channels) {
  size_t count = 0;
  in >> count;
  if (count > 1 && count != channels) fail("it has {} numbers for {} channels", count, channels);
  std::vector<T> values(count);
  for (T& value : values) in >> value;
  return values;
}

void write_layer(std::ostream& out, const Layer& layer, const Calibration& calibration) {
  const auto reason = calibration.wider.find(layer.result());
  out << "layer " << std::quoted(passes::name_of(*layer.node)) << ' '
      << std::quoted(reason == calibration.wider.end() ? "" : reason->second) << '\n';
  for (const ir::ValueId input : layer.node->inputs) {
    const auto encoding = calibration.encodings.find(input);
    if (encoding == calibration.encodings.end()) {
      out << "-\n";
      continue;
    }
    out << to_string(encoding->second.dtype) << ' ' << encoding->second.axis << ' ';
    write_list(out, encoding->second.steps);
    write_list(out, calibration.means.at(input));
  }
}

/// Where the model leaves the size open, the weights of the layer that reads the value settle it.
size_t count_channels(const ir::Graph& graph, std::span<const Layer> layers, ir::ValueId value, int axis) {
  if (const ir::Dim& size = graph.type(value).shape[axis]; size.is_constant()) return size.value();
  for (const Layer& layer : layers)
    if (layer.input() == value && layer.filters.axis == axis) return layer.filters.channels * layer.filters.groups;
  fail("it has steps along axis {}, whose size is open", axis);
}

void read_layer(std::istream& in, const ir::Graph& graph, std::span<const Layer> layers, const Layer& layer,
                Calibration& calibration) {
  std::string word, reason;
  in >> word >> std::quoted(word) >> std::quoted(reason);
  if (!reason.empty()) calibration.wider[layer.result()] = reason;
  for (const ir::ValueId input : layer.node->inputs) {
    if (!(in >> word) || word == "-") continue;
    Encoding& encoding = calibration.encodings[input] = {parse_dtype(word)};
    in >> encoding.axis;
    const ir::Shape& shape = graph.type(input).shape;
    if (encoding.axis < 0 || encoding.axis >= shape.size()) fail("it has steps along axis {}", encoding.axis);
    const size_t channels = count_channels(graph, layers, input, encoding.axis);
    encoding.steps = read_list<float>(in, channels);
    calibration.means[input] = read_list<double>(in, channels);
    if (encoding.steps.empty() || calibration.means[input].size() != channels) fail("a list is too short");
  }
}

/// Lines of a tensor's name, a colon, and the bits of its step in hex.
Calibration read_tensorrt_table(const Job& job, std::span<const Layer> layers, const std::string& text) {
  if (job.precision() != Precision::int8) fail("it is TensorRT's, which is for int8");
  if (job.options.calibration || (job.options.tolerance && std::isfinite(job.tolerance())))
    fail(
        "it is TensorRT's, which can neither be checked nor written; name another file, or give no samples or "
        "tolerance");
  std::map<std::string, float> steps;
  std::istringstream lines(text.substr(std::min(text.find('\n'), text.size())));
  for (std::string line; std::getline(lines >> std::ws, line);) {
    const size_t colon = std::min(line.rfind(':'), line.size());
    std::istringstream scale(line.substr(colon));
    uint32_t bits = 0;
    if (std::string rest; !(scale.ignore() >> std::hex >> bits) || scale >> rest)
      fail("the line '{:.60}' is not a name and a scale", line);
    if (const auto step = std::bit_cast<float>(bits); std::isnormal(step) && step > 0)
      steps[line.substr(0, colon)] = step;
  }

  Calibration calibration{.wider = find_unsuited(job, layers),
                          .summary = "calibrated by TensorRT's table; with no samples, the error was not checked"};
  for (const Layer& layer : layers) {
    for (size_t i = 0; i < layer.node->inputs.size(); ++i) {
      const auto step = steps.find(job.graph.values[layer.node->inputs[i]].name);
      if (step != steps.end() && (i == 0 || is_residual(job.graph, *layer.node, i)))
        calibration.encodings[layer.node->inputs[i]] = {DType::i8, {step->second}};
    }
    if (!calibration.encodings.contains(layer.input()))
      calibration.wider.try_emplace(layer.result(), "the table has no scale for its input");
  }
  if (calibration.encodings.empty()) fail("it names none of the tensors that this model's layers read");
  return calibration;
}

std::optional<Calibration> parse(const Job& job, std::span<const Layer> layers, const SampleSet* samples,
                                 const std::string& text) {
  if (text.empty()) fail("it is empty; supply samples to make it");
  if (text.starts_with("TRT-")) return read_tensorrt_table(job, layers, text);
  if (!text.starts_with(kMagic)) fail("it is neither Burnish's nor TensorRT's; name another file");
  const size_t body = std::min(text.find('\n'), text.size() - 1) + 1;
  std::istringstream in(text.substr(kMagic.size()));
  std::string checksum, model, precision, request, tolerance, error, storage;
  in >> checksum >> model >> precision >> request >> tolerance >> error >> storage;

  const auto mismatch = [&]() -> std::string {
    if (checksum != body_digest(text.substr(body))) return "it is damaged";
    if (model != model_digest(job.graph)) return "it was made for other weights";
    if (precision != to_string(job.precision())) return "it was made for " + precision;
    if (samples) return request == request_digest(job, *samples) ? "" : "it was made from other samples or options";
    const bool is_looser = job.options.tolerance && std::strtod(tolerance.c_str(), nullptr) > job.tolerance();
    return is_looser ? "it was made for a tolerance of " + tolerance : "";
  }();
  if (!mismatch.empty() && !samples) fail("{}; supply samples to make it again", mismatch);
  if (!mismatch.empty()) {
    log_message(LogLevel::info, "making the calibration cache again: {}", mismatch);
    return {};
  }

  Calibration calibration{.storage = parse_dtype(storage), .tolerance = std::strtod(tolerance.c_str(), nullptr)};
  if (error != "-") calibration.error = std::strtod(error.c_str(), nullptr);
  size_t near_range = 0;
  in >> std::quoted(calibration.summary) >> near_range;
  for (passes::KeptWide kept; near_range-- > 0 && in >> std::quoted(kept.layer) >> std::quoted(kept.reason);)
    calibration.near_range.push_back(kept);
  for (const Layer& layer : layers) read_layer(in, job.graph, layers, layer, calibration);
  if (!in) fail("it ends too soon");
  calibration.wider.merge(find_unsuited(job, layers));
  return calibration;
}

}  // namespace

std::optional<Calibration> read_cache(const Job& job, std::span<const Layer> layers, const SampleSet* samples) {
  const std::filesystem::path& path = job.options.calibration_cache;
  if (samples && (!std::filesystem::exists(path) || std::filesystem::is_empty(path))) return {};
  const std::string text = read_text(path);
  return naming_errors([&] { return fmt::format("cannot use the calibration cache '{}'", path.string()); },
                       [&] { return parse(job, layers, samples, text); });
}

void write_cache(const Job& job, std::span<const Layer> layers, const SampleSet& samples,
                 const Calibration& calibration) {
  std::ostringstream out;
  out << fmt::format("{} {} {} {} {} {}\n", model_digest(job.graph), to_string(job.precision()),
                     request_digest(job, samples), calibration.tolerance,
                     calibration.error ? fmt::format("{}", *calibration.error) : "-", to_string(calibration.storage));
  out << std::quoted(calibration.summary) << '\n' << calibration.near_range.size() << '\n';
  for (const auto& [layer, reason] : calibration.near_range)
    out << std::quoted(layer) << ' ' << std::quoted(reason) << '\n';
  for (const Layer& layer : layers) write_layer(out, layer, calibration);
  const std::string body = out.str(), head = fmt::format("{}{}\n", kMagic, body_digest(body));
  write_file_atomically(job.options.calibration_cache, std::array<std::string_view, 2>{head, body});
}

}  // namespace burnish::compress
