"""`rocnb.recover`: the profile of a capture whose process died."""

from pathlib import Path

from rocnb import rocm
from rocnb.errors import Error
from rocnb.model.merge import merge
from rocnb.model.tables import Tables
from rocnb.profile import File, Profile


class RecoveredProfile(Profile):
    """Its spools are the only lasting copy, so they stay until it is saved."""

    def __init__(self, tables: Tables, spool_folders: list[Path]) -> None:
        super().__init__(tables)
        self._spool_folders = spool_folders

    def save(self, path: File, *, isa: bool = False) -> Path:
        from rocnb.recording.spool import directory

        saved = super().save(path, isa=isa)
        home = saved.expanduser().resolve()
        for folder in self._spool_folders if home.is_file() else ():
            if not home.is_relative_to(folder):
                directory.remove(folder)
        return saved


def recovered(folder: File | None) -> Profile:
    rocm.require_native()
    from rocnb.recording.spool import recovery
    from rocnb.recording.spool.decode import read_folder

    if folder is None:
        dead = recovery.dead_captures()
        if dead and not recovery.own(dead):
            choices = {
                each.job_folder: f"\n  rocnb.recover({str(each.job_folder)!r})  # {each}" for each in dead
            }
            raise Error(
                f"No capture that died is known to be from here. Choose one:{''.join(choices.values())}"
            )
        found = recovery.dead_captures(recovery.own(dead)[-1].job_folder) if dead else []
    else:
        found = recovery.dead_captures(Path(folder).expanduser())
    if not found:
        raise Error(f"There is no capture to recover{'' if folder is None else f' in {folder}'}.")
    parts = [part for capture in found for part in read_folder(capture.folder)]
    if not parts:
        raise Error(f"The capture died before it recorded anything. Remove {found[0].folder}.")
    return RecoveredProfile(merge(parts).settled(), [capture.folder for capture in found])
