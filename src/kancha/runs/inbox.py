"""Orders for a run that another process on this machine holds, passed through the database."""

import asyncio
import time

import sqlalchemy as sa

from kancha.core import errors
from kancha.core.errors import KanchaError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.runs.holders import Holders
from kancha.runs.journal import read_head
from kancha.runs.member import Row
from kancha.runs.orders import Order
from kancha.runs.tables import heads, in_project, key_of, of_run, requests, update_by_key
from kancha.storage.database import Database
from kancha.storage.schema import scope_values

REPLY = update_by_key(requests).where(requests.c.id == sa.bindparam("request_id"))

SECONDS_BETWEEN_LOOKS = 0.05


async def ask(database: Database, who: Principal, root_id: str, order: Json, holders: Holders, until: float) -> bool:
    """Raises the holder's refusal. False if no reply came by `until`, or before the run was free."""
    request_id = new_id("")
    row = {**scope_values(who), "run_id": root_id, "id": request_id, "request": order}
    mine = (of_run(requests, who, root_id), requests.c.id == request_id)

    def read_reply(connection: sa.Connection) -> Json | None:
        return connection.execute(sa.select(requests.c.reply).where(*mine)).scalar()

    def withdraw(connection: sa.Connection) -> Json | None:
        reply = read_reply(connection)
        connection.execute(sa.delete(requests).where(*mine))
        return reply

    await database.write(lambda db: db.execute(sa.insert(requests), row))
    try:
        while time.monotonic() < until:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            head, reply = await database.read(lambda db: (read_head(db, who, root_id), read_reply(db)))
            if reply or not (head and head.holder and holders.is_alive(head.holder)):
                break
    finally:
        reply = await database.write(withdraw)
    if reply and reply["refusal"]:
        name, message, param, code = reply["refusal"]
        known = (errors.ConflictError, errors.RequestError, errors.UnavailableError)
        raise next((kind for kind in known if kind.__name__ == name), KanchaError)(message, param=param, code=code)
    return bool(reply)


def unanswered(connection: sa.Connection, who: Principal, holder: str) -> list[tuple[str, str, Order]]:
    held = sa.select(heads.c.run_id).where(heads.c.holder == holder)
    query = sa.select(requests.c.run_id, requests.c.id, requests.c.request).order_by(requests.c.id)
    query = query.where(in_project(requests, who), requests.c.reply.is_(None), requests.c.run_id.in_(held))
    return [(root_id, request_id, Order.from_json(data)) for root_id, request_id, data in connection.execute(query)]


def reply_row(who: Principal, root_id: str, request_id: str, refusal: KanchaError | None) -> Row:
    reply = {"refusal": refusal and [type(refusal).__name__, refusal.message, refusal.param, refusal.code]}
    return REPLY, {**key_of(who, root_id), "request_id": request_id, "reply": reply}
