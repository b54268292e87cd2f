"""The settings of pairing."""

from rhizod.rpc.registry import Model


class PeerKeys(Model):
    pass
