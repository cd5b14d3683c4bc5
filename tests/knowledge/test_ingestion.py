import asyncio
import os
import shutil

import pytest
import sqlalchemy as sa

from kancha import ConfigError, DocumentError, Project, UpstreamError
from kancha.knowledge import ingestion, intake
from kancha.knowledge.tables import chunks, documents, files
from kancha.models.openai_compatible import RemoteEmbedder
from tests import documents as made
from tests.runs.watching import children

WORDS = {"handbook": {"embedding": "lab/words"}}


@pytest.fixture
def embedded(monkeypatch):
    """Every text that is sent to the embedder."""
    texts, embed = [], RemoteEmbedder.embed
    monkeypatch.setattr(RemoteEmbedder, "embed", lambda self, batch: texts.extend(batch) or embed(self, batch))
    return texts


@pytest.fixture
async def project(open_project, embedded):
    return await open_project(knowledge=WORDS)


@pytest.fixture
def docs(project, tmp_path):
    return tmp_path / "demo/docs"


async def best(project, query):
    source = (await project.search(query)).sources[0]
    return source["filename"], source["page"], source["heading"]


async def count(project, table):
    return await project._services.database.read(lambda db: db.scalar(sa.select(sa.func.count()).select_from(table)))


async def test_every_format_can_be_found_with_its_page_and_heading(project, docs):
    (docs / "sub").mkdir()
    for name, data in {
        "sub/A.DOCX": made.docx_bytes("# Birds", "The condor glides."),
        "b.pptx": made.pptx_bytes(["# One", "Nothing."], ["# Camelids", "The vicuna grazes."]),
        "c.xlsx": made.xlsx_bytes(Crops=[["Crop", "Tons"], ["quinoa", 4]]),
        "d.csv": "Lake;Depth\r\nTiticaca;281\r\n".encode("utf-16"),
        "e.html": b"<h1>Cats</h1><p>The puma hunts.</p>",
        "f.eml": made.eml_bytes("Post", "The chasqui runs."),
        "g.txt": b"The charango plays.",
    }.items():
        (docs / name).write_bytes(data)
    assert await best(project, "parental") == ("leave.pdf", 2, "Parental leave")
    assert await best(project, "condor") == ("sub/A.DOCX", None, "Birds")
    assert await best(project, "vicuna") == ("b.pptx", 2, "Camelids")
    for word, name in {
        "quinoa": "c.xlsx",
        "Titicaca": "d.csv",
        "puma": "e.html",
        "chasqui": "f.eml",
        "charango": "g.txt",
    }.items():
        assert (await best(project, word))[0] == name


async def test_bad_files_are_named_with_their_cause_and_the_others_are_ingested(project, docs, embedded):
    bad = {
        "corrupt.pdf": b"%PDF-1.4 junk",
        "encrypted.pdf": made.encrypted_pdf_bytes(),
        "empty.txt": b"",
        "scanned.pdf": made.scanned_pdf_bytes(),
    }
    for name, data in {**bad, "photo.jpg": b"x", ".hidden.txt": b"x", "~$lock.docx": b"x"}.items():
        (docs / name).write_bytes(data)
    (docs / "dangling.md").symlink_to("nowhere")
    os.mkfifo(docs / "pipe.txt")
    for ingested in (2, 0):
        report = await project.process("policies")
        causes = {failure.file: failure.error for failure in report.failed}
        assert causes.keys() == {*bad, "dangling.md"}
        assert all(name.partition(".")[0] in causes[name] for name in bad)
        assert (report.ingested, report.skipped) == (ingested, ["photo.jpg"])
    assert (await project.health())["status"] == "degraded"


async def test_unchanged_touched_and_renamed_files_are_not_embedded_again(project, open_project, docs, embedded):
    await project.process("policies")
    assert len(embedded) == 3
    (docs / "leave.pdf").touch()
    (docs / "travel.md").rename(docs / "trips.md")
    report = await (await open_project(knowledge=WORDS)).process("policies")
    assert (report.ingested, report.unchanged, report.removed, len(embedded)) == (1, 1, 1, 3)
    assert (await best(project, "train"))[0] == "trips.md"


async def test_changes_and_deletions_reach_search_and_leave_nothing_behind(project, docs):
    assert (await best(project, "train"))[0] == "travel.md"
    (docs / "travel.md").write_text("Take the llama.")
    (docs / "leave.pdf").unlink()
    await project.process("policies")
    assert [source["text"] for source in (await project.search("train leave")).sources] == ["Take the llama."]
    assert [await count(project, table) for table in (files, documents, chunks)] == [1, 1, 1]
    assert len(list(docs.parent.glob(".kancha/blobs/*/*"))) == 1


async def test_a_missing_folder_is_an_error_and_deletes_nothing(project, docs):
    await project.process("policies")
    shutil.rmtree(docs)
    with pytest.raises(ConfigError, match="Cannot read the documents at"):
        await project.process("policies")
    assert await count(project, documents) == 2


