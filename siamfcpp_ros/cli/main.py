"""The `siamfcpp` command. Each module of `cli.commands` is a subcommand, imported only when it is needed."""

import importlib
import logging
import pkgutil
from typing import Any

import click

from siamfcpp_ros.cli import commands
from siamfcpp_ros.errors import UserError, needed_for
from siamfcpp_ros.imaging.buffers import keep_image_buffers
from siamfcpp_ros.interfaces import package_version
from siamfcpp_ros.sources.addresses import redacted

MODULES = {module.name.rstrip("_").replace("_", "-"): module.name for module in pkgutil.iter_modules(commands.__path__)}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        return importlib.import_module(f"{commands.__name__}.{MODULES[cmd_name]}").command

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
