"""The steps from messages to result rows. Nothing here touches the network, the disk or a clock."""

from .diagnosis.vmd import vmd

__all__ = ["vmd"]
