"""The coordinator: a Flower ServerApp that sees sums and nothing else."""

import common  # noqa: F401  (turns telemetry off before anything imports Flower)
