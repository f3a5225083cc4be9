"""Four tools write SQLite files, all as `.db`. Their tables tell them apart."""

from rocnb.formats import rocpd, rocprof_v1, rpd
from rocnb.formats.source import NotAProfile, Source
from rocnb.formats.sqlite import Database
from rocnb.tables import Tables


def read(source: Source) -> list[Tables]:
    database = Database(source)
    if rocpd.holds(database):
        return rocpd.read(database)
    if rpd.holds(database):
        return rpd.read(database)
    if rocprof_v1.holds(database):
        return rocprof_v1.read_database(database)
    if any(table.startswith("compute_") for table in database.tables):
        raise NotAProfile(
            f"{source} is an analysis database of rocprof-compute, which holds metrics but no counters. "
            "Load the workload folder that it was made from: the one with sysinfo.csv.",
            expected=True,
        )
    raise NotAProfile.unknown(source)
