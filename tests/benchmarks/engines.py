"""Our engines beside CTranslate2 and `generate`, on the weights and test set of a `seq2seq` run.

They take turns at every 64 sentences, so that a machine whose speed wanders slows them all alike.
`generate` is so slow that it has only every fourth turn. Loading is not timed.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import sacrebleu
from measure import STYLEKIT, keep_under

from stylekit.process_settings import keep_freed_memory

TURN, BATCH = 64, 32
PLAIN_INT8, PLAIN_FP32, OURS = "CTranslate2, int8", "CTranslate2, fp32", "torch, fp32"


def peers(run, to, work):
    """Each as its own guide has it, with the run's length penalty."""
    import ctranslate2
    import torch
    import transformers

    from stylekit.neural.decoding.ctranslate.conversion import convert

    plain = work / "plain"
    subprocess.run([*STYLEKIT, "export", run, "--to", to, "--out", plain], check=True)
    convert(plain, work / "converted", smooth=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(plain)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(plain)
    network.generation_config.bad_words_ids = None  # which would slow it
    first = network.generation_config.forced_bos_token_id  # BART's
    start = None if first is None else tokenizer.convert_ids_to_tokens([first])

    def translate(translator, lines, beam, penalty):
        pieces = [tokenizer.convert_ids_to_tokens(tokenizer.encode(line)) for line in lines]
        found = translator.translate_batch(
            pieces,
            [start] * len(lines) if start else None,
            max_batch_size=BATCH,
            beam_size=beam,
            length_penalty=penalty,
        )
        ids = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in found]
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    def generate(lines, beam, penalty):
        options, outputs = {"length_penalty": penalty} if beam > 1 else {}, []
        for first in range(0, len(lines), BATCH):
            given = tokenizer(lines[first : first + BATCH], padding=True, return_tensors="pt")
            longest = 3 * given["input_ids"].size(1) + 10
            ids = network.generate(**given, num_beams=beam, max_length=longest, **options)
            outputs += tokenizer.batch_decode(ids, skip_special_tokens=True)
        return outputs

    load = partial(
        ctranslate2.Translator, str(work / "converted"), intra_threads=torch.get_num_threads()
    )
    return {
        "generate": generate,
        PLAIN_FP32: partial(translate, load(compute_type="float32")),
        PLAIN_INT8: partial(translate, load(compute_type="int8")),
    }


def ours(run, to):
    import torch

    import stylekit
    from stylekit.hardware import has_native_bf16

    model = stylekit.load(run, device="cpu")

    def rewrite(engine, precision, lines, beam, penalty):
        return model.transfer(
            lines, to, beam=beam, batch_size=BATCH, engine=engine, precision=precision
        )

    bf16 = [("torch", "bf16")] * has_native_bf16(torch.device("cpu"))
    ways = [("torch", "fp32"), *bf16, ("torch", "int8")]
    ways += [("ctranslate2", "int8")]
    return {", ".join(way): partial(rewrite, *way) for way in ways}


def race(systems, sources, references, beam, penalty):
    seconds, words, outputs = Counter(), Counter(), defaultdict(list)
    for system in systems.values():
        system(sources[:2], beam, penalty)
    for turn, first in enumerate(range(0, len(sources), TURN)):
        lines = sources[first : first + TURN]
        for name, system in systems.items():
            if name != "generate" or turn % 4 == 1:
                started = time.perf_counter()
                outputs[name] += system(lines, beam, penalty)
                seconds[name] += time.perf_counter() - started
                words[name] += sum(len(line.split()) for line in lines)
    figures = {name: {"words_a_second": round(words[name] / seconds[name])} for name in systems}
    for name in systems.keys() - {"generate"}:
        bleu = sacrebleu.corpus_bleu(outputs[name], references, force=True).score
        same = sum(a == b for a, b in zip(outputs[name], outputs[OURS], strict=True))
        figures[name] |= {"bleu": round(bleu, 2), "same": round(100 * same / len(sources), 1)}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE", help="for the figures")
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--sentences", type=int, help="evenly spaced; the whole test set if not")
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 4])
    given = parser.parse_args()
    keep_freed_memory()  # as the command does. The peers have it too.
    from stylekit.recipe.recipe import read_recipe

    recipe = read_recipe(given.run / "recipe.toml").resolve()
    corpus = recipe.load_corpus()
    direction = next(d for d in corpus.directions if str(d) == recipe.train.directions[0])
    (task,) = corpus.tasks("test", [direction])
    task = task.thinned(given.sentences or len(task.sources))
    rows = sorted(zip(task.sources, task.references, strict=True), key=lambda row: len(row[0]))
    most = max(len(answers) for _, answers in rows)
    references = [[[*answers, *[None] * most][n] for _, answers in rows] for n in range(most)]
    with tempfile.TemporaryDirectory() as work:
        to, sources = direction.target, [source for source, _ in rows]
        systems = peers(given.run, to, Path(work)) | ours(given.run, to)
        for beam in given.beams:
            figures = race(systems, sources, references, beam, recipe.get("search.length_penalty"))
            keep_under(f"{given.run.name}, beam {beam}", figures, given.file)
            print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
