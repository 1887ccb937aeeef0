"""What the plugins that use Hugging Face's pretrained models share."""
