"""A training recipe: everything about a run but where its data and results are."""

from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.tracking.settings import Settings, still_used

RECIPES = Path(__file__).parent / "recipes"
Share = Annotated[float, Field(ge=0, le=1)]
SearchSize = Annotated[int, Field(ge=127, le=1023)]


class Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class PairSettings(Strict):
    """The defaults are the paper's; recipes/default.yaml explains each setting."""

    negative: Share = 1 / 3
    max_gap: NonNegativeInt = 100
    scale_jitter: NonNegativeFloat = 0.3
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    template_jitter: Share = 0
    deformation: Annotated[float, Field(ge=0, le=2)] = 0
    photometric: bool = False
    contorted: Share = 0
    parts: Share = 0
    box_styles: Share = 0
    pasted: Share = 0
    neighbours: Share = 0
    same_scene: Share = 0
    shadows: Share = 0
    occluded: Share = 0
    markers: Share = 0
    switched: Share = 0


class Stage(Strict):
    start: Share
    frozen: NonNegativeInt
    search_size: SearchSize | list[SearchSize] | None = None  # several are taken in turn

    @property
    def search_sizes(self) -> list[int]:
        return [self.search_size] if isinstance(self.search_size, int) else self.search_size or []


class Recipe(Strict):
    architecture: Literal["efficientnet", "mobilenet", "efficientnet-id", "mobilenet-id", "alexnet", "googlenet"]
    search_size: SearchSize | None = None
    pretrained: str | None = None
    teacher: str | None = None
    total_pairs: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]
    mismatched: Share = 0
    quality: Literal["pss", "iou"] = "pss"
    positive_core: Annotated[float, Field(gt=0, le=1)] = 1
    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"
    learning_rate: PositiveFloat
    backbone_rate: NonNegativeFloat = 1
    weight_decay: NonNegativeFloat = 1e-4
    warm_up: Annotated[float, Field(ge=0, lt=1)]
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0
    fixed_statistics: bool = False
    held_back: Annotated[float, Field(ge=0, le=0.5)] = 0
    stages: list[Stage] = []
    shares: dict[str, PositiveFloat] = {}
    category_weights: dict[str, PositiveFloat] = {}
    pairs: PairSettings = PairSettings()
    tracking: dict[str, float] = {}
    seed: NonNegativeInt = 0

    @pydantic.field_validator("tracking")
    @classmethod
    def _are_settings(cls, values: dict[str, float]) -> dict[str, float]:
        Settings().changed(still_used(values))
        return values

    @classmethod
    def stored(cls, values: dict[str, Any]) -> "Recipe":
        """A run's own recipe, less the tracker's settings that have gone since the run began."""
        known = {name: value for name, value in values["tracking"].items() if hasattr(Settings, name)}
        return cls.model_validate(values | {"tracking": known})

    def stage(self, progress: float) -> Stage:
        begun = [stage for stage in self.stages if stage.start <= progress]
        return max(begun, key=lambda stage: stage.start, default=Stage(start=0, frozen=0))


def included_recipes() -> dict[str, Path]:
    return {path.stem: path for path in RECIPES.glob("*.yaml")}


def load_recipe(name: str) -> Recipe:
    """`name` is a YAML file, or one of the recipes that come with the package."""
    included = included_recipes()
    path = included.get(name, Path(name))
    if not path.is_file():
        raise UserError(f"no recipe {name!r}: give a YAML file, or one of {', '.join(sorted(included))}")
    try:
        values = yaml.safe_load(path.read_bytes())
        if isinstance(values, dict) and "extends" in values:
            if (base := str(values.pop("extends"))) not in included:
                raise UserError(f"{path}: extends: {base!r} is not one of {', '.join(sorted(included))}")
            values = _merged(load_recipe(base).model_dump(exclude_unset=True), values)
        return Recipe.model_validate(values)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not YAML: {error}") from error
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc'])) or 'the file'}: {each['msg']}" for each in error.errors())
        raise UserError(f"{path}: {'; '.join(faults)}") from error


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = [key for key, value in changes.items() if isinstance(value, dict) and isinstance(base.get(key), dict)]
    return base | changes | {key: base[key] | changes[key] for key in both}
