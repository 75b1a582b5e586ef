"""Whole-image context for the coarsest backbone level: a transformer encoder, as in DETR.

Our addition to the paper. DETR's encoder attends from each cell to the rest of its object
(Carion et al., 2020, section 4.2), so how far the attention reaches to the left, top, right and
bottom says much about the distances that FCOS predicts. The reach is returned beside the features.

Shapes: N images, L = H * W cells, D channels, A attention heads.
"""

import math

import torch
from torch import Tensor, nn

WIDTH = 256
HEADS = 8


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward block, each followed by its norm. Names are DETR's."""

    def __init__(self) -> None:
        super().__init__()
        self.self_attn = nn.ModuleDict(
            {f"{name}_proj": nn.Linear(WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        )
        self.self_attn_layer_norm = nn.LayerNorm(WIDTH)
        self.fc1 = nn.Linear(WIDTH, 8 * WIDTH)
        self.fc2 = nn.Linear(8 * WIDTH, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)

    def _heads(self, name: str, cells: Tensor) -> Tensor:
        heads: Tensor = self.self_attn[name](cells).unflatten(2, (HEADS, WIDTH // HEADS))
        return heads.transpose(1, 2)

    def forward(self, cells: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        """(N, L, D) cells -> the same, and the attention (N, A, L, L)."""
        placed = cells + position
        queries = self._heads("q_proj", placed) * (WIDTH // HEADS) ** -0.5
        attention = (queries @ self._heads("k_proj", placed).transpose(2, 3)).softmax(3)
        mixed = (attention @ self._heads("v_proj", cells)).transpose(1, 2).flatten(2)
        cells = self.self_attn_layer_norm(cells + self.self_attn["out_proj"](mixed))
        return self.final_layer_norm(cells + self.fc2(self.fc1(cells).relu())), attention


def sine_position(x: Tensor, y: Tensor) -> Tensor:
    """DETR's position code (L, D) of cells numbered from 1."""
    quarter = WIDTH // 4
    rates = 2 * math.pi / 10000 ** (torch.arange(quarter, device=x.device) / quarter)
    angles = torch.cat([(axis / axis.max())[:, None] * rates for axis in (y, x)], 1)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


class Context(nn.Module):
    def __init__(self, in_channels: int, depth: int) -> None:
        super().__init__()
        self.projection = nn.Conv2d(in_channels, WIDTH, 1)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(depth))
        self.channels = WIDTH + depth * HEADS * 4

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, H, W) -> (N, self.channels, H, W): encoded cells, then each head's reach."""
        projected = self.projection(features)
        ones = torch.ones_like(projected[0, 0], dtype=torch.float32)
        x, y = ones.cumsum(1).flatten(), ones.cumsum(0).flatten()
        position = sine_position(x, y).to(projected.dtype)
        dx, dy = x[None] - x[:, None], y[None] - y[:, None]
        offsets = torch.stack([-dx, -dy, dx, dy], 2).relu().to(projected.dtype)  # (L, L, 4)

        cells = projected.flatten(2).transpose(1, 2)
        reaches = []
        for layer in self.layers:
            cells, attention = layer(cells, position)
            reaches.append((attention.transpose(1, 2) @ offsets).flatten(2))  # (N, L, A * 4)
        reach = (1 + torch.cat(reaches, 2)).log() - 1  # about as large as the cells' values
        encoded = torch.cat([cells, reach], 2).transpose(1, 2)
        return torch.unflatten(encoded, 2, projected.shape[2:])
