from kancha.knowledge.parsers import Block

GUIDE = """---
title: "Guide"
owner: Ana
---
## The *first* step

Read **this** [page](https://example.com),
then run `a < b` as <user>.<!-- draft -->

- one
  - two

| Plan | Days |
|---|---|
| `Full` | 25 |

```xml
# not a heading
  <heading>Reminder</heading>
```

<details><summary>More</summary>Inside</details>
"""


def test_structure_is_kept_and_markup_removed(parse):
    assert parse("a.md", GUIDE) == [
        Block("heading", "Guide", level=1),
        Block("text", "owner: Ana"),
        Block("heading", "The first step", level=2),
        Block("text", "Read this page, then run a < b as <user>."),
        Block("text", "one"),
        Block("text", "two"),
        Block("row", "Plan | Days"),
        Block("row", "Full | 25", header="Plan | Days"),
        Block("code", "# not a heading\n  <heading>Reminder</heading>"),
        Block("text", "More"),
        Block("text", "Inside"),
    ]


def test_an_opening_rule_is_not_front_matter(parse):
    assert parse("a.md", "---\n# Leave\n\nAsk.\n\n---\n")[0] == Block("heading", "Leave", level=1)


def test_text_is_never_lost_to_deep_nesting(refusal):
    assert "nested" in refusal("a.md", "Start\n\n" + "> " * 200 + "deep").message
