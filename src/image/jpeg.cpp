#include <cstdio>  // jpeglib.h needs FILE and size_t declared first

#include <jerror.h>
#include <jpeglib.h>

#include <array>
#include <memory>
#include <vector>

#include "base/message.h"
#include "image/codecs.h"

namespace burnish::image {
namespace {

std::string last_message(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  info->err->format_message(info, text.data());
  return text.data();
}

[[noreturn]] void on_error(j_common_ptr info) { fail("the JPEG data cannot be decoded: {}", last_message(info)); }

// libjpeg only warns of lost data, and fills the rest of the picture with grey.
void on_message(j_common_ptr info, int level) {
  if (level >= 0) return;
  const int code = info->err->msg_code;
  if (code == JWRN_JPEG_EOF) fail("the JPEG data is cut short");
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) on_error(info);
  if (info->err->num_warnings++ == 0) log_message(LogLevel::warning, "{}", last_message(info));
}

/// Each scan of a progressive image goes over all of it, yet may take only a few bytes. Encoders write about ten.
void limit_scans(j_common_ptr info) {
  constexpr int kMaxScans = 500;
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMaxScans)
    fail("the JPEG data has more than {} scans", kMaxScans);
}

std::string find_exif(const jpeg_decompress_struct& info) {
  constexpr std::string_view prefix("Exif\0\0", 6);
  for (const auto* marker = info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(prefix)) return std::string(data.substr(prefix.size()));
  }
  return {};
}

// Inks are stored inverted, as Photoshop writes them: 255 is bare paper.
void cmyk_to_rgb(std::span<const uint8_t> cmyk, uint8_t* rgb) {
  for (size_t i = 0; i < cmyk.size(); i += 4) {
    for (size_t ink = 0; ink < 3; ++ink) *rgb++ = (cmyk[i + ink] * cmyk[i + 3] + 127) / 255;
  }
}

}  // namespace

Decoded decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.error_exit = on_error;
  errors.emit_message = on_message;
  jpeg_create_decompress(&info);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&info, jpeg_destroy_decompress);
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  info.progress = &progress;

  jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&info, TRUE);
  Decoded result{allocate_image(info.image_height, info.image_width), find_exif(info)};

  const bool inks = info.num_components == 4;
  info.out_color_space = inks ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&info);
  std::vector<uint8_t> cmyk(inks ? size_t{4} * info.output_width : 0);
  while (info.output_scanline < info.output_height) {
    uint8_t* rgb = result.pixels.data<uint8_t>() + info.output_scanline * result.pixels.strides()[0];
    uint8_t* row = inks ? cmyk.data() : rgb;
    jpeg_read_scanlines(&info, &row, 1);
    cmyk_to_rgb(cmyk, rgb);
  }
  return result;
}

}  // namespace burnish::image
