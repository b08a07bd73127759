"""The coordinator as a Flower ServerApp, which runs on any grid."""

from flwr.app import Context, RecordDict
from flwr.serverapp import Grid, ServerApp

from server.job import FinishedRun, Job
from server.run import complete_run


class CoordinatorApp(ServerApp):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self.main()(self._coordinate)

    def _coordinate(self, grid: Grid, context: Context) -> None:
        self.outcome = complete_run(grid, self._job)


def coordinate(grid: Grid, job: Job) -> FinishedRun:
    """Run the app as Flower's own runtime would."""
    app = CoordinatorApp(job)
    app(grid, Context(run_id=1, node_id=1, node_config={}, state=RecordDict(), run_config={}))
    return app.outcome
