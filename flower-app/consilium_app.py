"""All that `flwr run` sends to the nodes. Each runs its own installed copy of Consilium."""

from client.supernode import app as hospital
from common.command import show_log
from server.superlink import app as coordinator

__all__ = ["coordinator", "hospital"]

show_log()
