"""Many hospitals on one machine."""

import common  # noqa: F401  (turns telemetry off before anything imports Flower)
