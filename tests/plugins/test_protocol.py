import pytest
from helpers import TOY, config_of, public_data, toy_with, write

import stylekit


def test_sources_and_references_are_changed_alike(tmp_path):
    rows = """a,b,b2
"Don't, Sir; go-home now!",Nay: I shall not go.,(Never)
Too short,So it is now,
"""
    write(tmp_path / "rows.csv", rows)
    recipe = """[dataset]
name = "protocol"
lowercase = true
words = "keras"
min_words = 3
max_words = 4
[dataset.source]
name = "table"
columns = { a = "a", b = ["b", "b2"] }
train = "rows.csv"
dev = "rows.csv"
test = "rows.csv"
"""
    corpus = config_of(write(tmp_path / "data.toml", recipe)).load_corpus()
    task = corpus.task("test", corpus.directions[0])
    assert (task.sources, task.references) == (
        ["don't sir go home"],
        [["nay i shall not", "never"]],
    )


def test_every_signature_shows_the_protocol(tmp_path):
    toml = "[dataset]\nname = 'protocol'\nsource = 'toy'\nlowercase = true\nsplit = [8, 1, 1]"
    changed = stylekit.run(toy_with(tmp_path, toml), "changed").signatures["new-old"]
    plain = stylekit.run(TOY, "plain").signatures["new-old"]
    suffix = "|text:lowercase|words:spaces|split:8/1/1@0"
    assert changed == {metric: signature + suffix for metric, signature in plain.items()}


@pytest.mark.slow
@pytest.mark.usefixtures("_corpora_read_once")
@pytest.mark.parametrize(
    ("recipe", "folder"),
    [("paper/kjv_asv", "StyleTransferBibleData"), ("paper/yelp", "language-style-transfer")],
)
def test_the_papers_split_keeps_dev_and_test_sentences_out_of_training(recipe, folder):
    public_data(folder)
    corpus = config_of(recipe).load_corpus()
    splits = corpus.train, corpus.dev, corpus.test
    train, dev, test = (
        {t.lower() for row in split for t in row.texts.values()} for split in splits
    )
    assert not train & (dev | test)
    assert [len(split) / len(corpus.test) for split in splits] == pytest.approx([8, 1, 1], rel=0.01)


def test_a_lone_reference_is_one_text(tmp_path):
    plugin = """
@stylekit.datasets.register("lone")
class Lone(stylekit.Dataset):
    def load(self):
        rows = [stylekit.Example({"a": "Hi"}, {"b": "Good day"})]
        return stylekit.Corpus(["a", "b"], rows, rows, rows)
"""
    recipe = toy_with(tmp_path, 'dataset = { name = "protocol", source = "lone" }', plugin)
    assert config_of(recipe).load_corpus().test[0].answers("b") == ["Good day"]
