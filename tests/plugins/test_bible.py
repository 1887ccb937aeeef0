from stylekit_plugins.datasets.bible import Bible


def test_verses_are_clean_ordered_and_split_by_book():
    corpus = Bible().load()
    assert len(corpus.train) + len(corpus.dev) + len(corpus.test) == 31_102 - 16
    assert len(corpus.test) == 1835
    assert corpus.train[0].texts["kjv"] == "In the beginning God created the heaven and the earth."
    assert corpus.dev[0].texts["asv"].startswith("Now king David was old")
    assert corpus.test[0].texts["kjv"].startswith("Now after the death of Joshua")
    for example in (*corpus.train, *corpus.dev, *corpus.test):
        for text in example.texts.values():
            assert text == " ".join(text.split())
            assert not set(text) & set("[]")


def test_short_verses_and_a_sample_of_the_training_ones():
    corpus = Bible(max_words=8, train_size=30).load()
    assert len(corpus.train) == 30
    rows = [*corpus.train, *corpus.dev, *corpus.test]
    assert max(len(text.split()) for row in rows for text in row.texts.values()) == 8
