import papermill
import pytest

from dss import recipes
from dss.records import Record, Store, record_key, settings
from dss_io.files import ROOT


def scoreboard(folder, **parameters):
    parameters["results_dir"] = str(folder)
    papermill.execute_notebook(
        ROOT / "notebooks" / "scoreboard.ipynb", folder / "out.ipynb", parameters, progress_bar=False
    )
    return (folder / "README.md").read_text(encoding="utf-8")


def test_verdicts_come_from_paper_profile_records_alone(tmp_path):
    for profile, method, seed, accuracy in [
        ("paper", "DSS", 1, 87.0),
        ("paper", "DSS", 2, 87.6),
        ("paper", "BASE", 1, 85.6),
        ("short", "BASE+MDA", 1, 86.8),
    ]:
        config = recipes.at_profile(recipes.single_network("C10N", method, seed=seed), profile)
        metrics = dict.fromkeys(["val_accuracy", "test_accuracy"], [accuracy] * config.epochs)
        for group in "correct", "mislabelled", "mislabelled_without_given":
            metrics |= dict.fromkeys([f"auroc_{group}", f"auprc_{group}"], [0.5] * config.epochs)
        record = Record(record_key(config), settings(config), "finished", metrics, {}, {"device": "a test"})
        Store(tmp_path / profile).write(record)
    page = scoreboard(tmp_path)
    assert "| DSS, C10N | 87.9 | 87.30 ± 0.42 | 2 | reproduced |" in page
    assert "| BASE, C10N | 86.4 | 85.60 | 1 | not reproduced |" in page
    assert "| BASE+MDA, C10N |" not in page and "| Main results | 26 | " in page
    assert page.index("## The paper's protocol") < page.index("## Not run")
    assert (tmp_path / "paper" / "figure1.pdf").exists() and not (tmp_path / "paper" / "figure2.pdf").exists()


def test_the_committed_scoreboard_and_the_readmes_tally_follow_from_the_committed_records(tmp_path):
    for profile in "paper", "laptop", "short":
        (tmp_path / profile).mkdir()
        (tmp_path / profile / "records").symlink_to(ROOT / "results" / profile / "records")
    page = scoreboard(tmp_path)
    assert page == (ROOT / "results" / "README.md").read_text(encoding="utf-8"), "run make figures"
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert all(headline.partition(": ")[2].rstrip(".") in readme for headline in page.split("**")[1:4:2])
    paper, laptop = [block for block in readme.split("\n\n") if block.startswith("| Method |")]
    assert paper in page and laptop in page


def test_a_misspelt_parameter_is_refused(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'seeds'"):
        scoreboard(tmp_path, seed=1)
