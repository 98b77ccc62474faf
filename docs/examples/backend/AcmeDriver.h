// The driver, with a simulation in the hardware's place. Its streams are the
// default ones, each a thread.

#ifndef NPU_DRIVER_H
#define NPU_DRIVER_H

#include "AcmeProgram.h"
#include "tenon/Plugin.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

/// One loaded partition. All sessions of a model share it, with its weights.
class AcmeProgram : public tenon::plugin::DeviceDriver::Module {
public:
  explicit AcmeProgram(std::string_view code) {
    auto take = [&](void *to, size_t bytes) {
      tenon::plugin::require(bytes <= code.size(), "the program is cut short");
      std::memcpy(to, code.data(), bytes);
      code.remove_prefix(bytes);
    };
    while (!code.empty()) {
      Step &step = steps.emplace_back();
      take(&step.layer, sizeof step.layer);
      step.numbers.resize(step.layer.countWeights() + step.layer.countBiases());
      take(step.numbers.data(), step.numbers.size() * sizeof(float));
    }
  }

  /// The arguments are the input and its extents, then the output and its own.
  void run(const tenon::plugin::DeviceDriver::Launch &launch) const override {
    const Layer &first = steps.front().layer;
    Image image{launch.tensor(0).data<float>(), launch.number(1), {1, 1}};
    if (first.isImage)
      image = {image.data, image.count, {launch.number(3), launch.number(4)}};
    for (int64_t axis = 1; !first.isImage && axis < first.rank - 1; ++axis)
      image.count *= launch.number(1 + axis);

    std::vector<float> previous, next;
    for (const Step &step : steps) {
      Image result = measure(step.layer, image);
      if (&step == &steps.back()) {
        result.data = launch.tensor(1 + first.rank).data<float>();
      } else {
        next.resize(result.count * result.size[0] * result.size[1] *
                    step.layer.countBiases());
        result.data = next.data();
      }
      convolve(step, image, result);
      image = result;
      previous.swap(next);
    }
  }

private:
  struct Step {
    Layer layer;
    std::vector<float> numbers;
  };
  struct Image {
    float *data;
    int64_t count, size[2];
  };

  static Image measure(const Layer &layer, Image image) {
    for (int i = 0; i < 2; ++i) {
      int64_t padded = image.size[i] + layer.padsBefore[i] + layer.padsAfter[i];
      int64_t reach = (layer.window[i] - 1) * layer.dilations[i] + 1;
      image.size[i] = (padded - reach + layer.strides[i]) / layer.strides[i];
    }
    return image;
  }

  /// Adds to one tile of output channels what one tile of input channels gives
  /// at the output pixel (y, x).
  static void addWindow(const Layer &layer, const Image &plane,
                        const float *weights, int64_t y, int64_t x,
                        float *sums) {
    float part[lanes] = {};
    for (int64_t r = 0; r < layer.window[0]; ++r)
      for (int64_t c = 0; c < layer.window[1]; ++c, weights += lanes * lanes) {
        int64_t row =
            y * layer.strides[0] + r * layer.dilations[0] - layer.padsBefore[0];
        int64_t column =
            x * layer.strides[1] + c * layer.dilations[1] - layer.padsBefore[1];
        if (row < 0 || row >= plane.size[0] || column < 0 ||
            column >= plane.size[1])
          continue;
        const float *pixel =
            plane.data + (row * plane.size[1] + column) * lanes;
        for (int64_t i = 0; i < lanes; ++i)
          for (int64_t o = 0; o < lanes; ++o)
            part[o] += pixel[i] * weights[i * lanes + o];
      }
    for (int64_t o = 0; o < lanes; ++o)
      sums[o] += part[o];
  }

  static void convolve(const Step &step, const Image &from, const Image &to) {
    const Layer &layer = step.layer;
    int64_t tiles = countTiles(layer.inputs);
    int64_t tileWeights = layer.window[0] * layer.window[1] * lanes * lanes;
    const float *bias = step.numbers.data() + layer.countWeights();
    float *result = to.data;
    for (int64_t n = 0; n < to.count; ++n)
      for (int64_t first = 0; first < layer.outputs; first += lanes)
        for (int64_t pixel = 0; pixel < to.size[0] * to.size[1]; ++pixel) {
          float sums[lanes] = {};
          for (int64_t tile = 0; tile < tiles; ++tile) {
            Image plane = from;
            plane.data +=
                (n * tiles + tile) * from.size[0] * from.size[1] * lanes;
            addWindow(
                layer, plane,
                &step.numbers[(first / lanes * tiles + tile) * tileWeights],
                pixel / to.size[1], pixel % to.size[1], sums);
          }
          // The layout wants zeros past the last channel.
          for (int64_t o = 0; o < lanes; ++o)
            *result++ =
                first + o < layer.outputs ? sums[o] + bias[first + o] : 0;
        }
  }

  std::vector<Step> steps;
};

/// Each loaded model has one.
class AcmeDriver : public tenon::plugin::DeviceDriver {
public:
  std::string name() const override { return "Acme NPU simulator"; }

  void *allocate(size_t bytes) override {
    return std::aligned_alloc(64, bytes);
  }
  void deallocate(void *buffer) noexcept override { std::free(buffer); }
  void upload(Address to, const void *from, size_t bytes) override {
    std::memcpy(to.data(), from, bytes);
  }
  void download(void *to, Address from, size_t bytes) override {
    std::memcpy(to, from.data(), bytes);
  }

  std::unique_ptr<Module> load(std::string_view code) override {
    return std::make_unique<AcmeProgram>(code);
  }
};

#endif // NPU_DRIVER_H
