"""python -m server"""

import sys
from typing import Any

from common.command import command


def _serve(values: dict[str, Any]) -> None:
    from server.commands.configuration import ServerConfig, validated
    from server.commands.serving import serve

    serve(validated(ServerConfig, values))


def main() -> None:
    with command():
        if sys.argv[1:2] in (["invite"], ["init"], ["sign"], ["remove"], ["list"]):
            from server.commands import enrolment

            enrolment.main(sys.argv[1:])
        else:
            from server.commands.command_line import launch

            launch("server", _serve)


if __name__ == "__main__":
    main()
