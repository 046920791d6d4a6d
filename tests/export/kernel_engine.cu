// The "network" of kernel_engine.py: one query for each row of pixels, made from that row's sum.
#include <cuda_runtime.h>

__global__ void dawdle(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}

__global__ void detect(const unsigned char* images, float* boxes, float* scores, int* labels) {
  int query = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  for (int at = 0; at < 3 * blockDim.x; at++) sum += images[3 * blockDim.x * query + at];
  for (int edge = 0; edge < 4; edge++) boxes[4 * query + edge] = sum % 97 + 20 * edge;
  scores[query] = (sum % 1000 + 1) / 1024.0f;
  labels[query] = sum % 3;
}

extern "C" int enqueue(void* handle, int batch, int side, int waits, unsigned char* images,
                       float* boxes, float* scores, int* labels) {
  cudaStream_t stream = (cudaStream_t)handle;
  dawdle<<<1, 1, 0, stream>>>(500000);  // So that a result which is read too early is wrong.
  if (waits) cudaStreamSynchronize(stream);  // This spoils a capture, as some real layers do.
  detect<<<batch, side, 0, stream>>>(images, boxes, scores, labels);
  return cudaGetLastError();
}
