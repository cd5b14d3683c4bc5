import os
import time


def id_floor(moment: float) -> str:
    """What sorts before every bare id made from `moment` on."""
    return f"{max(int(moment * 1e6), 0):014x}"


def new_id(prefix: str) -> str:
    """An unguessable id. Ids with one prefix sort by the time they were made, so lists page by id alone."""
    return f"{prefix}{time.time_ns() // 1000:014x}{os.urandom(10).hex()}"
