"""Keeps a copy of a results folder, such as a restored backup, from taking the original's messages."""

import socket
from pathlib import Path

import msgspec

from ...common.errors import InputError
from ...common.files import atomic_write
from ...storage.state_files import STATE
from ..mqtt.client import BrokerError
from ..mqtt.connection import connect
from ..shard import Shard

HOME = "home"  # the file that says where the folder last ran
_CONTEST_S = 3  # a live worker takes its session back well within this


class Home(msgspec.Struct, frozen=True):
    host: str
    path: str
    inode: int  # of the state's folder. Moving it, or mounting it in a new container, keeps that.


def _here(results: Path) -> Home:
    return Home(socket.gethostname(), ascii(str(results.resolve())), (results / STATE).stat().st_ino)


def _home_of(results: Path) -> Home | None:
    try:
        return msgspec.json.decode((results / STATE / HOME).read_bytes(), type=Home)
    except FileNotFoundError:
        return None
    except ValueError:  # format 1
        host, _, path = (results / STATE / HOME).read_text(errors="replace").partition(":")
        return Home(host, ascii(path), _here(results).inode if ascii(path) == _here(results).path else 0)


def settle_in(results: Path) -> None:
    with atomic_write(results / STATE / HOME) as file:
        file.write(msgspec.json.encode(_here(results)))


def refuse_copy(shard: Shard, *, take_over: bool) -> None:
    """A copy may use the original's session only with `take_over`, and never while the original runs."""
    home, here = _home_of(shard.results), _here(shard.results)
    if home == here:
        return
    if not home or (home.host, home.path) != (here.host, here.path):  # else it was restored in place
        with connect(shard.fleet.broker, session=shard.session) as client:  # which acknowledges nothing
            if client.terms.session_present:
                if not (take_over or (home and home.inode == here.inode)):
                    raise InputError(
                        f"{shard.results} is a copy of a folder that uses this broker, and would take its "
                        "messages: try the copy on another broker, or replace the original with --take-over"
                    )
                try:
                    client.loop_until(lambda: False, _CONTEST_S)
                except BrokerError:
                    raise InputError(
                        f"{shard.results} is a copy of a folder that is running on this broker: stop it"
                    ) from None
    settle_in(shard.results)
