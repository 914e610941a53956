// Finds objects in video frames. Letterboxing, a YOLO detector and non-maximum suppression are enqueued on the caller's
// stream, with no waiting or allocating between them. Photos stand in for the frames of a decoder.
#include <burnish/burnish.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>

namespace {

using namespace burnish;

/// It is tuned for frames like `example`, and takes any others.
Engine build_detector(const char* path, const Tensor& example) {
  const Network network = Network::from_file(path);
  // Where the model leaves a size open, it gets one image of 640x640.
  const TensorInfo input = network.inputs().at(0);
  Sizes shape = {1, 3, 640, 640};
  for (size_t axis = 0; axis < input.shape.size(); ++axis)
    shape.at(axis) = input.shape[axis].size.value_or(shape.at(axis));
  return build(network, {.precision = Precision::fp16,
                         .shapes = {{input.name, ShapeRange::fixed(shape)}},
                         .progress = progress_bar(),
                         .frames = Frames{ImageRecipe::parse("yolo"),
                                          ShapeRange::example({example.shape()[0], example.shape()[1]})}});
}

/// For YOLOv8's and YOLO11's output, [1, 4 + classes, anchors], or YOLOv5's, [1, anchors, 5 + classes].
Engine build_suppression(const TensorInfo& output) {
  std::vector<nn::Size> shape;
  shape.reserve(output.shape.size());
  for (const Axis& axis : output.shape) shape.emplace_back(axis.size.value());
  // YOLOv10's 300 rows of 6 are detections already.
  if (shape.size() != 3 || (shape[1].fixed == 300 && shape[2].fixed == 6))
    throw Error("the model's first output is " + to_string(output) + ", not YOLO's boxes before suppression");

  Network net;
  nn::Value rows = net.cast(net.input("anchors", shape, output.dtype), DType::f32);
  const bool has_objectness = shape[1].fixed > shape[2].fixed;
  if (!has_objectness) rows = net.transpose(rows, {0, 2, 1});
  nn::Value scores = net.slice(rows, 2, has_objectness ? 5 : 4);
  if (has_objectness) scores = net.elementwise(scores, net.slice(rows, 2, 4, 5), nn::Binary::mul);
  const nn::Value centre = net.slice(rows, 2, 0, 2),
                  half = net.elementwise(net.slice(rows, 2, 2, 4), 0.5, nn::Binary::mul);
  const nn::Value boxes =
      net.concat({net.elementwise(centre, half, nn::Binary::sub), net.elementwise(centre, half, nn::Binary::add)}, 2);
  net.mark_output(net.non_max_suppression(boxes, scores), "detections");
  return build(net, {.precision = Precision::fp32});
}

std::vector<Tensor> allocate_buffers(const Context& context) {
  std::vector<Tensor> buffers;
  for (const TensorInfo& info : context.engine().buffers()) {
    Sizes shape;
    for (const Axis& axis : info.shape) shape.push_back(axis.size.value());
    buffers.push_back(context.allocate(info.dtype, shape));
  }
  context.synchronize();
  return buffers;
}

/// A real program has its stream from cudaStreamCreate. This one is built without CUDA, so it asks the driver.
Stream create_stream(Device device) {
  if (!device.is_cuda()) return nullptr;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto call = [&](const char* name, auto... arguments) {
    if (reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(driver, name))(arguments...) != 0)
      throw Error(std::string(name) + " failed");
  };
  void* context = nullptr;
  Stream stream = nullptr;
  constexpr unsigned kNonBlocking = 1;
  call("cuDevicePrimaryCtxRetain", &context, device.index);
  call("cuCtxSetCurrent", context);
  call("cuStreamCreate", &stream, kNonBlocking);
  return stream;
}

/// The photo as a decoder would leave it: on the engine's device, with its rows padded to 256 bytes.
std::pair<Tensor, ImageRecipe::Size> decode(const char* path, const Context& context, Stream stream) {
  const Tensor photo = read_image(path);
  const int64_t height = photo.shape()[0], width = photo.shape()[1], pitch = (3 * width + 255) / 256 * 256;
  const Tensor surface(DType::u8, {height, pitch});
  frame_view(surface.data(), {height, width}, 3, pitch).copy_from(photo.reshaped({1, height, width, 3}));
  return {context.to_device(surface, stream), {height, width}};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::fputs("usage: detect YOLO.onnx PHOTO...\n", stderr);
    return 2;
  }
  const Context detector(build_detector(argv[1], read_image(argv[2])));
  const Context suppression(build_suppression(detector.engine().outputs().at(0)));
  // The second is a buffer for the most detections that there can be, and their count.
  const std::vector<Tensor> anchors = allocate_buffers(detector), results = allocate_buffers(suppression);
  Stream stream = create_stream(detector.engine().device());

  for (const char* path : std::span(argv + 2, argv + argc)) {
    const auto [surface, size] = decode(path, detector, stream);
    const Tensor frame = frame_view(surface.data(), size, 3, surface.shape()[1], surface.device());

    detector.enqueue({&frame, 1}, anchors, stream);
    suppression.enqueue({anchors.data(), 1}, results, stream);

    // Only reading the results waits.
    const Tensor rows = suppression.to_host(results[0], stream), count = suppression.to_host(results[1], stream);
    std::printf("%s: %ld detections\n", path, *count.data<int64_t>());
    const FrameMapping back = frame_mapping(detector.engine(), size);
    const auto x = [&, width = size.width](float at) {
      return std::clamp<double>(at * back.scale_x + back.offset_x, 0, width);
    };
    const auto y = [&, height = size.height](float at) {
      return std::clamp<double>(at * back.scale_y + back.offset_y, 0, height);
    };
    for (int64_t i = 0; i < *count.data<int64_t>(); ++i) {
      const float* row = rows.data<float>() + 7 * i;  // image, two corners, score, class
      std::printf("  class %.0f score %.3f box %.1f %.1f %.1f %.1f\n", row[6], row[5], x(row[1]), y(row[2]), x(row[3]),
                  y(row[4]));
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
