"""From scored samples to preference pairs: how rewards combine, and which samples are chosen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import stylekit


class Reward(NamedTuple):
    """A metric that guides training, and its weight."""

    guide: stylekit.Guide
    weight: float

    def factors(self, scores: np.ndarray) -> np.ndarray:
        """Turn the metric's scores into factors of the whole reward, in which more is better.

        Where lower is better, as for a perplexity, there may be no worst score to subtract from.
        The factor then falls from 1 at a score of 0, through a half at 100.
        """
        scores = scores.clip(min=0)
        is_lower_better = (self.guide.higher_is_better is False) != (self.weight < 0)
        factors = 100 / (100 + scores) if is_lower_better else scores / 100
        return factors ** abs(self.weight)


class Samples(NamedTuple):
    """One source's samples, with their scores. It holds only what JSON can."""

    source: str
    to: str  # the target style's name
    controls: Mapping[str, Sequence[str]]
    texts: list[str]  # the distinct samples, without any that failed or could not be judged
    counts: list[int]  # how many times each was drawn
    scores: dict[str, list[float]]  # each one's score, by the reward's label
    rewards: list[float]  # and the weighted product of those, from 0 to 100
    own_style: str = ""  # the name of the source's style


def scored(
    task: stylekit.Task, drawn: Sequence[Sequence[str]], rewards: Mapping[str, Reward]
) -> list[Samples]:
    """Score the samples that were `drawn` for each of a task's sources.

    The whole reward is a product, as the joint score is. In a sum, a copy of the source would earn
    two rewards of three, and fluent text on another subject would too.
    """
    counts = [Counter(text.strip() for text in texts if text.strip()) for texts in drawn]
    rows = np.array([row for row, own in enumerate(counts) for _ in own], dtype=int)
    texts = [text for own in counts for text in own]
    repeated = task.only(rows.tolist())
    scores = {label: reward.guide.statistics(repeated, texts) for label, reward in rewards.items()}
    totals = 100 * np.prod([rewards[label].factors(scores[label]) for label in scores], axis=0)

    results = []
    for row, source in enumerate(task.sources):
        own = np.flatnonzero((rows == row) & ~np.isnan(totals))
        results.append(
            Samples(
                source,
                task.direction.target,
                task.controls_of(row),
                texts=[texts[index] for index in own],
                counts=[counts[row][texts[index]] for index in own],
                scores={label: values[own].tolist() for label, values in scores.items()},
                rewards=totals[own].tolist(),
                own_style=task.direction.source,
            )
        )
    return results


def preference_pairs(
    sampled: Sequence[Samples], margin: float
) -> tuple[list[stylekit.PreferencePair], dict[str, int]]:
    """Pair each source's best sample with its worst, if that teaches anything.

    Args:
        sampled: Each source's scored samples.
        margin: The least by which the best one's reward must lead.

    Returns:
        The pairs, and how many sources gave none for each reason.
    """
    pairs = []
    skipped = {"all_failed": 0, "copy_is_best": 0, "no_margin": 0}
    for samples in sampled:
        if not samples.texts:
            skipped["all_failed"] += 1
            continue
        # Of samples that tie, the one that was drawn most often is taken. The model believes in it,
        # so it is the least likely to be a fluke of the judges, or the fault most worth mending.
        ranked = sorted(
            zip(samples.texts, samples.rewards, samples.counts, strict=True),
            key=lambda sample: -sample[2],
        )
        best, most, _ = max(ranked, key=lambda sample: sample[1])
        worst, least, _ = min(ranked, key=lambda sample: sample[1])
        if _is_copy(best, samples.source):  # every real rewrite is then worse than none
            skipped["copy_is_best"] += 1
        elif most == least or most - least < margin:
            skipped["no_margin"] += 1
        else:
            style = stylekit.Style(samples.to, controls=samples.controls, source=samples.own_style)
            pairs.append(stylekit.PreferencePair(samples.source, style, best, worst))
    return pairs, skipped


def mean_rewards(sampled: Sequence[Samples], count: int) -> dict[str, float]:
    """Return the means of a round in which `count` samples of each source were drawn.

    "reward" is the whole reward, of which a failed sample earns nothing. "reward.LABEL" is a
    metric's score of the others. "failed" and "copies" are percentages of the samples.
    """
    counts = np.array([drawn for samples in sampled for drawn in samples.counts])
    rewards = [reward for samples in sampled for reward in samples.rewards]
    copies = [_is_copy(text, samples.source) for samples in sampled for text in samples.texts]
    total = count * len(sampled)
    means = {"reward": counts @ rewards / total}
    for label in sampled[0].scores if len(counts) else ():
        scores = [score for samples in sampled for score in samples.scores[label]]
        means[f"reward.{label}"] = np.average(scores, weights=counts)
    means["failed"] = 100 * (1 - counts.sum() / total)
    means["copies"] = 100 * (counts @ copies) / total
    return {name: float(mean) for name, mean in means.items()}


def _is_copy(text: str, source: str) -> bool:
    return "".join(text.split()) == "".join(source.split())
