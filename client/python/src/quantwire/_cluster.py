"""The name by which a client that version 0.1.0 pickled asks for its replicas."""

from ._remote import cluster
from ._remote.security import Security
from ._waiting import Waiter


def Cluster(address: str, security: Security, retries: int) -> cluster.Cluster:
    return cluster.Cluster(address, security, retries, Waiter())
