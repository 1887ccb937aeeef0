import numpy as np
import pytest
import sacrebleu
import torch

import stylekit
from stylekit import Part
from stylekit.hub import load_judge

SMALL_LM = "distilbert/distilgpt2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
FLUENT, BROKEN = "The food was very good.", "Good the very was food."


def built(name, corpus=None, **options):
    metric = stylekit.metrics.get(name)(**options)
    metric.prepare(corpus)
    return metric


def task_of(sources, references=None):
    return stylekit.Task(stylekit.Direction("a", "b"), sources, references or [[]] * len(sources))


def score(name, sources, outputs, references=None, **options):
    metric = built(name, **options)
    return metric.total(metric.statistics(task_of(sources, references), outputs))


@pytest.mark.parametrize(
    ("name", "options", "theirs"),
    [
        ("bleu", {}, sacrebleu.BLEU()),
        ("bleu", {"tokenize": "zh", "lowercase": True}, sacrebleu.BLEU(True, tokenize="zh")),
        ("chrf", {}, sacrebleu.CHRF()),
        ("chrf", {"word_order": 2}, sacrebleu.CHRF(word_order=2)),
    ],
)
def test_scores_are_sacrebleus_with_a_missing_reference_left_out(name, options, theirs):
    outputs = ["the King gave him bread, and water", "a son 學而時習"]
    references = [["the king gave him bread and wine", "the king gave water"], ["a son 學而時習之"]]
    columns = [[references[0][0], references[1][0]], [references[0][1], None]]
    expected = theirs.corpus_score(outputs, columns).score
    assert score(name, outputs, outputs, references, **options) == pytest.approx(expected)
    assert 0 < expected < 100


JAPANESE = "ここでくつをぬげ。", "ここでくつをぬいでください。", "こちらでくつをぬいでください。"
CHINESE = "请勿在 Hall 逗留。", "请不要在 Hall 停留。", "请不要在 Hall 待着。"
THAI = "ปิดประตูซะ", "ช่วยปิดประตูหน่อย", "กรุณาปิดประตูหน่อย"
ENGLISH = "Go and read 論語 now.", "Please go and read 論語 now.", "Do go and read 論語 now."


@pytest.mark.parametrize("name", ["bleu", "source_bleu", "sari"])
@pytest.mark.parametrize(
    ("texts", "tokenize"), [(JAPANESE, "char"), (CHINESE, "zh"), (THAI, "char"), (ENGLISH, "13a")]
)
def test_the_test_sets_script_chooses_the_tokenizer_whatever_the_output(name, texts, tokenize):
    source, output, reference = texts
    task, metric = task_of([source], [[reference]]), built(name)
    chosen = score(name, [source], [output], [[reference]], tokenize=tokenize)
    assert metric.total(metric.statistics(task, [output])) == chosen > 0
    for other in ("an answer in English", "只有中文的回答"):
        metric.statistics(task, [other])
        assert f"tok:{tokenize}" in metric.signature(task)


def test_chrf_plus_plus_has_words_in_a_script_without_spaces():
    source, output, reference = JAPANESE
    task, metric = task_of([source], [[reference]]), built("chrf", word_order=2)
    theirs = sacrebleu.CHRF(word_order=2).corpus_score([" ".join(output)], [[" ".join(reference)]])
    assert metric.total(metric.statistics(task, [output])) == pytest.approx(theirs.score)
    assert metric.signature(task).endswith("|tok:char")


@pytest.mark.parametrize(
    "name", ["bleu", "chrf", "sari", "source_bleu", "pinc", "pinc_corpus", "sentiment_change"]
)
@pytest.mark.parametrize("nothing", ["", " "])
def test_an_empty_output_earns_nothing(name, nothing):
    assert score(name, ["this is a damn awful plan"], [nothing], [["this is a plan"]]) == 0


def test_source_bleu_ignores_the_references():
    assert score("source_bleu", ["a b c d e"], ["a b c d e"], [["x"]]) == pytest.approx(100)


def test_pinc_counts_the_sources_distinct_ngrams():
    # Kept: 2 of the 3 words, 1 of the 3 pairs, and no triple or quadruple.
    assert score("pinc", ["a b a c"], ["a b d d d"]) == pytest.approx(100 * (1 - 1 / 4))
    # Two words have no triples.
    assert score("pinc", ["a b", "a"], ["b a", "a"]) == pytest.approx((50 + 0) / 2)


def test_pinc_reads_chinese_by_characters():
    assert score("pinc", ["學而"], ["而學"]) == pytest.approx(50)


