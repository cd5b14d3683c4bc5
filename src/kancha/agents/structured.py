"""Structured output. The model is asked for JSON, and its answer is checked: not every provider enforces it."""

from typing import Any

import orjson

from kancha.core.errors import RequestError, UpstreamError
from kancha.core.model import OutputFormat


def check_format(output: OutputFormat) -> None:
    if output.schema is None:
        return
    from kancha.config.output_schema import flaws  # 80 ms, which only a request with a schema pays.

    for path, problem in flaws(output.schema):
        where = ".".join(["$", *path])[:200]
        raise RequestError(f"The output schema cannot be used, at {where}. {problem}", code="invalid_json_schema")


def parse(text: str, output: OutputFormat, model: str) -> Any:
    """The value of a finished answer. With `strict: false` the caller has waived the check."""
    try:
        value = orjson.loads(text)
        problem = _misfit(value, output)
        if output.convert and not problem:
            value = output.convert(text)
    except orjson.JSONDecodeError:
        value, problem = None, "is not JSON"
    except ValueError as error:
        value, problem = None, f"was refused by the output type ({' '.join(str(error).split())[:200]})"
    if problem and output.strict is not False:
        raise UpstreamError(
            f"The answer of {model} {problem}. Try again, or use a model that supports structured output.",
            code="invalid_output",
        )
    return value


def _misfit(value: Any, output: OutputFormat) -> str | None:
    if output.schema is None:
        return None
    import jsonschema
    import referencing.exceptions

    from kancha.config.output_schema import dialect
    from kancha.config.patterns import with_python_patterns

    alphabet = {*orjson.dumps(value).decode(), *map(chr, range(32))}  # JSON escapes the control characters.
    # An empty registry, so that a `$ref` in the caller's schema can never make us fetch a URL.
    validator = dialect(output.schema)(with_python_patterns(output.schema, alphabet), registry=referencing.Registry())
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except (referencing.exceptions.Unresolvable, RecursionError):
        raise RequestError(
            "The output schema has a $ref that leads outside it, or in a circle. Define it under $defs."
        ) from None
    return f"does not fit the output schema at {error.json_path} ({error.validator})" if error else None
