import pytest

from kancha.core.errors import NotFoundError, UnavailableError
from kancha.models.local.gguf_files import choose
from kancha.models.local.names import Names
from kancha.models.local.repetition import is_circling
from kancha.models.local.settings import LocalSettings
from kancha.models.local.sources import SMOL, Source
from kancha.models.local.traits import Traits

REPO = [
    "README.md",
    "mmproj-F16.gguf",
    "m-BF16.gguf",
    "m-IQ4_0.gguf",
    "m.Q4_K_M.gguf",
    "m-Q6_K-00001-of-00002.gguf",
    "Q8_0/m-00001-of-00002.gguf",
    "Q8_0/m-00002-of-00002.gguf",
]


@pytest.fixture
def names(tmp_path, root):
    for file in ("project/x.gguf", "project/models/y.gguf", "project/notes.txt", "shelf/z.gguf", "outside.gguf"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    return Names(LocalSettings(folder="../shelf", files={"mine": tmp_path / "outside.gguf", "gone": "no.gguf"}), root)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("./x.gguf", "project/x.gguf"),
        ("models/y.gguf", "project/models/y.gguf"),
        ("models", "project/models/y.gguf"),
        ("{}/project/x.gguf", "project/x.gguf"),
        ("z.gguf", "shelf/z.gguf"),
        ("z", "shelf/z.gguf"),
        ("mine", "outside.gguf"),
    ],
)
def test_files_that_a_name_reaches(names, tmp_path, name, file):
    assert names.resolve(name.format(tmp_path)).path.resolve() == (tmp_path / file).resolve()


@pytest.mark.parametrize(
    "name",
    [
        "../outside.gguf",
        "models/../../outside.gguf",
        "{}/outside.gguf",
        "..",
        "notes.txt",
        "models/typo",
        "models/a/typo.gguf",
        "a/b.gguf",
        "a/b/../c.gguf",
        "a\0b",
        pytest.param("x" * 5000, id="long"),
        "all-MiniLM-L6-v2",
    ],
)
def test_names_that_reach_nothing(names, tmp_path, name):
    with pytest.raises(NotFoundError) as caught:
        names.resolve(name.format(tmp_path))
    assert (caught.value.param, caught.value.code) == ("model", "model_not_found")


def test_mistakes_point_to_the_next_step(names):
    with pytest.raises(NotFoundError, match="Did you mean 'auto'"):
        names.resolve("atuo")
    with pytest.raises(UnavailableError, match=r"files\.gone"):
        names.resolve("gone")


def test_hub_names(names):
    assert names.resolve("smollm2-135m-instruct") == names.resolve(SMOL.repo) == SMOL
    assert names.resolve("a/b:q8_0") == Source("a/b:q8_0", "a/b", "q8_0")
    assert names.resolve("a/b/c/d.gguf") == Source("a/b/c/d.gguf", "a/b", "c/d.gguf")
    assert names.on_disk() == ["mine", "gone", "z.gguf"]


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        ("", "m.Q4_K_M.gguf"),
        ("q8_0", "Q8_0/m-00001-of-00002.gguf"),
        ("Q8_0/m-00002-of-00002.gguf", "Q8_0/m-00001-of-00002.gguf"),
        *[(wanted, None) for wanted in ("F16", "Q4_0", "Q4_K", "Q6_K", "other.gguf")],
    ],
)
def test_choosing_a_file_in_a_repository(wanted, chosen):
    assert choose(REPO, wanted) == chosen


@pytest.mark.parametrize(
    ("billions", "context", "passages", "opening"),
    [(0.135, 4096, 300, True), (0.6, 4096, 600, False), (1.7, 4096, 900, False), (8, 4096, 1365, False)],
)
def test_passages_suit_the_size_of_the_model(billions, context, passages, opening):
    profile = Traits(int(billions * 1e9), context, True, True).profile("m")
    assert (profile.passage_tokens, profile.needs_opening) == (passages, opening)


def test_only_exact_repetition_is_circling():
    sentence = "The handbook says that every employee has twenty-five days of leave each year. "
    assert is_circling("Well. " + sentence * 3)
    assert is_circling("a" * 200)
    assert not any(map(is_circling, ["", "a", "-" * 120, sentence * 2, "".join(f"{n}. {sentence}" for n in range(9))]))
