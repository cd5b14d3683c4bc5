DAYS_LEFT = {"E100": 12.5, "E101": 3.0}


def leave_balance(staff_number: str) -> str:
    """How many days of annual leave a member of staff has left. A staff number looks like E100."""
    days = DAYS_LEFT.get(staff_number.upper())
    return f"There is no staff number {staff_number}." if days is None else f"{days:g} days are left."
