"""Converts a PyTorch module that uses an operator of its own. cpp/swiglu.cpp is the same operator as a C++ library.

Usage: python examples/custom_operator.py [cpu|cuda]
"""

import math
import sys

import numpy as np
import torch

import burnish
import burnish.torch


# What PyTorch knows of the operator.
@torch.library.custom_op("example::swiglu", mutates_args=())
def swiglu(x: torch.Tensor, beta: float = 1.0) -> torch.Tensor:
    a, b = x.chunk(2, dim=-1)
    return a * torch.sigmoid(beta * a) * b


@swiglu.register_fake
def _(x: torch.Tensor, beta: float = 1.0) -> torch.Tensor:
    return x.new_empty(*x.shape[:-1], x.shape[-1] // 2)


# What Burnish knows of it.
def shapes(x: burnish.TensorSpec, beta: float) -> burnish.TensorSpec:
    return burnish.TensorSpec(x.dtype, (*x.shape[:-1], x.shape[-1] // 2))


def on_cpu(x: np.ndarray, beta: float) -> np.ndarray:
    a, b = np.split(x, 2, axis=-1)
    return a / (1 + np.exp(-beta * a)) * b


SOURCE = """
template <class T>
__global__ void swiglu(const T* x, T* y, int64_t count, int64_t width, float beta) {
  const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const T* a = x + i + i / width * width;
  y[i] = a[0] / (1 + expf(-beta * a[0])) * a[width];
}"""


def on_gpu(x: burnish.TensorSpec, y: burnish.TensorSpec, beta: float) -> burnish.CudaKernel:
    return burnish.CudaKernel(SOURCE, "swiglu", arguments=[math.prod(y.shape), y.shape[-1], beta])


burnish.register_operator("example.swiglu", shapes, attributes={"beta": 1.0}, cpu=on_cpu, cuda_kernels=on_gpu)


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = torch.nn.Linear(16, 64), torch.nn.Linear(32, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(swiglu(self.up(x), beta=1.5))


device = sys.argv[1] if len(sys.argv) > 1 else burnish.devices()[0]
block = Block().to(device)
fast = burnish.torch.convert(block, [torch.randn(2, 16, device=device)])

x = torch.randn(5, 16, device=device)
torch.testing.assert_close(fast(x), block(x))
print("matches PyTorch at another batch size, in these steps:", *(step.tactic for step in fast.profile(x)), sep="\n  ")