def test_relative_pinc_subtracts_the_references():
    assert score("relative_pinc", ["a b"], ["b a"], [["c d"]]) == pytest.approx(50 - 100)


def test_corpus_pinc_pools_the_outputs_clipped_ngrams():
    # 3 of the 5 words, 1 of the 3 pairs, and none of the longer ones.
    expected = 100 * (1 - (3 / 5 + 1 / 3) / 4)
    assert score("pinc_corpus", ["a b", "c"], ["a b a a", "c"]) == pytest.approx(expected)


@pytest.fixture
def reviews():
    def rows(style, *words):
        return [stylekit.Example({style: f"The food was very {word}."}) for word in words]

    train = rows("a", "bad", "cold", "bad") + rows("b", "good", "fresh", "good")
    return stylekit.Corpus(
        ["a", "b"], train, rows("a", "bad", "good") + rows("b", "good", "fresh"), []
    )


def test_accuracy_and_its_classifiers_own(reviews):
    metric = built("accuracy", reviews)
    outputs = ["very good", "very bad", "", "so fresh"]
    assert metric.statistics(task_of(outputs), outputs).tolist() == [100, 0, 0, 100]
    assert "75.0% of 4 dev texts" in metric.note()


@pytest.mark.usefixtures("hub")
def test_perplexity_is_the_language_models_own():
    metric, judge = (
        built("perplexity", model=SMALL_LM),
        load_judge(SMALL_LM, "AutoModelForCausalLM"),
    )
    texts = [FLUENT, "No.", BROKEN, "", "word " * 600]
    found = metric.statistics(task_of(texts), texts)
    for text, perplexity in zip(texts[:3], found, strict=False):
        ids = torch.tensor([[judge.tokenizer.bos_token_id, *judge.tokenizer.encode(text)]])
        ids = ids.to(judge.model.device)
        assert perplexity == pytest.approx(judge.model(ids, labels=ids).loss.exp().item(), rel=1e-3)
    assert found[4] < found[0] < found[2] < found[3]
    assert metric.total(found) == np.sort(found)[2]


@pytest.mark.usefixtures("hub")
def test_fluency_similarity_and_their_joint_score(reviews):
    task, outputs = (
        task_of(["The food was very bad."] * 4),
        [FLUENT, BROKEN, "The food was bad.", ""],
    )
    fluency = built("fluency", model=SMALL_LM).statistics(task, outputs)
    assert fluency.tolist() == [100, 0, 100, 0]
    similarity = built("similarity").statistics(task, outputs)
    assert 100 > similarity[2] > similarity[0] > 50 > similarity[3] == 0
    joint = built("joint", reviews, fluency=Part(stylekit.metrics, "fluency", {"model": SMALL_LM}))
    assert joint.statistics(task, outputs) == pytest.approx([similarity[0], 0, 0, 0])
    any_form = built("joint", reviews, fluency=None).statistics(task, outputs)
    assert any_form == pytest.approx([*similarity[:2], 0, 0])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("perplexity", {"model": SMALL_LM}),
        ("fluency", {"model": SMALL_LM}),
        ("similarity", {}),
        ("acceptability", {"model": SENTIMENT, "label": "POSITIVE"}),
        ("joint", {"fluency": Part(stylekit.metrics, "fluency", {"model": SMALL_LM})}),
    ],
)
@pytest.mark.usefixtures("hub")
def test_a_pretrained_metric_passes_the_kit(name, options):
    stylekit.testing.check(stylekit.metrics.get(name), **options)


@pytest.mark.usefixtures("hub")
def test_acceptability_counts_a_classifiers_label():
    outputs = [FLUENT, "The food was awful."]
    assert score("acceptability", outputs, outputs, model=SENTIMENT, label="POSITIVE") == 50
    with pytest.raises(stylekit.StylekitError, match="Did you mean 'POSITIVE'"):
        built("acceptability", model=SENTIMENT, label="positiv")


@pytest.mark.usefixtures("hub")
def test_a_model_in_a_folder(tmp_path):
    with pytest.raises(stylekit.StylekitError, match="Cannot load"):
        built("perplexity", model=tmp_path)
    by_name = built("perplexity", model=SMALL_LM)
    for part in (by_name.judge.model, by_name.judge.tokenizer):
        part.save_pretrained(tmp_path / "distilgpt2")
    by_folder = built("perplexity", model=tmp_path / "distilgpt2")
    assert by_folder.signature(task_of([])) == by_name.signature(task_of([]))
