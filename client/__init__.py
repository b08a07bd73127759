"""A hospital: a Flower ClientApp, and the only holder of patient rows."""

import common  # noqa: F401  (turns telemetry off before anything imports Flower)
