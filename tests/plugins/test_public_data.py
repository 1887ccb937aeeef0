"""The public corpora, and the scores that their authors published."""

import csv
import io
import json
import re

import pytest
from helpers import config_of, public_data, succeeds

import stylekit
from stylekit.data.overlap import are_seen, split_fingerprints

pytestmark = [pytest.mark.usefixtures("_corpora_read_once"), pytest.mark.slow]
BIBLE = "StyleTransferBibleData"
BENCHMARK = "A-Benchmark-of-Text-Style-Transfer/Algorithms"


def scores(*arguments):
    return json.loads(succeeds("score", *arguments, "--json"))


@pytest.mark.parametrize(
    ("pair", "system", "copy", "bleu", "pinc"),
    [
        ("KJVToASV", "KJVToASVMoses", 73.54, 76.77, 9.32),
        ("BBEToASV", "BBEToASVMoses", 22.61, 31.28, 47.03),
        ("YLTToBBE", "YLTToBBEMoses", 11.04, 24.01, 66.47),
        ("KJVToASV", "publicToPublicSeq2Seq", 73.54, 62.84, 28.54),
        ("BBEToASV", "publicToPublicSeq2Seq", 22.61, 30.17, 56.80),
        ("YLTToBBE", "publicToPublicSeq2Seq", 11.04, 24.94, 72.51),
    ],
)
def test_carlsons_scores(pair, system, copy, bleu, pinc):
    source, target = pair.lower().split("to")
    output = public_data(f"{BIBLE}/Results/{system}/{pair}.txt")
    found = scores(
        "--dataset", f"data/carlson_{source}_{target}", "--to", target, "--output", output
    )
    figures = found["bleu"]["copy"], found["bleu"]["score"], found["pinc_corpus"]["score"]
    assert figures == pytest.approx((copy, bleu, pinc), abs=0.01)


@pytest.mark.parametrize(
    ("outputs", "to_source", "to_references"),
    [
        ("DualRL/outputs/yelp/StyleEmbedding_Fu/test.{}.tsf", 67.43, 42.09),
        ("DualRL/outputs/yelp/DeleteRetrieve_Li/test.{}.tsf", 36.75, 30.89),
        ("style-transformer/outputs/yelp/output.{}.ours_multi", 63.14, 55.29),
        ("DualRL/outputs/yelp/DualRL/test.{}.tsf", 59.01, 55.02),
        (f"{BENCHMARK}/NAST/outputs/YELP/latentseq_learnable/{{1}}2{{2}}.txt", 65.91, 58.55),
        (f"{BENCHMARK}/TSST/outputs/yelp0/dense.{{1}}", 59.23, 54.12),
    ],
)
def test_yelp_scores(outputs, to_source, to_references):
    arguments = ["--dataset", "data/yelp", "--metric", "bleu", "--metric", "source_bleu"]
    for style, names in [("positive", (0, "neg", "pos")), ("negative", (1, "pos", "neg"))]:
        arguments += ["--output", public_data(outputs.format(*names)), "--to", style]
    found = scores(*arguments)
    figures = found["bleu"]["copy"], found["bleu"]["score"], found["source_bleu"]["score"]
    assert figures == pytest.approx((64.05, to_references, to_source), abs=0.01)


def test_yelp_trains_on_no_dev_or_test_sentence():
    public_data("language-style-transfer")
    corpus = config_of("data/yelp").load_corpus()
    assert [len(corpus.texts("train", style)) for style in corpus.styles] == [68_847, 97_692]
    train, dev, test = (
        {re.sub("[^a-z0-9]", "", t) for row in split for s in corpus.styles for t in row.answers(s)}
        for split in (corpus.train, corpus.dev, corpus.test)
    )
    assert not train & (dev | test)


@pytest.mark.parametrize("pair", ["kjv_asv", "ylt_bbe"])
def test_the_other_versions_join_only_the_training_verses(pair):
    public_data(BIBLE)
    plain, joined = (
        config_of(f"data/carlson_{pair}", {"dataset.others": others}).load_corpus()
        for others in (False, True)
    )
    assert (joined.dev, joined.test) == (plain.dev, plain.test)
    assert sum(len(row.texts) == 4 for row in joined.train) > 0.99 * len(plain.train)
    (verse,) = [row for row in joined.train if row.texts.get("kjv") == "Jesus wept."]
    assert verse.texts["bbe"] == "And Jesus himself was weeping."


