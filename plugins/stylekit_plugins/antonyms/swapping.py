"""Choosing, for one sentence, which phrases to swap and for which of their antonyms."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from stylekit_plugins.antonyms.mining import Antonyms
from stylekit_plugins.antonyms.ngrams import NGrams, Phrase, log_odds, padded

# A swap is scored in nats. These were chosen by reading swaps of Yelp's dev sentences.
STYLE_WEIGHT = 0.3  # of its log-odds, beside its log-probability in the target style
LIKENESS_WEIGHT = 5.0  # of the log of how alike the two phrases' contexts are
WORD_BONUS = 2.0  # or the shortest antonym would always be the likeliest
CHANGE_COST = 2.0  # for each word that comes or goes
WORST_GAIN = -6.0  # a swap that scores lower is a poor fit

# A sentence gets no target rather than a bad one: the model learns the rest from the others.
MOST_SWAPS = 3
STRONG = 2.0  # a word with these log-odds for the source style must go
MARGIN = 1.0  # the least log-odds of a source, and then of its target, for its own style
UNUSUAL = 3.0  # how much less likely than its source a target may be


class Swapper:
    """Rewrites sentences of one style towards another. Tokens are ids, without END."""

    def __init__(self, source: NGrams, target: NGrams, antonyms: Antonyms) -> None:
        self.antonyms = antonyms
        self.longest = max(map(len, antonyms), default=1)
        self.log_odds = lru_cache(1 << 20)(lambda phrase: log_odds(phrase, source, target))
        self.log_probability = lru_cache(1 << 20)(
            lambda trigram: math.log(target.probability(trigram))
        )

    def every_swap(self, sentence: Phrase) -> Phrase | None:
        """Swap every phrase that has an antonym. Return None if the sentence has no such phrase."""
        tokens = padded(sentence)
        start = 2
        while start < len(tokens) - 2:
            swaps = list(self._swaps(tokens, start, range(start, start + 1)))
            if swaps:  # the longest phrase wins, and then the greatest gain
                _, start, end, antonym = max(swaps, key=lambda swap: (swap[2], swap[0]))
                tokens = tokens[:start] + antonym + tokens[end:]
                start += len(antonym)
            else:
                start += 1
        return tokens[2:-2] if tokens[2:-2] != sentence else None

    def fewest_swaps(self, sentence: Phrase) -> Phrase | None:
        """Swap the most marked words until the style has changed.

        Return None if the sentence does not clearly have the source style, or if no fluent sentence
        in the target style is reached within `MOST_SWAPS` swaps.
        """
        original = padded(sentence)
        tokens = original
        if self._style(tokens) > -MARGIN:
            return None
        for _ in range(MOST_SWAPS):
            worst = self._most_marked(tokens)
            swaps = self._swaps(tokens, worst, range(worst - self.longest + 1, worst + 1))
            best = max(swaps, default=None)
            if best is None or best[0] < WORST_GAIN:
                return None
            _, start, end, antonym = best
            tokens = tokens[:start] + antonym + tokens[end:]
            marked = min(self.log_odds((token,)) for token in tokens) < -STRONG
            if not marked and self._style(tokens) > MARGIN:
                usual = self._fluency(tokens) > self._fluency(original) - UNUSUAL
                return tokens[2:-2] if usual else None
        return None

    def _most_marked(self, tokens: Phrase) -> int:
        """Find the position that is most marked for the source style, by its word and bigrams."""

        def odds_at(i: int) -> float:
            pairs = map(self.log_odds, pairwise(tokens[i - 1 : i + 2]))
            return self.log_odds(tokens[i : i + 1]) + sum(pairs) / 3

        return min(range(2, len(tokens) - 2), key=odds_at)

    def _swaps(
        self, tokens: Phrase, covered: int, starts: range
    ) -> Iterator[tuple[float, int, int, Phrase]]:
        """Yield the gain, start, end and antonym of each swap that covers a position."""
        for start in starts:
            for end in range(covered + 1, min(start + self.longest, len(tokens) - 2) + 1):
                phrase = tokens[start:end]
                antonyms = self.antonyms.get(phrase)
                if not antonyms:
                    continue
                before = tokens[start - 2 : start]
                after = tokens[end : end + 2]
                worth = self._worth(before + phrase + after)
                for antonym, likeness in antonyms.items():
                    gain = self._worth(before + antonym + after) - worth
                    gain += LIKENESS_WEIGHT * math.log(likeness)
                    gain -= CHANGE_COST * len(set(phrase) ^ set(antonym))
                    yield gain, start, end, antonym

    def _worth(self, tokens: Phrase) -> float:
        return self._fluency(tokens) + STYLE_WEIGHT * self._style(tokens)

    def _fluency(self, tokens: Phrase) -> float:
        trigrams = zip(tokens, tokens[1:], tokens[2:], strict=False)
        return sum(map(self.log_probability, trigrams)) + WORD_BONUS * len(tokens)

    def _style(self, tokens: Phrase) -> float:
        """Score how far the tokens lean to the target style, by their words and bigrams."""
        phrases = (*zip(tokens[1:]), *pairwise(tokens))
        return sum(map(self.log_odds, phrases)) / 2
