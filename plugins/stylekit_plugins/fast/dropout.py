"""`nn.Dropout`, whose CPU generator draws one number at a time."""

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        # Seeded from torch's generator, so that it follows the run's seed.
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 4 + 1)
        kept = bits.view(np.uint16)[: values.numel()] >= int(self.p * LEVELS)
        scales = torch.from_numpy(kept * np.float32(1 / (1 - self.p)))
        return (values * scales.view(values.shape)).to(values.dtype)
