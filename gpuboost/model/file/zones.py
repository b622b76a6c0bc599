"""Time zones, by name. Each goes back to its own library, since those differ about far dates."""

import re
from datetime import timedelta, timezone, tzinfo
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from gpuboost.model.file.archive import Json
from gpuboost.model.file.checks import one_of, require, typed

# Never a path, which dateutil would open.
ZONE_NAME = re.compile(r"[\w+-]{1,40}(/[\w+-]{1,40}){0,3}", re.ASCII)
NAME_ATTRIBUTES = "key", "zone", "_filename"  # of zoneinfo, pytz and dateutil


def write_zone(zone: Any) -> Json | None:
    """None if neither a name nor an offset identifies it."""
    library = type(zone).__module__.partition(".")[0]
    if library not in ("datetime", "zoneinfo", "pytz", "dateutil"):
        return None
    if name := next(filter(None, (getattr(zone, each, None) for each in NAME_ATTRIBUTES)), None):
        record = {"library": library, "name": name.rpartition("zoneinfo/")[2]}
        try:
            read_zone(record)
        except (KeyError, ValueError):  # it came from a file of the user's own
            return None
        return record
    if library == "zoneinfo" or (offset := zone.utcoffset(None)) is None:
        return None
    return {"library": library, "seconds": offset.total_seconds()}


def read_zone(record: Json) -> tzinfo:
    zone: Any
    if "name" in record:
        name, library = record["name"], record["library"]
        require(ZONE_NAME.fullmatch(typed(name, str)), f"{name!r:.60} is no time zone's name")
        match one_of(library, ("zoneinfo", "pytz", "dateutil"), "library of named zones"):
            case "zoneinfo":
                zone = ZoneInfo(name)
            case "pytz":
                zone = import_module("pytz").timezone(name)
            case _:
                zone = import_module("dateutil.tz").gettz(name)
        require(isinstance(zone, tzinfo), f"the time zone {name} is not known here")
    else:
        zone = timezone(offset := timedelta(seconds=typed(record["seconds"], float)))
        match one_of(record["library"], ("datetime", "pytz", "dateutil"), "library of offsets"):
            case "pytz":
                zone = import_module("pytz").FixedOffset(offset // timedelta(minutes=1))
            case "dateutil":
                dateutil = import_module("dateutil.tz")
                zone = dateutil.tzoffset(None, offset) if offset else dateutil.UTC
    found: tzinfo = zone
    return found
