// Times cuBLAS and cuDNN on the layers that standard input lists, one a line:
//
//   gemm BATCH M N K BITS
//   conv N C H W OUTPUTS KH KW PADH PADW STRIDEH STRIDEW GROUPS
//
// Prints the milliseconds of each, and then their sum. float32 means float32,
// as in Tenon: TF32 is off. A convolution gets the faster of the two layouts,
// and the fastest algorithm that cuDNN finds.

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cudnn.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>

#define CHECK(CALL)                                                            \
  do {                                                                         \
    if (int status = (CALL)) {                                                 \
      std::fprintf(stderr, "error: %s returned %d\n", #CALL, status);          \
      std::exit(1);                                                            \
    }                                                                          \
  } while (false)

namespace {

const float one = 1, zero = 0;
cudaStream_t stream;
cublasHandle_t blas;
cudnnHandle_t dnn;

/// Floats that are all about 0.0115, and as float16 about 1.06.
struct Buffer {
  explicit Buffer(size_t floats) {
    size_t bytes = std::max<size_t>(floats, 1) * sizeof(float);
    CHECK(cudaMalloc(&data, bytes));
    CHECK(cudaMemsetAsync(data, 0x3C, bytes, stream));
  }
  Buffer(const Buffer &) = delete;
  ~Buffer() { cudaFree(data); }
  void *data = nullptr;
};

/// The best of several replays of a graph, which leaves out the host's share of
/// a launch, as Tenon's graphs do.
template <typename Launch>
float measure(Launch launch) {
  constexpr int repeats = 20, rounds = 10;
  launch();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  for (int i = 0; i < repeats; ++i)
    launch();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
  cudaEvent_t start, end;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&end));
  float best = INFINITY;
  for (int round = 0; round < rounds; ++round) {
    float elapsed = 0;
    CHECK(cudaEventRecord(start, stream));
    CHECK(cudaGraphLaunch(exec, stream));
    CHECK(cudaEventRecord(end, stream));
    CHECK(cudaEventSynchronize(end));
    CHECK(cudaEventElapsedTime(&elapsed, start, end));
    best = std::min(best, elapsed / repeats);
  }
  cudaEventDestroy(start);
  cudaEventDestroy(end);
  cudaGraphExecDestroy(exec);
  cudaGraphDestroy(graph);
  return best;
}

float timeProduct(int batch, int m, int n, int k, int bits) {
  long long left = 1LL * m * k, right = 1LL * k * n, result = 1LL * m * n;
  Buffer a(batch * left), b(batch * right), c(batch * result);
  cudaDataType type = bits == 16 ? CUDA_R_16F : CUDA_R_32F;
  // cuBLAS is column-major, so it computes the transpose of the result.
  return measure([&] {
    CHECK(cublasGemmStridedBatchedEx(
        blas, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, b.data, type, n, right,
        a.data, type, k, left, &zero, c.data, CUDA_R_32F, n, result, batch,
        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  });
}

float timeConvolution(const int (&sizes)[12], cudnnTensorFormat_t layout) {
  int n = sizes[0], c = sizes[1], h = sizes[2], w = sizes[3], k = sizes[4];
  int kh = sizes[5], kw = sizes[6], groups = sizes[11], oh = 0, ow = 0;
  cudnnTensorDescriptor_t input, output;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t conv;
  CHECK(cudnnCreateTensorDescriptor(&input));
  CHECK(cudnnCreateTensorDescriptor(&output));
  CHECK(cudnnCreateFilterDescriptor(&filter));
  CHECK(cudnnCreateConvolutionDescriptor(&conv));
  CHECK(cudnnSetTensor4dDescriptor(input, layout, CUDNN_DATA_FLOAT, n, c, h, w));
  CHECK(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, layout, k,
                                   c / groups, kh, kw));
  CHECK(cudnnSetConvolution2dDescriptor(conv, sizes[7], sizes[8], sizes[9],
                                        sizes[10], 1, 1, CUDNN_CROSS_CORRELATION,
                                        CUDNN_DATA_FLOAT));
  CHECK(cudnnSetConvolutionGroupCount(conv, groups));
  CHECK(cudnnSetConvolutionMathType(conv, CUDNN_FMA_MATH));
  CHECK(cudnnGetConvolution2dForwardOutputDim(conv, input, filter, &n, &k, &oh,
                                              &ow));
  CHECK(cudnnSetTensor4dDescriptor(output, layout, CUDNN_DATA_FLOAT, n, k, oh, ow));

  cudnnConvolutionFwdAlgoPerf_t best;
  int found = 0;
  CHECK(cudnnFindConvolutionForwardAlgorithm(dnn, input, filter, conv, output, 1,
                                             &found, &best));
  float time = INFINITY;
  if (found && best.status == CUDNN_STATUS_SUCCESS) {
    Buffer x(1LL * n * c * h * w), y(1LL * n * k * oh * ow);
    Buffer weights(1LL * k * (c / groups) * kh * kw);
    Buffer workspace(best.memory / sizeof(float) + 1);
    time = measure([&] {
      CHECK(cudnnConvolutionForward(dnn, &one, input, x.data, filter,
                                    weights.data, conv, best.algo, workspace.data,
                                    best.memory, &zero, output, y.data));
    });
  }
  cudnnDestroyConvolutionDescriptor(conv);
  cudnnDestroyFilterDescriptor(filter);
  cudnnDestroyTensorDescriptor(output);
  cudnnDestroyTensorDescriptor(input);
  return time;
}

} // namespace

int main() {
  setenv("NVIDIA_TF32_OVERRIDE", "0", /*overwrite=*/1);
  CHECK(cudaStreamCreate(&stream));
  CHECK(cublasCreate(&blas));
  CHECK(cublasSetStream(blas, stream));
  Buffer workspace(8 << 20);
  CHECK(cublasSetWorkspace(blas, workspace.data, (8 << 20) * sizeof(float)));
  CHECK(cudnnCreate(&dnn));
  CHECK(cudnnSetStream(dnn, stream));

  float total = 0;
  for (std::string line; std::getline(std::cin, line);) {
    int s[12] = {};
    int count = std::sscanf(line.c_str(), "%*s %d %d %d %d %d %d %d %d %d %d %d %d",
                            s, s + 1, s + 2, s + 3, s + 4, s + 5, s + 6, s + 7,
                            s + 8, s + 9, s + 10, s + 11);
    if (count != 5 && count != 12) {
      std::fprintf(stderr, "error: '%s' is not a layer\n", line.c_str());
      return 1;
    }
    float time = count == 5 ? timeProduct(s[0], s[1], s[2], s[3], s[4])
                            : std::min(timeConvolution(s, CUDNN_TENSOR_NHWC),
                                       timeConvolution(s, CUDNN_TENSOR_NCHW));
    std::printf("%9.4f ms  %s\n", time, line.c_str());
    total += time;
  }
  std::printf("%9.4f ms  in cuBLAS and cuDNN\n", total);
}
