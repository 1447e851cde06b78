"""The learned fusion network, after TransIFF. It predicts a new box and a new score for each instance.

Of the instances of one object, one is trained to predict the merged box, and the others to score zero.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from yonod_ros.fusion.instances import BORDER_FEATURE_COUNT
from yonod_ros.fusion.tokens import DOMAIN_COUNT, FACE_COUNT, GEOMETRY_FEATURE_COUNT, RELATION_COUNT

WIDTH, PAIR_WIDTH, HEAD_COUNT = 64, 24, 4
MAX_OFFSET_M = 4.0
MASKED_LOGIT = -1e4
MIN_EXTENT_M = 0.03
FEATURE_DROPOUT = 0.3  # the detector has memorized its training frames, and its features reveal them


class PositionalEncoding(nn.Module):
    """Encodes the offsets between the faces of each pair of boxes, in meters and relative to the box size."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2 * FACE_COUNT + RELATION_COUNT, PAIR_WIDTH),
            nn.ReLU(),
            nn.Linear(PAIR_WIDTH, PAIR_WIDTH),
            nn.ReLU(),
        )

    def forward(self, offsets: Tensor, extents: Tensor, relations: Tensor) -> Tensor:
        scales = functional.pad(extents.repeat(1, 1, 2) + 0.2, (0, 1), value=1.0)[:, :, None]
        return self.layers(
            torch.cat([functional.softsign(2 * offsets), (offsets / scales).abs().clamp(max=2), relations], -1)
        )


class NeighborAttention(nn.Module):
    """Attention that is biased by the pairs' encoding, and also aggregates that encoding."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.bias = nn.Linear(PAIR_WIDTH, HEAD_COUNT)
        self.out = nn.Linear(WIDTH + HEAD_COUNT * PAIR_WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, tokens: Tensor, neighbors: Tensor, pairs: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.project(self.norm(tokens)).unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        neighbor_indices, products = neighbors[:, None].expand(-1, HEAD_COUNT, -1, -1), query @ key.transpose(2, 3)
        logits = products.gather(3, neighbor_indices) * key.shape[-1] ** -0.5 + 4 * self.bias(pairs).permute(0, 3, 1, 2)
        weights = (logits + mask[:, None]).softmax(-1)
        values = torch.zeros_like(products).scatter_add_(3, neighbor_indices, weights) @ value
        gathered = torch.cat([values.transpose(1, 2), weights.transpose(1, 2) @ pairs], -1)
        tokens = tokens + self.out(gathered.flatten(2))
        return tokens + self.feed(tokens)


class BoxRefinementHead(nn.Module):
    """Moves each face of a box towards those of the other instances of its object."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * PAIR_WIDTH))
        self.pull = nn.Linear(PAIR_WIDTH, FACE_COUNT)
        self.correct = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, FACE_COUNT))
        nn.init.zeros_(self.correct[1].weight)  # type: ignore[arg-type]

    def forward(self, tokens: Tensor, neighbors: Tensor, pairs: Tensor, offsets: Tensor, mask: Tensor) -> Tensor:
        """Return the (B, N, 7) displacement of each face."""
        query, key = self.project(tokens).chunk(2, -1)
        batch_offsets = torch.arange(len(key), device=key.device)[:, None, None] * key.shape[1]
        # Whole rows, which is quicker than `gather`.
        keys = functional.embedding(batch_offsets + neighbors, key.flatten(0, 1))
        pull = self.pull((pairs + query[:, :, None] + keys).relu())
        weights = (pull - 2 * offsets.abs().sum(-1, keepdim=True) + mask[..., None]).softmax(2)
        return (weights * offsets).sum(2) + 0.1 * self.correct(tokens)


class FusionNetwork(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.cues, self.classes = nn.Linear(GEOMETRY_FEATURE_COUNT, WIDTH), nn.Embedding(class_count, WIDTH)
        self.features = nn.Linear(class_count + BORDER_FEATURE_COUNT, WIDTH)
        # Cross-domain adaptation: a scale and a shift for each domain, then attention from each camera to the others.
        self.domains = nn.Embedding(DOMAIN_COUNT, 2 * WIDTH)
        self.across = NeighborAttention()
        self.positions = PositionalEncoding()
        self.among = NeighborAttention()
        self.magnet = BoxRefinementHead()
        self.score = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1))
        for table in (self.classes, self.domains):
            nn.init.zeros_(table.weight)  # a class that never occurs in training then gets the default behavior

    def forward(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        """From `Tokens` to logits (B, N), and faces (B, N, 7) in each instance's own axes."""
        classes, domains, values, neighbors, is_neighbor, is_other_camera, faces, relations = batch
        anchor_faces = faces[:, :, 0]
        offsets = (faces - anchor_faces[:, :, None]).clamp(-MAX_OFFSET_M, MAX_OFFSET_M)
        pairs = self.positions(offsets, anchor_faces[..., 3:6] - anchor_faces[..., :3], relations)
        padding = torch.where(is_neighbor, 0.0, MASKED_LOGIT)
        # An instance always attends to itself, in case no other camera detected anything nearby.
        same_camera_mask = functional.pad(torch.where(is_other_camera[..., 1:], 0.0, MASKED_LOGIT), (1, 0))

        features = functional.dropout1d(
            self.features(values[..., GEOMETRY_FEATURE_COUNT:]), FEATURE_DROPOUT, self.training
        )
        scale, shift = self.domains(domains).chunk(2, -1)
        tokens = (self.cues(values[..., :GEOMETRY_FEATURE_COUNT]) + self.classes(classes) + features) * (
            1 + scale
        ) + shift
        tokens = self.across(tokens, neighbors, pairs, same_camera_mask)
        tokens = self.among(tokens, neighbors, pairs, padding)

        low, high, yaw_offset = (anchor_faces + self.magnet(tokens, neighbors, pairs, offsets, padding)).split(3, -1)
        merged = torch.cat([low, high.maximum(low + MIN_EXTENT_M), yaw_offset], -1)
        return values[..., 0] + self.score(tokens)[..., 0], merged
