import numpy as np
import torch

from stylekit.runs.tensors import read_tensors, snapshot, write_tensors


def test_safetensors_reads_back_any_tensor_that_we_write(tmp_path):
    grid = torch.randn(3, 4)
    tensors = {"grid": grid, "tied": grid, "turned": grid.T, "row": grid[1], "one": grid[1:2, 2]}
    tensors |= {"none": torch.from_numpy(np.zeros(0)), "scalar": torch.tensor(2), "é": grid > 0}
    tensors |= {"half": grid.bfloat16(), "spread": torch.ones(()).expand(1)}
    for each in (tensors, snapshot(tensors)):
        write_tensors(tmp_path / "file", each, "a note")
        found, note = read_tensors(tmp_path / "file")
        torch.testing.assert_close(found, tensors, rtol=0, atol=0)
        assert note == "a note"
