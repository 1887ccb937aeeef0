"""A very small run of each shipped system, for what must hold of them all."""

from helpers import TOY
from tiny_models import BERT, SMOL

import stylekit

NETWORK = {"extends": "models/lstm", "tagger": "none", "model": {"embedding": 8, "hidden": 8}}
NETWORK["train"] = {"max_steps": 2, "checkpoint_steps": 1, "batch_tokens": 50}
NETWORK["search"] = {"beam": 1, "dial_size": False, "max_length_ratio": 0.1}
NAMES = ["lexicon", "neural", "distil", "pipeline", "run", "edit", "chat", "preference"]


def small_recipe(name, tiny):
    """Returns a recipe as a dict. It may first make what that needs, in the working folder."""
    recipe = {"extends": str(TOY), "test_sample": 2}
    recipe["train"] = {"directions": ["new-old"], "dev_size": 1}
    steps = {"steps": 2, "checkpoint_steps": 1}
    if name == "run":
        stylekit.run(recipe | {"system": "lexicon"}, "inner")
    if name == "preference":
        stylekit.run(recipe | {"system": NETWORK}, "inner")
    options = {
        "lexicon": dict,
        "neural": lambda: NETWORK,
        "distil": lambda: {"teacher": "lexicon", "student": NETWORK, "size": 4},
        "pipeline": lambda: {"stages": ["lexicon", NETWORK], "restore": True, "size": 4},
        "run": lambda: {"folder": "inner"},
        "preference": lambda: (
            {"start": {"name": "run", "folder": "inner"}, "rewards": ["chrf"], "margin": 0}
            | {"rounds": 1, "samples": 3, "size": 3}
        ),
        "edit": lambda: {"base": str(tiny(BERT)), **steps},
        "chat": lambda: (
            {"base": str(tiny(SMOL)), "lora": 1, "batch_size": 1, **steps}
            | {"max_tokens": 1, "precision": "fp32", "prompt": "{text}", "system_prompt": "Go"}
        ),
    }[name]()
    return recipe | {"system": options if name == "neural" else {"name": name, **options}}
