"""Loading a pretrained model by its Hugging Face name or its folder. None of its code is run."""

import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import stylekit


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    signature: str  # the name, and a hash of the weights, which a name alone does not pin


def require_extra() -> None:
    if not (find_spec("transformers") and find_spec("sentence_transformers")):
        raise stylekit.StylekitError(
            "Pretrained models need the extra [hf]. In stylekit's clone, run: pip install '.[hf]'"
        )


@cache
def load(name: str | Path, kind: str) -> Pretrained:
    """`kind` is "SentenceTransformer", or the name of one of transformers' Auto classes."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"trust_remote_code": False}
    try:
        if kind == "SentenceTransformer":
            from sentence_transformers import SentenceTransformer

            model = SentenceTransformer(str(name), device="cpu", **options)
            tokenizer = model.tokenizer
        else:
            model, report = getattr(transformers, kind).from_pretrained(
                name, output_loading_info=True, **options
            )
            if missing := report["missing_keys"]:  # they would be random, and so would the scores
                raise ValueError(f"It is another kind of model, with no {min(missing)}.")
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    except Exception as error:  # the hub, the files and the configuration each raise their own
        reason = str(error).strip().partition("\n")[0]
        raise stylekit.StylekitError(
            f"Cannot load {str(name)!r}, as a folder or a Hugging Face name: {reason}"
        ) from error
    digest = hashlib.sha256()
    for parameter in model.float().eval().parameters():
        digest.update(parameter.detach().contiguous().numpy())
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    return Pretrained(model, tokenizer, f"{Path(name).name}@{digest.hexdigest()[:8]}")
