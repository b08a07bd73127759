"""Names and addresses in a network of hospitals."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator

from common.errors import ConsiliumError

COORDINATOR_FOLDER = "coordinator"


def _host_and_port(address: str) -> str:
    found = re.fullmatch(r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\]):(\d{1,5})", address)
    if not found or int(found[2]) > 65535:
        raise ValueError(f"{address!r} is not HOST:PORT, such as coordinator.example.org:9750")
    return address


Address = Annotated[str, AfterValidator(_host_and_port)]


def check_address(address: str, source: str) -> str:
    try:
        return _host_and_port(address)
    except ValueError as error:
        raise ConsiliumError(f"{source}: {error}.") from None


def address_in_force(variable: str, written: str) -> str:
    """A container's environment overrides the file, so that one folder serves on the host and in docker compose."""
    return check_address(os.environ.get(variable) or written, variable)


def check_hospital_name(name: str) -> str:
    """An enrolled hospital's name is also a file name and a command's argument."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name) or name == COORDINATOR_FOLDER:
        raise ConsiliumError(
            f"{name!r} cannot be a hospital's name. Use up to 60 letters, digits, - and _, and not 'coordinator'."
        )
    return name
