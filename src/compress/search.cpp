#include "compress/search.h"

#include <algorithm>
#include <cmath>

#include "base/message.h"
#include "burnish/precision.h"
#include "compress/survey.h"
#include "ir/cost.h"

namespace burnish::compress {
namespace {

/// The most samples that are used to rank the layers, to try a choice of them, and to check the final one.
constexpr size_t kRankingSamples = 4, kTrialSamples = 24, kHeldOutSamples = 64;

/// Tensor cores and VNNI work on whole blocks of channels, so only for other shapes may 8 bits be slower.
bool is_awkward(const Filters& filters) {
  return filters.channels % 32 != 0 || filters.count / filters.groups % 8 != 0;
}

class Search {
 public:
  Search(const Job& job, std::span<const Layer> layers, const SampleSet& all)
      : job_(job),
        layers_(layers),
        held_out_(is_checked() && all.size() > 1 ? std::clamp<size_t>(all.size() / 5, 1, kHeldOutSamples) : 0),
        samples_(all.part(held_out_, all.size())) {
    if (!is_checked()) return;
    const Engine floats = job.load(job.graph);
    ranking_.emplace(floats, samples_.part(0, kRankingSamples));
    trial_.emplace(floats, samples_.part(0, kTrialSamples));
    check_.emplace(floats, held_out_ > 0 ? all.part(0, held_out_) : all);
  }

  Calibration run() && {
    choose_method();
    drop_slow_layers();
    if (is_checked()) meet_tolerance();
    found_.summary = summary();
    return std::move(found_);
  }

 private:
  bool is_checked() const { return allows_8bit(job_.precision()) && std::isfinite(job_.tolerance()); }

  void report(std::string_view stage, size_t done, size_t total) const {
    if (job_.options.progress) job_.options.progress(stage, done, total);
  }

  Engine load(const Calibration& calibration) const {
    return job_.load(lower(job_.graph, scheme_, calibration, job_.options.keep_fp32).graph);
  }

  std::vector<const Layer*> eight_bit_layers() const {
    std::vector<const Layer*> chosen;
    for (const Layer& layer : layers_)
      if (found_.is_8bit(layer)) chosen.push_back(&layer);
    return chosen;
  }

  /// What has been found, with `layers` wider too.
  Calibration without(std::span<const Layer* const> layers) const {
    Calibration result = found_;
    for (const Layer* layer : layers) result.wider[layer->result()];
    return result;
  }

  bool has_integers() const {
    return std::ranges::any_of(found_.encodings, [](const auto& entry) { return !is_float(entry.second.dtype); });
  }

  void choose_method() {
    using enum CalibrationMethod;
    std::vector methods{job_.options.calibration_method};
    if (methods[0] == automatic) methods = {least_error, min_max, percentile, entropy};
    if (!is_checked()) methods.resize(1);
    const std::vector<Calibration> rivals = survey(job_, layers_, samples_, methods);
    found_ = rivals[0];
    method_ = methods[0];
    if (has_integers() && methods.size() > 1) {
      std::vector<double> errors;
      for (const Calibration& rival : rivals) {
        scheme_ = make_scheme(layers_, rival);
        errors.push_back(trial_->measure(load(rival)).error);
        log_message(LogLevel::debug, "calibrating by {} gives an error of {:.3g}",
                    to_string(methods[errors.size() - 1]), errors.back());
        report("Trying calibration methods", errors.size(), rivals.size());
      }
      const size_t best = std::ranges::min_element(errors) - errors.begin();
      found_ = rivals[best];
      method_ = methods[best];
    }
    // Without a check, only timing needs the weights.
    if (is_checked()) scheme_ = make_scheme(layers_, found_);
  }

  void drop_slow_layers() {
    constexpr double kClearlySlower = 1.1;
    std::vector<const Layer*> doubtful = eight_bit_layers();
    std::erase_if(doubtful, [&](const Layer* layer) {
      const DType dtype = is_float(found_.encodings.at(layer->input()).dtype) ? DType::f8e4m3 : DType::i8;
      return !is_awkward(layer->filters) || !job_.device_has(dtype);
    });
    if (doubtful.empty()) return;
    if (!is_checked()) scheme_ = make_scheme(layers_, found_);
    auto narrow = time_layers(load(found_), samples_), wide = time_layers(load(without(doubtful)), samples_);
    for (const Layer* layer : doubtful)
      if (const std::string name = passes::name_of(*layer->node); narrow[name] > kClearlySlower * wide[name])
        found_.wider[layer->result()] =
            fmt::format("it is slower in 8 bits: {:.1f} us against {:.1f}", narrow[name], wide[name]);
  }

