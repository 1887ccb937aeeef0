"""A search's table and its proposals, which need no Ray."""

import math

import pytest
from helpers import FIXTURES, code_blocks, public_data, refusal, toy_with, write

from stylekit.experiments.continuing import as_stored
from stylekit.recipe.recipe import read_recipe
from stylekit.tuning.objective import Tuning
from stylekit.tuning.proposals import Proposals
from stylekit.tuning.study import Study, read_record
from stylekit.tuning.trials import Trial, TrialStore

RATE = '"train.learning_rate" = { loguniform = [1e-5, 1.0] }\n'


def tuning_of(path, *settings):
    recipe = read_recipe(path, settings)
    return Tuning(recipe, recipe.resolve())


def tuning(folder, space, *settings):
    return tuning_of(toy_with(folder, f"[tune.space]\n{space}"), *settings)


def simulated(tuning, score=lambda point: 0.0, most=100):
    proposals, trials = Proposals(tuning), []
    while len(trials) < most and (point := proposals.next(trials)):
        trials.append(Trial(len(trials) + 1, point, "done", scores={"bleu": score(point)}))
    return trials


@pytest.mark.parametrize("algorithm", ["grid", "random", "optuna"])
def test_an_option_is_searched_only_with_its_own_plugin_and_no_point_twice(tmp_path, algorithm):
    space = """
"model.adjuster.attributes" = { int = [2, 3] }
model.adjuster.experts.choice = [5]
"model.adjuster" = { choice = ["style_matrix", "experts", "film", false] }
"""
    searched = tuning(tmp_path, space, f"tune.algorithm={algorithm}")
    points = [trial.point for trial in simulated(searched)]
    assert sorted(str([*point.values()]) for point in points) == [
        "['experts', 5]",
        "['film']",
        "['style_matrix', 2]",
        "['style_matrix', 3]",
        "[False]",
    ]
    recipes = [
        searched.space.recipe(point).resolve().to_table("model")["model"] for point in points
    ]
    wanted = {"name": "style_matrix", "attributes": 3, "balanced": True}
    assert wanted in [each["adjuster"] for each in recipes]


def test_optuna_closes_in_and_importance_finds_the_key_that_matters(tmp_path):
    def score(point):
        return -abs(math.log10(point["train.learning_rate"]) + 3)

    space = RATE + '"model.dropout" = { uniform = [0, 0.5] }'
    late = {}
    for algorithm in ("optuna", "random"):
        searched = tuning(tmp_path, space, f"tune.algorithm={algorithm}")
        trials = simulated(searched, score, most=40)
        late[algorithm] = sum(trial.scores["bleu"] for trial in trials[20:]) / 20
    assert late["random"] < -1 < -0.7 < late["optuna"]
    assert Proposals(searched).importances(trials)["train.learning_rate"] > 0.7
    assert Proposals(searched).importances(simulated(searched, most=10)) == {}  # all are tied


def test_a_required_option_is_searched_and_check_tries_each_choice(tmp_path):
    plugin = """
@stylekit.adjusters.register("ranked")
class Ranked(stylekit.adjusters.get("film")):
    def __init__(self, sizes, *, rank: int):
        super().__init__(sizes)
        self.spare = torch.nn.Linear(rank, rank)
"""
    space = 'model.adjuster.name.choice = ["film", "ranked"]\nmodel.adjuster.rank.int = [1, 2]'
    recipe = toy_with(tmp_path, f"[tune.space]\n{space}", plugin)
    points = tuning_of(recipe).space.grid()
    assert [[*point.values()] for point in points] == [["film"], ["ranked", 1], ["ranked", 2]]
    assert "No gradient reaches spare" in refusal("check", recipe)


def test_a_constraint_comes_before_the_objective(tmp_path):
    objective = tuning(tmp_path, RATE, "tune.constraints.pinc={min=20, max=40}").objective
    best_first = [(50, 20), (10, 40), (60, 41), (90, 5)]
    merits = [objective.value({"bleu": bleu, "pinc": pinc}) for bleu, pinc in best_first]
    assert merits == sorted(set(merits), reverse=True)


