"""The settings of routing."""

from rhizod.rpc.registry import Model


class RoutingKeys(Model):
    pass
