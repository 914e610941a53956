#include "import/caffe/prototxt.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>

#include "base/message.h"
#include "burnish/files.h"

namespace burnish::caffe {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::TextFormat;

/// The schema is five deep. This keeps skipping an unknown field from overflowing the stack.
constexpr int kDeepestNesting = 64;

struct Complaints final : google::protobuf::io::ErrorCollector {
  int error_line = 0;
  std::string error;
  std::vector<UnknownField> unknown;

  void AddError(int line, int /*column*/, const std::string& message) override {
    if (!error.empty()) return;
    error_line = line + 1;
    error = message;
  }

  /// The parser's only warning for this schema is: Message type "OWNER" has no field named "NAME".
  void AddWarning(int line, int /*column*/, const std::string& message) override {
    const size_t owner = message.find('"') + 1, name_end = message.rfind('"');
    const size_t name = message.rfind('"', name_end - 1) + 1;
    UnknownField field{line + 1, message.substr(owner, message.find('"', owner) - owner),
                       message.substr(name, name_end - name)};
    if (field.owner != proto::Training::descriptor()->full_name()) unknown.push_back(std::move(field));
  }
};

/// INNER_PRODUCT becomes InnerProduct.
std::string current_type(proto::V1Layer::Type type) {
  using V1 = proto::V1Layer;
  static const std::map<V1::Type, std::string> irregular = {{V1::ABSVAL, "AbsVal"},
                                                            {V1::ARGMAX, "ArgMax"},
                                                            {V1::BNLL, "BNLL"},
                                                            {V1::HDF5_DATA, "HDF5Data"},
                                                            {V1::HDF5_OUTPUT, "HDF5Output"},
                                                            {V1::LRN, "LRN"},
                                                            {V1::MVN, "MVN"},
                                                            {V1::RELU, "ReLU"},
                                                            {V1::SOFTMAX_LOSS, "SoftmaxWithLoss"},
                                                            {V1::TANH, "TanH"}};
  if (irregular.contains(type)) return irregular.at(type);
  std::string name;
  char previous = '_';
  for (const char letter : V1::Type_Name(type)) {
    if (letter != '_') name += previous == '_' ? letter : static_cast<char>(std::tolower(letter));
    previous = letter;
  }
  return name;
}

proto::Layer upgrade(const proto::V1Layer& old) {
  proto::Layer layer;
  layer.set_name(old.name());
  if (old.has_type()) layer.set_type(current_type(old.type()));
  *layer.mutable_bottom() = old.bottom();
  *layer.mutable_top() = old.top();
  *layer.mutable_blobs() = old.blobs();
  *layer.mutable_include() = old.include();
  *layer.mutable_exclude() = old.exclude();
  for (const std::string& name : old.param()) layer.add_param()->set_name(name);

  std::vector<const FieldDescriptor*> fields;
  proto::V1Layer::GetReflection()->ListFields(old, &fields);
  for (const FieldDescriptor* field : fields) {
    if (!field->name().ends_with("_param")) continue;
    proto::Layer::GetReflection()
        ->MutableMessage(&layer, proto::Layer::descriptor()->FindFieldByName(field->name()))
        ->CopyFrom(proto::V1Layer::GetReflection()->GetMessage(old, field));
  }
  return layer;
}

proto::Layer input_layer(const proto::Net& net) {
  proto::Layer layer;
  layer.set_name("input");
  layer.set_type("Input");
  *layer.mutable_top() = net.input();
  proto::Input& input = *layer.mutable_input_param();
  *input.mutable_shape() = net.input_shape();
  if (net.input_dim().empty()) return layer;
  if (!net.input_shape().empty()) fail("it has both input_shape and input_dim");
  if (net.input_dim_size() != 4 * net.input_size()) {
    fail("each input takes 4 input_dim, but there are {} for {} input(s)", net.input_dim_size(), net.input_size());
  }
  for (auto first = net.input_dim().begin(); first != net.input_dim().end(); first += 4) {
    input.add_shape()->mutable_dim()->Add(first, first + 4);
  }
  return layer;
}

void assign_unknown_fields(const std::vector<UnknownField>& fields, Prototxt& file) {
  for (const UnknownField& field : fields) {
    const auto after = std::ranges::upper_bound(file.layers, field.line, {}, &LayerText::line);
    if (field.owner != proto::Net::descriptor()->full_name() && after != file.layers.begin()) {
      // Where several layers share a line, the field may be in any of them.
      const int line = std::prev(after)->line;
      const auto first =
          line == field.line ? std::ranges::lower_bound(file.layers, line, {}, &LayerText::line) : std::prev(after);
      for (auto layer = first; layer != after; ++layer) layer->unknown.push_back(field);
      continue;
    }
    if (std::ranges::count(fields, "base_lr", &UnknownField::name) > 0) {
      fail("'{}' describes a solver; give the prototxt of the network that it names", file.path.string());
    }
    fail("{}: the field '{}' is not understood", file.place(field.line), field.name);
  }
}

}  // namespace

std::string LayerText::label() const { return fmt::format("{} layer '{}'", spec.type(), spec.name()); }

std::string Prototxt::place(int line) const { return fmt::format("{}:{}", path.string(), line); }

Prototxt read_prototxt(const std::filesystem::path& path) {
  const std::string text = read_text(path);

  Complaints complaints;
  TextFormat::ParseInfoTree places;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&complaints);
  parser.WriteLocationsTo(&places);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kDeepestNesting);
  proto::Net net;
  Prototxt file{path};
  if (!parser.ParseFromString(text, &net) || !complaints.error.empty()) {
    fail("{}: {}", file.place(complaints.error_line), complaints.error);
  }
  const auto line = [&](const char* field, int index) {
    return places.GetLocation(proto::Net::descriptor()->FindFieldByName(field), index).line + 1;
  };

  if (!net.layer().empty() && !net.layers().empty()) {
    fail("{}: 'layers' is the old format, and cannot be mixed with 'layer'", file.place(line("layers", 0)));
  }
  file.state = net.state();
  file.bytes = text.size();
  for (int i = 0; i < net.layer_size(); ++i) file.layers.push_back({net.layer(i), line("layer", i)});
  for (int i = 0; i < net.layers_size(); ++i) file.layers.push_back({upgrade(net.layers(i)), line("layers", i)});
  assign_unknown_fields(complaints.unknown, file);
  if (file.layers.empty()) fail("'{}' has no layers", path.string());
  if (!net.input().empty()) {
    const int first = line("input", 0);
    const proto::Layer inputs = naming_errors([&] { return file.place(first); }, [&] { return input_layer(net); });
    file.layers.insert(file.layers.begin(), {inputs, first});
  }
  return file;
}

}  // namespace burnish::caffe
