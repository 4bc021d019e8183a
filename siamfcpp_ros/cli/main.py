"""The `siamfcpp` command. A subcommand's module is imported only when it is needed."""

import logging
import pkgutil
from typing import Any

import click

from siamfcpp_ros.errors import UserError, needed_for
from siamfcpp_ros.imaging.buffers import keep_image_buffers
from siamfcpp_ros.interfaces import package_version
from siamfcpp_ros.sources.addresses import redacted

# These modules of `cli.commands` have a function for each of their commands. The others have one `command`.
GROUPS = {
    "demos": ("demo", "simulate", "map_demo"),
    "models": ("train", "train_click", "outline", "export", "import_"),
    "scores": ("eval_", "score", "trax"),
}
COMMANDS = {name: f"{name}:command" for name in ("bench", "calibrate", "doctor", "node", "report", "track")}
COMMANDS |= {name.rstrip("_").replace("_", "-"): f"{module}:{name}" for module in GROUPS for name in GROUPS[module]}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"{__package__}.commands.{COMMANDS[cmd_name]}") if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with needed_for("this command"):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            raise click.ClickException(redacted(str(error))) from error
        except click.ClickException as error:  # which quotes what was typed
            vars(error)["message"] = redacted(error.message)
            raise


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_version())
def main() -> None:
    """Track one object with SiamFC++: in a video, a bag or a ROS 2 system."""
    keep_image_buffers()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("siamfcpp_ros").setLevel(logging.INFO)