def test_the_manuals_example_raises_content_under_a_constraint_on_style(tmp_path):
    example = write(tmp_path / "example.toml", code_blocks("docs/tuning.md", "toml")[0])
    searched = tuning_of(example)
    best_first = [(70, 80), (60, 95), (100, 3)]
    merits = [searched.objective.value({"source_bleu": b, "accuracy": a}) for b, a in best_first]
    assert merits == sorted(set(merits), reverse=True)
    assert searched.space.recipe({}).resolve().train.keep_best is None


def test_an_entry_replaces_its_parents_and_false_removes_it(tmp_path):
    settings = ['tune.space."train.learning_rate"={choice=[0.1]}', "tune.space.seed=false"]
    space = tuning(tmp_path, RATE + "seed = { int = [1, 5] }", *settings).space
    assert list(space.grid()) == [{"train.learning_rate": 0.1}]


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ("", "Give a key to search"),
        ('"train.learning_rat" = { choice = [1] }', "Did you mean 'learning_rate'"),
        ('"trian.epochs" = { choice = [1] }', "Did you mean 'train'"),
        ('"losses.transfr.weight" = { choice = [1] }', "Did you mean 'transfer'"),
        ('"model.adjuster.name" = { choice = ["film", "flim"] }', "no adjuster called 'flim'"),
        (
            'model.adjuster.name.choice = ["film"]\nmodel.adjuster.width.int = [1, 2]',
            "model.adjuster.width: Unknown key",
        ),
        ('"model.hidden" = { uniform = [8, 64] }', "should be a valid integer"),
        ('"model.dropout" = { uniform = [0, 1] }', "less than 1"),
        ('"model.dropout" = { uniform = [0.5, 0.1] }', "first end must be the lower"),
        ('"model.dropout" = { loguniform = [0, 0.1] }', "greater than 0"),
        ('"model.dropout" = { unifrom = [0, 0.1] }', "Did you mean 'uniform'"),
        ('"model.dropout" = [0, 0.1]', "Expected a table with one of choice"),
        (RATE + '[tune]\nalgorithm = "grid"', "A grid needs a choice"),
        (RATE + '[tune]\nobjective = "blue"', "Did you mean 'bleu'"),
        (RATE + '[tune]\nobjective = "pinc"', "Add one of tune.constraints"),
        (RATE + "[tune.constraints]\naccuracy = { min = 80 }", "no such metric"),
        (RATE + "[tune.constraints]\npinc = 80", "Expected bounds"),
        (RATE + "[tune.constraints]\npinc = { min = 80, max = 10 }", "above its max"),
    ],
)
def test_a_mistake_is_refused_before_any_data_is_read(tmp_path, toml, expected):
    unreadable = 'dataset = { name = "aligned", files = { a = "none", b = "none" } }'
    recipe = toy_with(tmp_path, f"{unreadable}\n[tune.space]\n{toml}")
    assert expected in refusal("tune", recipe)


@pytest.fixture
def first_search(tmp_path):
    write(tmp_path / "out/search.json", (FIXTURES / "search_format_1.json").read_text())
    return read_record(tmp_path / "out")


def test_a_search_of_format_1_still_opens(first_search):
    searched = Tuning(*as_stored(read_recipe("tune/quick"), first_search))
    trials = [Trial(**trial) for trial in first_search.manifest["trials"]]
    assert [trial.status for trial in trials] == ["done", "pruned"]
    (winner,) = TrialStore(first_search.path, {}, "", trials).ranked(searched.objective)
    assert winner.scores["bleu"] == pytest.approx(14.4254, abs=1e-4)
    assert searched.space.recipe(winner.point).resolve().train.learning_rate == 0.007134


@pytest.mark.slow
def test_a_stored_search_resumes_with_the_settings_that_it_had(first_search, tmp_path):
    public_data("StyleTransferBibleData")
    search = Study(*as_stored(read_recipe("tune/quick"), first_search), tmp_path / "out")
    assert (len(search.store.trials), search.tuning.settings.grace) == (2, 0.25)