def test_the_bench_has_a_fixed_500_of_carlsons_test_verses_in_four_versions():
    public_data(BIBLE)
    bench = config_of("bible_styles", {"seed": 2}).load_corpus()
    assert [len(task.sources) for task in bench.tasks("test", bench.directions)] == [500] * 12
    for pair in ("kjv_asv", "bbe_asv", "ylt_bbe"):
        his = config_of(f"data/carlson_{pair}").load_corpus()
        for split in ("dev", "test"):
            ours, theirs = (
                {tuple(row.texts[style] for style in his.styles) for row in corpus.split(split)}
                for corpus in (bench, his)
            )
            assert ours <= theirs


def test_copying_shakespeare():
    source = public_data("Shakespearizing-Modern-English/data/test.modern.nltktok")
    arguments = ["--dataset", "data/shakespeare", "--to", "original", "--output", source]
    succeeds("score", *arguments, "--out", "copying")
    table = csv.DictReader(io.StringIO(succeeds("compare", "copying", "--format", "csv")))
    assert [float(row["score"]) for row in table] == pytest.approx([21.13] * 2, abs=0.01)


def test_shakespeare_without_its_held_out_lines():
    public_data("Shakespearizing-Modern-English/data/train.modern.nltktok")
    published = config_of("data/shakespeare").load_corpus()
    corpus = config_of("data/shakespeare", ["dataset.drop_seen=true"]).load_corpus()
    assert (corpus.dev, corpus.test) == (published.dev, published.test)
    assert (len(published.train), len(corpus.train)) == (18_395, 17_807)
    held_out = [text for row in [*corpus.dev, *corpus.test] for text in row.texts.values()]
    assert are_seen(held_out, split_fingerprints(published.train)).sum() > 100
    assert are_seen(held_out, split_fingerprints(corpus.train)).sum() == 0


def test_the_five_saris_of_bless():
    files = sorted(public_data("BLESS").rglob("*.jsonl"))
    assert len(files) == 5
    corpus, sari = config_of("data/asset").load_corpus(), stylekit.metrics.get("sari")()
    task = corpus.task("test", corpus.directions[0])
    assert sari.total(sari.statistics(task, task.sources)) == pytest.approx(20.73, abs=0.01)
    for file in files:
        outputs = [json.loads(line)["model_output"] for line in file.read_text().splitlines()]
        (released,) = csv.DictReader(
            file.with_suffix(".eval").read_text().splitlines(), delimiter=";"
        )
        assert sari.total(sari.statistics(task, outputs)) == pytest.approx(
            float(released["sari"]), abs=0.01
        )


def test_positive_reframing_and_paradetox(tmp_path):
    public_data("positive-frames")
    corpus = config_of("data/positive_frames", ["dataset.strategies=true"]).load_corpus()
    assert list(map(len, (corpus.train, corpus.dev, corpus.test))) == [6679, 835, 835]
    assert corpus.dev[0].columns == {"strategy": ["impermanence", "optimism"]}
    (tmp_path / "output").write_text("\n".join(corpus.texts("test", "reframed")))
    found = scores("--dataset=data/positive_frames", "--to=reframed", "--output=output")
    assert found["bleu"]["copy"] == pytest.approx(10.79, abs=0.01)
    assert found["sentiment_change"]["copy"] == 0
    assert 0.2 < found["sentiment_change"]["score"] < 0.5

    corpus = config_of("data/paradetox").load_corpus()
    assert list(map(len, (corpus.train, corpus.dev, corpus.test))) == [9734, 1000, 1193]
    assert corpus.hashes()["test"].startswith("584716783ca9")  # the split must never change


def test_russe_scores():
    output = public_data("russe_detox_2022/data/output/t5_base_10000_dev.txt")
    found = scores("--dataset=data/russe", "--to=neutral", "--metric=chrf", "--output", output)
    figures = found["chrf"]["copy"], found["chrf"]["score"]
    assert figures == pytest.approx((69.58, 73.62), abs=0.01)
