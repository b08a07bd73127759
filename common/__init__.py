"""What the coordinator and the hospitals agree on. Nothing here reads a patient table."""

import os

# Flower reads these when it is imported, and otherwise calls home.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
