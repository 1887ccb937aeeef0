"""Times the teacher of `yelp/chat` on dev sentences, with nothing in the cache.

    python tests/benchmarks/teacher.py shared 64      # as `chat` runs it
    python tests/benchmarks/teacher.py padded 16      # by transformers' `generate` alone
    python tests/benchmarks/teacher.py server 64 URL  # through `openai`, as on llama-server
    python tests/benchmarks/teacher.py student 64 RUN

Loading is not timed, and the prompts' prefix is. Run `shared` first: the others count how many of
their outputs are the same as its own.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from measure import HERE, keep_under

import stylekit
from stylekit.process_settings import keep_freed_memory
from stylekit.recipe.recipe import read_recipe
from stylekit_plugins.retrieval import demonstrations_of
from stylekit_plugins.systems import generation

RESULTS = HERE / "results/teacher.json"
SHARED_OUTPUTS = Path(tempfile.gettempdir(), "teacher_outputs.json")


def rewriter(way, config, where):
    if way == "student":
        student = stylekit.load(where)
        student.transfer(["so that it is loaded ."], "positive")
        return student.transfer
    options = config.system.options
    if way == "server":
        prompts = {key: options[key] for key in ("prompt", "system_prompt")}
        system = stylekit.systems.get("openai")(
            stylekit.Context(), base_url=where, model="teacher", **prompts
        )
    else:
        system = config.system(stylekit.Context())
        system.network.eval()
    if way == "padded":
        generation.can_share_prefix = lambda *_: False
        system.batch_size = 16
    styles = ["negative", "positive"]
    system.demonstrations = demonstrations_of(options["demonstrations"], styles, styles)
    return system.rewrite


def main(way, count, where=None):
    keep_freed_memory()
    config = read_recipe("yelp/chat").resolve()
    texts = config.load_corpus().texts("dev", "negative")[::20][: int(count)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STYLEKIT_CACHE"] = cache
        rewrite = rewriter(way, config, where)
        started = time.perf_counter()
        outputs = rewrite(texts, stylekit.Style("positive"))
        seconds = time.perf_counter() - started
    figures = {"sentences": len(texts), "sentences_a_second": round(len(texts) / seconds, 3)}
    if way == "shared":
        SHARED_OUTPUTS.write_text(json.dumps(outputs))
    elif way != "student":
        shared = json.loads(SHARED_OUTPUTS.read_text())[: len(outputs)]
        figures["same_outputs"] = sum(a == b for a, b in zip(outputs, shared, strict=True))
    print(way, figures)
    keep_under(way, figures, RESULTS)


if __name__ == "__main__":
    main(*sys.argv[1:])
