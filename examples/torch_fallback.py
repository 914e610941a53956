"""Converts a module that has a log-gamma function, which stays in PyTorch between two engines."""

import torch
from torch import nn

import burnish.torch


class Counts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Conv1d(1, 8, 5, padding=2)
        self.head = nn.Linear(8 * 64, 10)

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        return self.head(torch.lgamma(self.filters(signal).relu() + 1).flatten(1))


device = "cuda" if torch.cuda.is_available() else "cpu"
model, x = Counts().to(device), torch.randn(4, 1, 64, device=device)

fast = burnish.torch.convert(model, [x], fallback=True)
torch.testing.assert_close(fast(x), model(x), rtol=1e-2, atol=1e-2)
print(f"{len(fast.engines)} engines, and in PyTorch:")
for part in fast.fallbacks:
    print(f"  {part.layer}: {part.operator} ({part.reason})")
