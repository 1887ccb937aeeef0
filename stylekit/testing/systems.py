"""Checks of a whole system, and of a tracker."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stylekit import registry
from stylekit.contracts.metric import Metric
from stylekit.contracts.system import Candidate, Context, Style, System
from stylekit.contracts.tracker import Tracker
from stylekit.data.corpus import Corpus, Direction
from stylekit.evaluation.scoring import Scorer
from stylekit.experiments.dry_run import corpus_for_dry_run
from stylekit.experiments.training import RunTraining
from stylekit.hardware import seed_everything
from stylekit.registry import Part
from stylekit.testing.faults import require
from stylekit.testing.text import sample_corpus

PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")  # how their files start


def check_system(
    build: Callable[[Context], System],
    corpus: Corpus | None = None,
    directions: Sequence[Direction] = (),
    metrics: Mapping[str, Part[Metric]] | None = None,
) -> None:
    """Check that a system can be fitted, saved and loaded, and that it then rewrites the same."""
    corpus = corpus or sample_corpus()
    system = build(Context())
    loaded = build(Context())
    scorer = Scorer(metrics or {"chrf": Part(registry.metrics, "chrf")})
    scorer.prepare(corpus)
    directions = directions or corpus.directions
    dev = [task.thinned(3) for task in corpus.tasks("dev", directions)]
    with tempfile.TemporaryDirectory() as scratch:
        training = RunTraining(
            system=system,
            seed=1,
            directions=directions,
            dev=dev,
            scorer=scorer,
            dev_metric=scorer.headline(None, dev),
            work=Path(scratch, "work"),
            log_file=Path(scratch, "log.jsonl"),
            dry_run=True,
        )
        training.fit_system(corpus_for_dry_run(corpus, system))
        saved = Path(scratch, "saved")
        saved.mkdir()
        system.save(saved)
        for file in filter(Path.is_file, saved.rglob("*")):
            require(
                not _is_pickle(file),
                f"It saves {file.name} as a pickle, which runs code when a stranger's run is "
                "loaded. Use JSON or safetensors.",
            )
        loaded.load(saved)
        _check_rewriting(system, loaded, dev[0].sources, Style(dev[0].direction.target))


def check_tracker(build: Callable[[], Tracker]) -> None:
    """Give a tracker the log of a run, and then that of the same run resumed."""
    with tempfile.TemporaryDirectory() as folder:
        for steps in ([1, 2], [2, 3]):
            tracker = build()
            tracker.start("check", Path(folder), {"seed": 1})
            for step in steps:
                tracker.log(step, {"losses/transfer": 1 / step})
                tracker.log(step, {"dev/bleu": step})
            tracker.finish()


def _check_rewriting(system: System, loaded: System, texts: Sequence[str], to: Style) -> None:
    def rewritten(by: System, texts: Sequence[str], seed: int = 0) -> list[str]:
        seed_everything(seed)
        outputs = by.rewrite(list(texts), to)
        require(
            isinstance(outputs, list) and len(outputs) == len(texts),
            f"`rewrite` must return a list with a str for each of {len(texts)} texts, "
            f"not {outputs!r:.80}.",
        )
        for output in outputs:
            sound = isinstance(output, str) and "\n" not in output.strip()
            require(sound, f"Each rewrite must be one line, not {output!r:.80}.")
        return outputs

    outputs = rewritten(system, texts)
    require(
        rewritten(system, texts) == outputs,
        "It gives two results for one input. Draw from the global generators, which stylekit "
        "seeds, or from one that is seeded anew in each call.",
    )
    require(
        rewritten(loaded, texts) == outputs,
        "It rewrites differently once saved and loaded. `save` must write all that `fit` learns, "
        "and `load` must read it.",
    )
    if all(rewritten(system, texts, seed) == outputs for seed in (1, 2, 3)):  # it does not sample
        require(
            rewritten(system, texts[::-1]) == outputs[::-1],
            "Its rewrites change with the order of the texts. Return them in the order given.",
        )
    found = system.candidates(list(texts), to)
    require(
        len(found) == len(texts)
        and all(row and all(isinstance(one, Candidate) for one in row) for row in found),
        "`candidates` must give each text a list of one or more stylekit.Candidate.",
    )


def _is_pickle(file: Path) -> bool:
    with file.open("rb") as opened:
        head = opened.read(256)
    from_torch = head.startswith(b"PK") and b"data.pkl" in head
    return from_torch or (head.startswith(PICKLES) and file.suffix != ".safetensors")
