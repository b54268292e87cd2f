"""The settings of sessions, following and history."""

from rhizod.rpc.registry import Model


class ActivityKeys(Model):
    pass
