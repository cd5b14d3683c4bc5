import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from kancha.config.json_schema import json_schema
from kancha.config.layout import Slot, settings_of
from kancha.config.schema import Config

MANUAL = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


def fields(slot, prefix=""):
    if slot.holds_names:
        yield from fields(slot.child("NAME"), f"{prefix}NAME.")
    for key, field in slot.fields.items():
        yield prefix + key, field
        yield from fields(slot.child(key), f"{prefix}{key}.")


@pytest.fixture(scope="module")
def editor(registry):
    schema = json_schema(registry)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_every_field_is_described_and_in_the_manual(registry):
    known = dict(fields(Slot(Config)))
    for kind in registry.names("providers"):
        known |= fields(Slot(settings_of(kind, registry)), "providers.NAME.")
    listed = set(re.findall(r"^\| `([\w.]+)` \|", MANUAL.partition("## Reference")[2], re.MULTILINE))
    leaves = {key for key in known if not any(other.startswith(f"{key}.") for other in known)}
    assert listed == leaves
    assert [key for key, field in known.items() if not field.description] == []
    numbers = dict(re.findall(r"^\| `([\w.]+)` \| ([\d.]+) \|", MANUAL, re.MULTILINE))
    assert {key: float(number) for key, number in numbers.items()} == {key: known[key].default for key in numbers}


def test_the_examples_load_and_fit_the_json_schema(load, editor):
    assert EXAMPLES
    for example in EXAMPLES:
        assert load(example.encode(), {"OPENAI_API_KEY": "k"}).config.agents
        editor.validate(YAML(typ="safe").load(example))


@pytest.mark.parametrize(
    ("text", "fits"),
    [
        ("{agents: , server: , knowledge: {docs: }}", True),
        ("models: {a: local/x, b: [a], c: {use: a}, d: {use: [a]}}", True),
        ("providers: {local: }", True),
        ("providers: {local: {threads: 2}}", True),
        ("providers: {local: {thread: 2}}", False),
        ("providers: {p: {api_key: k}}", False),
        ("providers: {p: {type: openai}}", False),
        ("providers: {p: {type: openai, api_key: k, threads: 2}}", False),
        ("providers: {p: {type: unknown}}", False),
        ("models: {a: {uses: [local/x]}}", False),
        ("agents: {a: }", False),
    ],
)
def test_the_json_schema_describes_the_file_as_it_is_written(editor, text, fits):
    assert editor.is_valid({"version": 1, "name": "demo"} | YAML(typ="safe").load(text)) == fits