async def test_status_and_chunks_are_committed_together(project, monkeypatch):
    def crash(*arguments, commit=ingestion._commit):
        commit(*arguments)
        raise SystemError

    with monkeypatch.context() as patch:
        patch.setattr(ingestion, "_commit", crash)
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        with pytest.raises(SystemError):
            await project.process("policies")
    assert await project._services.database.read(lambda db: db.scalars(sa.select(documents.c.status)).all()) == [
        "in_progress"
    ]
    assert await count(project, chunks) == 0
    assert (await project.process("policies")).ingested == 2
    assert [await count(project, table) for table in (files, chunks)] == [2, 3]


async def test_an_embedder_that_is_down_keeps_the_old_version_and_is_tried_again(project, docs, monkeypatch):
    async def down(*_):
        raise UpstreamError("Down.")

    await project.process("policies")
    (docs / "travel.md").write_text("Take the llama.")
    with monkeypatch.context() as patch:
        patch.setattr(RemoteEmbedder, "embed", down)
        with pytest.raises(UpstreamError):
            await project.process("policies")
    assert await count(project, chunks) == 3
    assert (await project.process("policies")).ingested == 1
    assert await count(project, files) == 2


async def test_two_open_copies_of_a_project_ingest_each_file_once(project, open_project, embedded):
    other = await open_project(knowledge=WORDS)
    await asyncio.gather(project.process("policies"), other.process("policies"))
    assert (len(embedded), await count(project, files)) == (3, 2)


async def test_a_new_embedder_or_chunk_size_embeds_everything_again(project, open_project, embedded, tmp_path):
    (tmp_path / "added.txt").write_text("Added by hand.")
    await project.add_file(tmp_path / "added.txt", knowledge="handbook")
    await project.process("policies")
    embedded.clear()
    renewed = await open_project(knowledge={"handbook": {"embedding": "lab/other"}})
    assert (await best(renewed, "hand"))[0] == "added.txt"
    assert any("Parental leave\n" in text for text in embedded)

    small = {"policies": {"path": "docs", "knowledge": "handbook", "strategy": "small"}}
    finer = await open_project(knowledge=WORDS, datasets=small, strategies={"small": {"chunk_tokens": 20}})
    await finer.process("policies")
    assert await count(finer, chunks) > 4


async def test_files_of_a_dataset_that_is_no_longer_declared_are_no_longer_found(project, write_project):
    await project.process("policies")
    overrides = {"knowledge": {"other": {}}, "datasets": {"policies": {"knowledge": "other"}}}
    async with Project.open(write_project(knowledge=WORDS), overrides=overrides) as moved:
        assert (await moved.search("train", knowledge=["handbook"])).sources == []


async def test_a_file_added_from_python_is_found_until_it_is_deleted(project, tmp_path):
    (tmp_path / "note.md").write_text("The alpaca hums.")
    (tmp_path / "bad.pdf").write_text("junk")
    file_id = await project.add_file(tmp_path / "note.md", knowledge="handbook")
    assert (await best(project, "alpaca"))[0] == "note.md"
    await project.delete_file(file_id)
    assert not (await project.search("alpaca")).relevant
    with pytest.raises(DocumentError, match=r"bad.pdf was not read"):
        await project.add_file(tmp_path / "bad.pdf", knowledge="handbook")


async def test_ingestion_is_a_run_with_a_child_for_each_group_of_files(project, docs, monkeypatch):
    monkeypatch.setattr(intake, "FILES_PER_GROUP", 2)
    for n in range(3):
        (docs / f"note{n}.txt").write_text(f"Note {n}.")
    run = project.run((await project.process("policies")).run_id)
    record = await run.record()
    assert (record["kind"], record["status"]) == ("ingestion", "completed")
    assert record["progress"] == {"done": 5, "total": 5, "unit": "files", "steps": []}
    groups = [(child["name"], child["status"], child["progress"]["done"]) for child in await children(project, run)]
    assert groups == [("files", "completed", done) for done in (2, 2, 1)]
    read = [event["value"]["file"] async for event in run.events() if event["type"] == "FileRead"]
    assert read == sorted(path.name for path in docs.iterdir())
    assert (await project.process("policies")).run_id is None


async def test_a_file_that_the_embedder_refuses_fails_alone(project, docs, monkeypatch):
    async def picky(self, texts, embed=RemoteEmbedder.embed):
        if "Unspeakable." in texts:
            raise UpstreamError("That input is not allowed.", status=400)
        return await embed(self, texts)

    monkeypatch.setattr(RemoteEmbedder, "embed", picky)
    (docs / "m.txt").write_text("Unspeakable.")
    report = await project.process("policies")
    assert [(failure.file, failure.error) for failure in report.failed] == [("m.txt", "That input is not allowed.")]
    assert (report.ingested, (await best(project, "train"))[0]) == (2, "travel.md")


async def test_editing_a_datasets_file_leaves_it_in_another_store_that_holds_it(open_project, tmp_path):
    project = await open_project(knowledge=WORDS | {"archive": WORDS["handbook"]})
    library, who = project._services.library, project._services.operator
    file_id = (await project.search("train", knowledge="handbook")).sources[0]["file_id"]
    await library.add(who, await library.stores.get(who, "archive"), [file_id], {})
    (tmp_path / "demo/docs/travel.md").write_text("Take the llama.")
    await project.process("policies")
    assert "train" in (await project.search("train", knowledge="archive")).sources[0]["text"]
    assert "train" not in str((await project.search("train", knowledge="handbook")).sources)
