import pytest

AGENT = "agents: {a: {model: local/x, %s}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents: {a: {model: defalt}}\nmodels: {default: local/x}", "Did you mean 'default'?"),
        ("agents: {a: {model: openai/gpt-5}}", "agents.a.model: There is no provider 'openai'. Add it"),
        ("agents: {a: {model: local/}}", "'local/' is neither an alias nor PROVIDER/MODEL"),
        ("agents: {a: {model: local/x}, b: {model: a}}", "'a' is an agent"),
        ("models: {a: [local/x, b]}", "models.a.1: 'b' is neither"),
        ("knowledge: {k: {embedding: lab/e}}", "knowledge.k.embedding: There is no provider 'lab'"),
        ("models: {a: b, b: {use: [local/x, c]}, c: a}", "circle: a -> b -> c -> a."),
        ("models: {'gpt-*': gpt-5}", "circle: gpt-* -> gpt-*."),
        ("agents: {a: {model: local/x}}\nmodels: {a: local/x}", "An alias has the same name (kancha.yaml:4)"),
        (AGENT % "knowledge: [doc]" + "\nknowledge: {docs: }", "no knowledge base 'doc'. Did you mean 'docs'?"),
        (AGENT % "knowledge: [k, k]" + "\nknowledge: {k: }", "'k' is listed twice"),
        ("datasets: {d: {path: x, knowledge: k}}", "datasets.d.knowledge: There is no knowledge base 'k'"),
        ("datasets: {d: {path: x, knowledge: k, strategy: s}}\nknowledge: {k: }", "There is no strategy 's'"),
        ("agents: {a/b: {model: local/x}}", "no slash"),
        ("models: {a/b: local/x}", "no slash"),
        ("knowledge: {../up: }", "not a valid name"),
        ("tools: {a.b: {python: 'x.py:f'}}", "tools.a.b: This is not a valid name"),
        ("tools: {t: {python: x.py}}", "Write file.py:name"),
        ("namespace: a/b", "cannot be part of a URL"),
        ("namespace: ..", "cannot be part of a URL"),
        (AGENT % "output_schema: {properties: {n: {type: intger}}}", "n.type: JSON Schema has no type 'intger'"),
        (AGENT % "output_schema: {required: name}", "output_schema.required: This is not valid JSON Schema"),
        (AGENT % "output_schema: {items: {$ref: '#/$defs/row'}}", "'#/$defs/row' leads nowhere"),
    ],
)
def test_a_broken_rule_is_reported_at_its_line(problems, text, message):
    [problem] = problems(text)
    assert problem.startswith("kancha.yaml:3: ")
    assert message in problem


def test_every_cycle_is_reported(problems):
    assert len(problems("models: {a: a, b: c, c: b, d: b}")) == 2


def test_a_catch_all_pattern_is_not_a_cycle(load):
    assert list(load("models: {'*': default, default: local/x}").config.models) == ["*", "default"]


def test_an_output_schema_keeps_its_types(load):
    text = AGENT % "output_schema: {$ref: '#/$defs/n', $defs: {n: {enum: [1, true, null, 2024-01-31]}}}"
    assert load(text).config.agents["a"].output_schema["$defs"] == {"n": {"enum": [1, True, None, "2024-01-31"]}}
