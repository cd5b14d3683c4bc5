import os
import time


def new_id(prefix: str) -> str:
    """An unguessable id. Ids with one prefix sort by the time they were made, so lists page by id alone."""
    return f"{prefix}{time.time_ns() // 1000:014x}{os.urandom(10).hex()}"
