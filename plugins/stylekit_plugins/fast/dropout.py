"""A faster `nn.Dropout` for a CPU, where torch's generator draws one number at a time.

The gain is small. A hundred training steps of `models/lstm` on the Bible take 59.6 s with it and
60.2 s without, or about 1% less, which is within the noise. That is process CPU time in fp32, on
one thread of an AMD EPYC without native bf16, with each step run both ways in turn.

Its masks differ from torch's, so a run that began with it needs it to resume to the same weights.
"""

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Dropout):
    """Dropout that draws its mask on a CPU in bulk, as 16 random bits for each value."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        # Seeded from torch's generator, so that it follows the run's seed.
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 4 + 1)
        kept = bits.view(np.uint16)[: values.numel()] >= int(self.p * LEVELS)
        scales = torch.from_numpy(kept * np.float32(1 / (1 - self.p)))
        return (values * scales.view(values.shape)).to(values.dtype)
