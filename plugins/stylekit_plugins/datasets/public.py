"""Published corpora, from their authors' repositories at fixed commits."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import PositiveInt

import stylekit
from stylekit_plugins.datasets.splits import thinned

REPOSITORIES = {
    "StyleTransferBibleData": ("keithecarlson", "1c6c8eec242d496c40531d740cd0d57f5f195d05"),
    "Shakespearizing-Modern-English": ("harsh19", "e2669eadf12b59573847ac725ce6ce685eff528d"),
    "language-style-transfer": ("shentianxiao", "f078a9d342705ea62b04dd3ac5926d3467c2ac63"),
    "DualRL": ("luofuli", "f412d903de683cf00ca471a1e413f916911a811c"),
    "paradetox": ("s-nlp", "d97b17d0813539cf05c74f9cdb5e66372704ca57"),
    "positive-frames": ("SALT-NLP", "284b7e826b9a1f33ea8869ad19320ae216bb7b28"),
    "russe_detox_2022": ("s-nlp", "a2f79da9f0c11de5c6c0f55a62899db1eff426ff"),
    "asset": ("facebookresearch", "9d659040d0d8942dbc4cd65cf357563b43fd9ab4"),
}
SERVER = "https://raw.githubusercontent.com"
Pair = Literal["kjv-asv", "bbe-asv", "ylt-bbe"]
SPLITS = ("Train", "Dev", "Test")  # as Carlson names them
CHECKSUMS = Path(__file__).with_suffix(".sha256")


def fetched(name: str) -> Path:
    """Download the file REPOSITORY/PATH unless it is already here, and return its local path."""
    checksums = {
        file: digest for digest, file in map(str.split, CHECKSUMS.read_text().splitlines())
    }
    repository, path = name.split("/", 1)
    owner, commit = REPOSITORIES[repository]
    url = f"{SERVER}/{owner}/{repository}/{commit}/{path}"
    return stylekit.download(url, checksums[name], name)


def lines(name: str, encoding: str = "utf-8") -> list[str]:
    """Return the stripped lines of the file REPOSITORY/PATH, downloading it if need be."""
    return [line.strip() for line in stylekit.read_aligned([fetched(name)], encoding)[0]]


def pairs(styles: list[str], *sides: list[str]) -> list[stylekit.Example]:
    """Make an example from each row of some aligned lists of texts, one list for each style."""
    rows = zip(*sides, strict=True)
    return [stylekit.Example(dict(zip(styles, row, strict=True))) for row in rows]


class Carlson(stylekit.Dataset):
    """A pair of Bible versions, with Carlson's own text and splits.

    The verses are fetched from keithecarlson/StyleTransferBibleData, at a fixed commit.

    Paper: Carlson, Riddell and Rockmore (2018), https://arxiv.org/abs/1711.04731

    Options:
        pair: The two versions: "kjv-asv", "bbe-asv" or "ylt-bbe".
        others: Gives each training verse the two other versions too, where they can be matched.
    """

    def __init__(self, *, pair: Pair = "kjv-asv", others: bool = False) -> None:
        self.styles = pair.split("-")
        self.others = others

    def load(self) -> stylekit.Corpus:
        train, dev, test = map(self._split, SPLITS)
        if not self.others:
            return stylekit.Corpus(self.styles, train, dev, test)
        styles, train = self._joined("Train")
        return stylekit.Corpus(styles, train, dev, test)

    def _joined(self, split: str) -> tuple[list[str], list[stylekit.Example]]:
        """Return all four styles, and this pair's verses in each that they can be matched in."""
        verses = [dict(row.texts) for row in self._split(split)]
        styles = list(self.styles)
        pending = [Carlson(pair=pair) for pair in get_args(Pair)]
        # The files have no verse numbers, so each pair is joined by the version that it shares.
        while True:
            other = next((pair for pair in pending if len({*pair.styles} - {*styles}) == 1), None)
            if other is None:
                break
            known, new = sorted(other.styles, key=styles.__contains__, reverse=True)
            matching = {row.texts[known]: row.texts[new] for row in other._split(split)}
            for verse in verses:
                if verse.get(known) in matching:
                    verse[new] = matching[verse[known]]
            styles.append(new)
        return styles, list(map(stylekit.Example, verses))

    def _split(self, split: str) -> list[stylekit.Example]:
        source, target = (style.upper() for style in self.styles)
        stem = f"StyleTransferBibleData/Data/Samples/{source}To{target}/{split}"
        # Each source line starts with a tag that names the target, and is not text.
        sources = [line.removeprefix(f"<{target}> ") for line in lines(f"{stem}.sourc")]
        return pairs(self.styles, sources, lines(f"{stem}.tgt"))


