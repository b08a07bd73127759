"""python -m server"""

import sys
from typing import Any

from common.command import command


def _serve(values: dict[str, Any]) -> None:
    from server.configuration import ServerConfig, validated
    from server.serving import serve

    serve(validated(ServerConfig, values))


def main() -> None:
    with command():
        if sys.argv[1:2] in (["init"], ["sign"], ["remove"], ["list"]):
            from server import enrolment_commands

            enrolment_commands.main(sys.argv[1:])
        else:
            from server.command_line import launch

            launch("server", _serve)


if __name__ == "__main__":
    main()
