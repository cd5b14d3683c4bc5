"""Orders for a run that another process on this machine holds, passed through the database."""

import sqlalchemy as sa

from kancha.core import errors
from kancha.core.errors import KanchaError
from kancha.core.ids import new_id
from kancha.core.items import Json
from kancha.core.principal import Principal
from kancha.runs.member import Row
from kancha.runs.orders import Order
from kancha.runs.tables import heads, in_project, key_of, of_run, requests, update_by_key
from kancha.storage.schema import scope_values

REPLY = update_by_key(requests).where(requests.c.id == sa.bindparam("request_id"))


def post(connection: sa.Connection, who: Principal, root_id: str, order: Order) -> str:
    row = {**scope_values(who), "run_id": root_id, "id": new_id(""), "request": order.to_json()}
    connection.execute(sa.insert(requests), row)
    return str(row["id"])


def unanswered(connection: sa.Connection, who: Principal, holder: str) -> list[tuple[str, str, Order]]:
    held = sa.select(heads.c.run_id).where(heads.c.holder == holder)
    query = sa.select(requests.c.run_id, requests.c.id, requests.c.request).order_by(requests.c.id)
    query = query.where(in_project(requests, who), requests.c.reply.is_(None), requests.c.run_id.in_(held))
    return [(root_id, request_id, Order.from_json(data)) for root_id, request_id, data in connection.execute(query)]


def reply_row(who: Principal, root_id: str, request_id: str, refusal: KanchaError | None) -> Row:
    reply = {"refusal": refusal and [type(refusal).__name__, refusal.message, refusal.param, refusal.code]}
    return REPLY, {**key_of(who, root_id), "request_id": request_id, "reply": reply}


def read_reply(connection: sa.Connection, who: Principal, root_id: str, request_id: str) -> Json | None:
    mine = (of_run(requests, who, root_id), requests.c.id == request_id)
    return connection.execute(sa.select(requests.c.reply).where(*mine)).scalar()


def withdraw(connection: sa.Connection, who: Principal, root_id: str, request_id: str) -> Json | None:
    """Remove the order, and return the reply if it has had one."""
    reply = read_reply(connection, who, root_id, request_id)
    connection.execute(sa.delete(requests).where(of_run(requests, who, root_id), requests.c.id == request_id))
    return reply


def raise_refusal(reply: Json) -> None:
    if reply["refusal"]:
        name, message, param, code = reply["refusal"]
        known = (errors.ConflictError, errors.RequestError, errors.UnavailableError)
        raise next((kind for kind in known if kind.__name__ == name), KanchaError)(message, param=param, code=code)
