"""Loading a pretrained model by its Hugging Face name or its folder. None of its code is run.

A name may end in `@REVISION`.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import AfterValidator

from stylekit.data.files import key_digest
from stylekit.errors import StylekitError
from stylekit.hardware import judge_device, raw_bytes

# On a GPU, transformers would fetch code from the hub and import it.
NO_KERNELS = {"use_kernels": False}
PROBE = "Two  tokenizers don't split THIS café, or 1,250 字, alike."


def require_extra() -> None:
    """Raise an error that says how to install the extra [hf], if it is missing."""
    if not all(map(find_spec, ("transformers", "sentence_transformers", "peft"))):
        raise StylekitError(
            "Pretrained models need the extra [hf]. In stylekit's clone, run: pip install '.[hf]'"
        )


@cache
def pinned(name: str | Path) -> str | Path:
    """Resolve a Hugging Face name to NAME@COMMIT. A folder is returned unchanged.

    A run's stored recipe then loads the same model, even if the hub's copy has changed since.
    """
    if isinstance(name, Path) or re.search("@[0-9a-f]{40}$", name):
        return name
    with _loading(name) as (repository, options):
        from huggingface_hub import hf_hub_download

        config = hf_hub_download(repository, "config.json", revision=options["revision"])
    # The hub's cache keeps each commit's files in a folder that is named after the commit.
    return f"{repository}@{Path(config).parent.name}"


# The type of a plugin's option that names a pretrained model. Validation pins its commit.
Base = Annotated[str | Path, AfterValidator(pinned)]


def load_network(name: str | Path, kind: str, dtype: torch.dtype | str = torch.float32) -> Any:
    """Load a new copy of a pretrained network.

    Args:
        name: Its Hugging Face name or folder.
        kind: The name of one of transformers' Auto classes, such as "AutoModel".
        dtype: The type to load its weights as.
    """
    # On a GPU, cuDNN's attention is compiled anew for each shape, and every sentence has its own.
    torch.backends.cuda.enable_cudnn_sdp(False)
    with _loading(name) as (repository, options):
        import transformers

        network, report = getattr(transformers, kind).from_pretrained(
            repository, output_loading_info=True, dtype=dtype, **NO_KERNELS, **options
        )
        # Missing weights would be random. An encoder's pooler is never read, and often not stored.
        missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]
        if missing:
            raise ValueError(f"It is another kind of model, with no {min(missing)}.")
    network.lacks_pooler = bool(report["missing_keys"])
    # A random pooler would give the network another hash each time that it is loaded.
    for key in report["missing_keys"]:
        torch.nn.init.zeros_(network.get_parameter(key))
    return network


@cache
def load_tokenizer(name: str | Path) -> Any:
    """Load a pretrained tokenizer, which is shared by all callers.

    It reads the spelling of a special token, such as </s>, as ordinary text.
    """
    with _loading(name) as (repository, options):
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(repository, split_special_tokens=True, **options)


def load_config(name: str | Path) -> Any:
    """Load a pretrained model's configuration, without its weights."""
    with _loading(name) as (repository, options):
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(repository, **options)


def has_encoder_and_decoder(name: str | Path) -> bool:
    """Return whether a pretrained model is an encoder-decoder, from its configuration alone."""
    return load_config(name).is_encoder_decoder


def has_masked_word_head(name: str | Path) -> bool:
    """Return whether a pretrained encoder was stored with the head that predicts masked words."""
    try:  # its configuration may name a head that its weights lack
        load_network(name, "AutoModelForMaskedLM")
    except StylekitError:
        return False
    return True


def digest(parameters: Iterable[torch.Tensor]) -> str:
    """Return the SHA-256 of the tensors' values, in hexadecimal."""
    total = hashlib.sha256()
    for parameter in parameters:
        total.update(raw_bytes(parameter))
    return total.hexdigest()


@dataclass(frozen=True)
class Judge:
    """A pretrained network that a metric scores outputs with."""

    model: Any  # the network, in eval mode and on the device for metrics
    tokenizer: Any  # its tokenizer
    weights: str  # the hash of its weights, which a name alone does not pin
    signature: str  # its short name and the start of that hash, for a metric's signature
    fingerprint: str  # a hash of its weights, layers and tokenizer, to cache its verdicts by


def load_judge(name: str | Path, kind: str) -> Judge:
    """Load a pretrained network for scoring. All metrics that name it share one copy.

    `kind` is the name of one of transformers' Auto classes, or "SentenceTransformer".
    """
    return _judge(name, kind, judge_device())


@cache
def _judge(name: str | Path, kind: str, device: torch.device) -> Judge:
    if kind == "SentenceTransformer":
        with _loading(name) as (repository, options), torch.random.fork_rng(devices=[]):
            from sentence_transformers import SentenceTransformer

            torch.default_generator.manual_seed(0)  # for a pooler that is not stored
            options |= {"device": "cpu", "model_kwargs": dict(NO_KERNELS)}
            model = SentenceTransformer(repository, **options).float()
        tokenizer = model.tokenizer
    else:
        model = load_network(name, kind)
        tokenizer = load_tokenizer(name)
    weights = digest(model.eval().parameters())
    model.to(device)
    signature = f"{Path(name).name.partition('@')[0]}@{weights[:8]}"
    fingerprint = key_digest([weights, str(model), len(tokenizer), tokenizer.encode(PROBE)])
    return Judge(model, tokenizer, weights, signature, fingerprint)


@contextmanager
def _loading(name: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the repository or folder and the options of `from_pretrained`, and report errors."""
    require_extra()
    is_path = Path(name).is_absolute() or str(name).startswith((".", "~"))
    if is_path and not Path(name).is_dir():
        raise StylekitError(f"There is no folder {name}. If it has moved, --set its key.")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    repository, _, revision = name.partition("@") if isinstance(name, str) else (str(name), "", "")
    try:
        yield repository, {"revision": revision or None, "trust_remote_code": False}
    except Exception as error:  # the hub, the files and the configuration each raise their own
        reason = str(error).strip().partition("\n")[0]
        raise StylekitError(
            f"Cannot load {str(name)!r}, as a folder or a Hugging Face name: {reason}"
        ) from error
