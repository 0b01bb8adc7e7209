import pytest

from edge_tracker import DataError
from edge_tracker.training.recipe import load_recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[stages]]\nsteps = 5\nrate = 1e-3\nrat = 2", "unknown setting stages.rat"),
        ("[[stages]]\nsteps = '5'\nrate = 1e-3", "stages.steps must be of type int"),
        ("[[stages]]\nsteps = 0\nrate = 1e-3", "must be positive"),
        ("[[stages]]\nsteps = 5", "stages.rate is missing"),
        ("[[stages]\n", "line 1"),
        ("[[stages]]\nsteps = 5\nrate = 1\nrefreshed = 9", "refreshed must be from 0"),
        ("[[stages]]\nsteps = 5\nrate = 1\npairs = {overlay = 2}", "must be from 0 to 1"),
        ("[[stages]]\nsteps = 5\nrate = 1\npairs.sequence_weights.a = 0", "must be positive"),
        ("[tuning]\nsize_rat = 1\n[[stages]]\nsteps = 5\nrate = 1", "tuning.size_rat"),
    ],
)
def test_load_recipe_raises_for_invalid_content(text, message, tmp_path):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(DataError, match=message):
        load_recipe(str(tmp_path / "recipe.toml"))
