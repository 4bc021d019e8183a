"""Chooses the recipe that `siamfcpp train` runs."""

from pathlib import Path

from siamfcpp_ros.training.fine_tuning import HELD_BACK, gentle_recipe
from siamfcpp_ros.training.recipe import Recipe, included_recipes, load_recipe
from siamfcpp_ros.training.run import CHECKPOINT, read_checkpoint, starting_model


def choose_recipe(name: str | None, pretrained: str | None, folder: Path) -> Recipe:
    """A recipe in the user's own file is followed as it is written. Otherwise a finished model is tuned gently."""
    recipe = load_recipe(name or "default")
    recipe = recipe.model_copy(update={"pretrained": pretrained or recipe.pretrained})
    own_file = name is not None and name not in included_recipes()
    stored = None
    if (folder / CHECKPOINT).exists():
        stored = Recipe.stored(read_checkpoint(folder, "recipe", "train")["recipe"])
        # The included recipes change between releases, and a run goes on as it began.
        if name is None or (not own_file and recipe.architecture.startswith(stored.architecture)):
            return stored.model_copy(update={"pretrained": pretrained or stored.pretrained})
    if not recipe.pretrained or not (model := starting_model(recipe.pretrained)):
        return recipe
    if name in (None, "default", "fast"):
        return gentle_recipe(model, recipe.pretrained)
    if "held_back" in recipe.model_fields_set:
        return recipe
    return recipe.model_copy(update={"held_back": stored.held_back if stored else HELD_BACK})