class CarlsonStyles(stylekit.Dataset):
    """KJV, ASV, BBE and YLT verses, with Carlson's own text and splits.

    With four styles, the source does not say which one is wanted. Each verse is rewritten in twelve
    directions, so only a sample of the test verses is kept.

    Paper: Carlson, Riddell and Rockmore (2018), https://arxiv.org/abs/1711.04731

    Options:
        test_size: How many of the 1,835 test verses to keep, evenly spaced through his shuffled
            file.
    """

    def __init__(self, *, test_size: PositiveInt = 500) -> None:
        self.test_size = test_size

    def load(self) -> stylekit.Corpus:
        carlson = Carlson()
        styles, train = carlson._joined("Train")
        _, dev = carlson._joined("Dev")
        _, test = carlson._joined("Test")
        dev = [row for row in dev if len(row.texts) == len(styles)]
        test = [row for row in test if len(row.texts) == len(styles)]
        return stylekit.Corpus(styles, train, dev, thinned(test, self.test_size))


class Shakespeare(stylekit.Dataset):
    """Lines of Shakespeare's plays, in modern English and in the original.

    The pairs are those of Xu et al., as tokenized and split by Jhamtani et al. Short lines recur
    from play to play, and so from split to split.

    Paper: Xu et al. (2012), Paraphrasing for Style
    Paper: Jhamtani et al. (2017), https://arxiv.org/abs/1707.01161

    Options:
        drop_seen: Drops a training pair if either side is also a dev or test line, in any case,
            spacing or punctuation.
    """

    def __init__(self, *, drop_seen: bool = False) -> None:
        self.drop_seen = drop_seen

    def load(self) -> stylekit.Corpus:
        styles = ["modern", "original"]
        folder = "Shakespearizing-Modern-English/data"
        train, dev, test = (
            pairs(styles, *(lines(f"{folder}/{split}.{style}.nltktok") for style in styles))
            for split in ("train", "valid", "test")
        )
        if self.drop_seen:
            held_out = {_letters(text) for row in dev + test for text in row.texts.values()}
            train = [row for row in train if held_out.isdisjoint(map(_letters, row.texts.values()))]
        return stylekit.Corpus(styles, train, dev, test)


class Yelp(stylekit.Dataset):
    """Negative and positive reviews with no pairs, and four references for each test sentence.

    Dev and test are those of Li et al., with the references of Luo et al. The training text is the
    dev and test files of Shen et al., less any held-out sentence. It is smaller than the set that
    published systems trained on.

    Paper: Li et al. (2018), https://arxiv.org/abs/1804.06437
    Paper: Luo et al. (2019), https://arxiv.org/abs/1905.10060
    Paper: Shen et al. (2017), https://arxiv.org/abs/1705.09655
    """

    def load(self) -> stylekit.Corpus:
        styles = ["negative", "positive"]
        train = []
        dev = []
        test = []
        for label, style in enumerate(styles):
            dev += pairs([style], lines(f"DualRL/data/yelp/dev.{label}"))
            references = [
                lines(
                    f"DualRL/references/yelp/{name}", "gbk" if name == "reference2.0" else "utf-8"
                )
                for name in (f"reference{number}.{label}" for number in range(4))
            ]
            test += [
                stylekit.Example({style: source}, {styles[1 - label]: rewrites})
                for source, *rewrites in zip(
                    lines(f"DualRL/data/yelp/test.{label}"), *references, strict=True
                )
            ]
        # Shen's files hold all of Li's test sentences, and some of the dev ones.
        # Others differ from one of those, or from a reference, only in spacing or punctuation.
        held_out = {
            _letters(text) for row in dev + test for style in styles for text in row.answers(style)
        }
        for label, style in enumerate(styles):
            stem = "language-style-transfer/data/yelp/sentiment"
            texts = dict.fromkeys(lines(f"{stem}.dev.{label}") + lines(f"{stem}.test.{label}"))
            train += pairs([style], [text for text in texts if _letters(text) not in held_out])
        return stylekit.Corpus(styles, train, dev, test)


def _letters(text: str) -> str:
    """Reduce a text to its letters and digits, without even the $ that `sentence_key` keeps."""
    return "".join(filter(str.isalnum, stylekit.sentence_key(text)))
