from dataclasses import dataclass

OPERATOR = "operator"


@dataclass(frozen=True, slots=True)
class Principal:
    """Who is acting, and in which project. Every stored row carries these three."""

    namespace: str
    project: str
    owner: str = OPERATOR
