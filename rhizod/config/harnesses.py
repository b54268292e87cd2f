"""The settings of harnesses."""

from rhizod.rpc.registry import Model


class HarnessKeys(Model):
    pass
