"""Flower's FedAvg strategy, on a masked sum."""

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg

from common.protocol.messages import addressed
from common.values import Array


def aggregate(round_: int, mean: Array, patients: int) -> Array:
    """Single updates cannot be read, so the strategy gets their sum as one reply, weighted by all their patients."""
    content = RecordDict({"arrays": ArrayRecord([mean]), "metrics": MetricRecord({"num-examples": patients})})
    arrays, _ = FedAvg().aggregate_train(round_, [Message(content, reply_to=addressed(RecordDict(), 0))])
    assert arrays is not None
    return arrays.to_numpy_ndarrays()[0]
