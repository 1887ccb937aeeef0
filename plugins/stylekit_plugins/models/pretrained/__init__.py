"""Models that write with a pretrained network: fine-tuned, or prompted."""