  /// Tightens the aim on the trial samples until the held-out ones agree. It ends, at the latest, with the FP32 graph.
  void meet_tolerance() {
    for (double aim = job_.tolerance();;) {
      const double reached = reach(aim);
      const Accuracy checked = check_->measure(load(found_));
      found_.error = checked.error;
      if (checked.bound <= job_.tolerance() || is_plain()) return;
      aim = std::min(aim, reached) * std::clamp(job_.tolerance() / checked.bound, 0.5, 0.9);
      if (reached == 0) aim = -1;
    }
  }

  bool is_plain() const { return found_.storage == DType::f32 && eight_bit_layers().empty(); }

  /// Widens as little as brings the trial samples' error within `aim`, and gives that error.
  double reach(double aim) {
    const auto error_of = [&](const Calibration& calibration) { return trial_->measure(load(calibration)).bound; };
    if (const double error = error_of(found_); error <= aim || is_plain()) return error;
    std::vector<const Layer*> layers = eight_bit_layers();
    double reached = found_.storage == DType::f32 ? 0 : error_of(without(layers));
    if (reached > aim && found_.storage != DType::f32) {
      too_narrow_ = fmt::format("; {} alone gave {:.2g}, so the rest is float32", to_string(found_.storage), reached);
      found_.storage = DType::f32;
      return reach(aim);
    }

    rank(layers);
    // The first `low` layers are known to be within the aim, and the first `high` not.
    size_t low = 0, high = layers.size();
    while (high - low > 1) {
      const size_t middle = (low + high) / 2;
      const double error = error_of(without(std::span(layers).subspan(middle)));
      (error <= aim ? low : high) = middle;
      if (error <= aim) reached = error;
      report("Choosing layers", layers.size() - (high - low - 1), layers.size());
    }
    for (const Layer* layer : std::span(layers).subspan(low))
      found_.wider[layer->result()] =
          fmt::format("it is sensitive: in 8 bits it alone gives an error of {:.2g}", sensitivities_.at(layer));
    return reached;
  }

  /// By the squared error that each adds for the arithmetic that it makes quicker.
  void rank(std::vector<const Layer*>& layers) {
    const ir::Bindings sizes = samples_.sizes();
    Calibration none = without(layers);
    none.storage = DType::f32;
    std::map<const Layer*, double> costs;
    for (const Layer* layer : layers) {
      if (!sensitivities_.contains(layer)) {
        Calibration alone = none;
        alone.wider.erase(layer->result());
        sensitivities_[layer] = ranking_->measure(load(alone)).error;
        report("Measuring sensitivity", costs.size() + 1, layers.size());
      }
      costs[layer] = std::pow(sensitivities_.at(layer), 2) / ir::operations(job_.graph, *layer->node, sizes);
    }
    std::ranges::stable_sort(layers, {}, [&](const Layer* layer) { return costs.at(layer); });
  }

  std::string summary() const {
    std::string text = fmt::format("calibrated on {} sample{}", samples_.size(), samples_.size() == 1 ? "" : "s");
    if (has_integers()) text += fmt::format(" by {}", to_string(method_));
    if (!allows_8bit(job_.precision())) return text;
    if (!is_checked()) return text + "; with no tolerance, the error was not checked";
    return text + fmt::format("; the error is {:.2g} on {}, for a tolerance of {}{}", *found_.error,
                              held_out_ > 0 ? fmt::format("{} held out", held_out_)
                                            : "that same sample, as none was left to hold out",
                              job_.tolerance(), too_narrow_);
  }

  const Job& job_;
  std::span<const Layer> layers_;
  size_t held_out_;
  /// Those that are not held out.
  SampleSet samples_;
  std::optional<Reference> ranking_, trial_, check_;

  Calibration found_;
  CalibrationMethod method_{};
  /// For all the layers that were 8-bit at first.
  Scheme scheme_;
  std::map<const Layer*, double> sensitivities_;
  std::string too_narrow_;
};

}  // namespace

Calibration search(const Job& job, std::span<const Layer> layers, const SampleSet& samples) {
  return Search(job, layers, samples).run();
}

}  // namespace burnish::compress
