"""Where each cell of the pyramid sits in the image. L counts the cells of all levels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fcos.architecture import STRIDES, Architecture


class Locations(NamedTuple):
    points: Tensor  # (L, 2): x, y
    strides: Tensor  # (L,)


def _grid(rows: int, columns: int, device: torch.device | None) -> Tensor:
    y, x = (torch.arange(n, dtype=torch.float32, device=device) for n in (rows, columns))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), 2).flatten(0, 1)


def level_shapes(height: int, width: int, strides: Sequence[int] = STRIDES) -> list[Sequence[int]]:
    return [(-(-height // stride), -(-width // stride)) for stride in strides]


def locations(
    shapes: Sequence[Sequence[int]],
    strides: Sequence[int] = STRIDES,
    device: torch.device | None = None,
) -> Locations:
    """Cell (i, j) of stride s sits at (j*s + s/2, i*s + s/2) (FCOS, section 3.1)."""
    grids = [_grid(rows, columns, device) for rows, columns in shapes]
    steps = torch.cat([torch.full_like(g[:, 0], s) for g, s in zip(grids, strides, strict=True)])
    return Locations((torch.cat(grids) + 0.5) * steps[:, None], steps)


def network_locations(
    shapes: Sequence[Sequence[int]], architecture: Architecture, device: torch.device | None = None
) -> Locations:
    at = locations(shapes, device=device)
    if not architecture.torchvision:
        return at
    # torchvision has no half-stride offset, and steps by `image size // grid size`.
    height, width = (side * STRIDES[0] for side in shapes[0])
    points = []
    for rows, columns in shapes:
        x, y = _grid(rows, columns, device).unbind(1)
        points.append(torch.stack([x * (width // columns), y * (height // rows)], 1))
    return at._replace(points=torch.cat(points))
