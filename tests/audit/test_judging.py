import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_wine
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dss
from dss_audit.judge import kernel, neighbours
from dss_audit.judge.evidence import FirstLook, sure_disputes
from dss_audit.judge.labelled import Labelled
from dss_audit.judge.suspects import find_suspects
from dss_io.noise import symmetric


def gaussians(sizes, distance, seed=0, width=32):
    """Features and true labels. With ten classes, `distance` 1 allows 34% accuracy, 2.2 72% and 3.5 96%."""
    true = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).standard_normal((len(true), width))
    return (distance * np.eye(len(sizes), width)[true] + noise).astype(np.float32), true


def flipped(true, rate):
    return symmetric(true, true.max() + 1, rate, np.random.default_rng(1))


def listing(labels, **columns):
    return pd.DataFrame({"path": np.arange(len(labels)).astype(str), "label": labels} | columns)


@pytest.fixture
def fit(tmp_path):
    return lambda *data, **options: dss.fit(*data, out=tmp_path / "out", epochs=8, **options)


def judged(logits, given, true):
    """As if a second classifier differed from this one on two thirds as many samples as it gets wrong."""
    errors = (logits.argmax(1).numpy() != true).mean() / given.blind_errors
    look = FirstLook(sure_disputes(logits, given), 2 / 3 * errors)
    return find_suspects(logits, given, torch.ones(given.num_classes, dtype=torch.bool), look)


def suspects_of(distance, given_from):
    """On the exact logits, three times too sharp, so that only the judging is tested."""
    features, true = gaussians([1000] * 10, distance)
    given = given_from(true)
    labelled = Labelled(torch.tensor(given), torch.zeros(len(true), dtype=torch.bool), 10)
    logits = 3 * distance * torch.tensor(features[:, :10])
    return judged(logits, labelled, true), given != true


@pytest.mark.parametrize("distance", [2.2, 3.5])
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.4])
def test_the_cut_off_is_near_the_best_and_the_range_holds_the_rate(distance, rate):
    found, wrong = suspects_of(distance, lambda true: flipped(true, rate))
    precision, recall, _ = precision_recall_curve(wrong, found.score)
    best = (2 * precision * recall / (precision + recall + 1e-9)).max()
    assert f1_score(wrong, found.is_issue) > best - (0.1 if rate == 0.01 else 0.08)  # few errors make `best` lucky
    assert found.wrong_shares[0] <= wrong.mean() <= found.wrong_shares[1]
    assert found.score.sigmoid().mean() == pytest.approx(wrong.mean(), abs=0.04)


def test_a_classifiers_own_errors_are_not_flagged():
    found, _ = suspects_of(2.2, lambda true: true)
    assert found.can_tell and found.is_issue.float().mean() < 0.01 and found.wrong_shares[0] == 0


def test_errors_on_hard_images_are_found_where_the_classes_form_clusters():
    rng, true = np.random.default_rng(0), np.arange(1000) % 2
    lead = 2 + rng.standard_normal(1000)  # of the true class
    wrong = rng.random(1000) < 1 / (1 + np.exp(1.2 * lead))  # labels that an unsure classifier would explain as well
    logits = torch.tensor(np.eye(2)[true] * lead[:, None], dtype=torch.float32)
    given = Labelled(torch.tensor(true ^ wrong), torch.zeros(1000, dtype=torch.bool), 2)
    assert f1_score(wrong, judged(logits, given, true).is_issue) > 0.75


def test_a_habit_of_calling_one_class_another_is_found(fit):
    features, true = gaussians([150] * 4, 4)
    given = np.where((true == 0) & (np.arange(600) % 4 == 0), 1, true)
    assert f1_score(given != true, fit(features, given).issues.is_issue.sort_index()) > 0.85


@pytest.mark.parametrize(("size", "rate"), [(40, 0.2), (40, 0.35), (200, 0.35)])
def test_several_habits_are_found(fit, size, rate):
    features, true = gaussians([size] * 10, 5)
    given = true + ((true % 2 == 0) & (np.random.default_rng(0).random(len(true)) < rate))
    assert f1_score(given != true, fit(features, given).issues.is_issue.sort_index()) > 0.8


def test_small_sets_of_weak_features_raise_no_false_alarm(fit):
    flagged = [fit(*gaussians([10] * 10, 2.8, seed, width=64)).issues.is_issue.mean() for seed in range(8)]
    assert max(flagged) <= 0.02


def test_columns_of_an_embedding_that_hardly_vary_are_not_blown_up(fit):
    def embedded(size, seed):
        features, true = gaussians([size] * 4, 3, seed, width=128)
        return features * np.where(np.arange(128) < 4, 1, 0.4).astype(np.float32), true

    (features, true), test = embedded(25, 0), embedded(500, 1)
    assert (fit(features, true).model.predict_proba(test[0]).argmax(1) == test[1]).mean() > 0.9  # at best 0.956


@pytest.mark.parametrize(("sizes", "imbalance"), [([100] * 10, 0), ([70, 130] * 5, 0), ([1000, 300, 100, 30], 1)])
def test_only_clearly_unequal_sizes_are_an_imbalance(sizes, imbalance):
    labels = torch.tensor(np.repeat(np.arange(len(sizes)), sizes))
    assert Labelled(labels, labels < 0, len(sizes)).imbalance == imbalance


@pytest.mark.parametrize("seed", range(4))
def test_a_small_set_of_random_features_is_not_flagged(fit, seed):
    assert fit(*gaussians([20] * (2 + seed % 2), 0, seed, width=100)).issues.is_issue.sum() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_relabelling_makes_no_evidence_out_of_nearly_useless_features(fit, seed):
    assert fit(*gaussians([80] * 10, 0.9, seed, width=384)).issues.is_issue.mean() <= 0.02


def test_the_model_follows_curved_classes_that_overlap(fit):
    def curved(seed):
        features, true = gaussians([200] * 4, 0.6, seed, width=8)
        features[:, 4:] *= 1 + np.eye(4, dtype=np.float32)[true]
        return features, true

    (features, true), test = curved(0), curved(1)
    best = max(LogisticRegression(alpha=a).fit(features, true).score(*test) for a in (100, 10, 1))
    assert (fit(features, true).model.predict_proba(test[0]).argmax(1) == test[1]).mean() > best + 0.03


def test_a_model_of_rectified_features_is_saved_whole(fit, tmp_path):
    features, true = gaussians([40] * 3, 4, width=64)
    model, new = fit(features.clip(0), true).model, gaussians([50] * 3, 4, seed=1, width=64)[0]
    assert model.networks[0].head.points.takes_roots
    probabilities = dss.load(tmp_path / "out").predict_proba(new)  # with values below zero, too
    assert np.array_equal(probabilities, model.predict_proba(new))
    assert (probabilities.argmax(1) == np.arange(150) // 50).mean() > 0.9


def test_useless_features_flag_nothing_and_say_so(fit):
    features, true = gaussians([60] * 10, 1)
    result = fit(features, flipped(true, 0.1))
    assert not result.can_tell and not result.issues.is_issue.any() and result.issues.score.nunique() > 590
    assert result.summary.startswith("These features cannot tell") and "stronger backbone" in result.summary


@pytest.mark.parametrize(("rate", "least_lead"), [(0, -0.003), (0.4, 0.02)])
def test_the_model_against_tuned_logistic_regression(fit, rate, least_lead):
    (features, true), test = gaussians([60] * 10, 3), gaussians([2000] * 10, 3, seed=2)
    given = flipped(true, rate)
    models = [make_pipeline(StandardScaler(), LogisticRegression(alpha=a)) for a in (1000, 100, 10, 1)]
    best = max(model.fit(features, given).score(*test) for model in models)
    assert (fit(features, given).model.predict_proba(test[0]).argmax(1) == test[1]).mean() > best + least_lead


def test_rare_classes_are_left_alone_and_predicted(fit):
    features, true = gaussians([150] * 4 + [3, 5, 10], 3.5)
    result = fit(features, np.concatenate([flipped(true[:600], 0.2), true[600:]]))
    assert result.issues.is_issue.sort_index()[600:].sum() <= 1 and result.issues.is_issue.sum() > 90
    new, labels = gaussians([0] * 4 + [200] * 3, 3.5, seed=2)
    assert pd.Series(result.model.predict_proba(new).argmax(1) == labels).groupby(labels).mean().min() > 0.15


def test_units_and_a_wild_cell_do_not_matter(fit):
    features, true = load_wine(return_X_y=True)
    assert fit(features, true).issues.is_issue.mean() <= 0.02
    given, features[7, 2] = flipped(true, 0.1), -9999
    result = fit(features, given)
    assert f1_score(given != true, result.issues.is_issue.sort_index()) > 0.8
    assert (result.model.predict_proba(features).argmax(1) == true).mean() > 0.95


@pytest.mark.parametrize("jitter", [0, 0.2])
def test_copies_do_not_vouch_for_each_other(fit, jitter):
    features, true = gaussians([80] * 5, 5, width=96)
    given, copies = flipped(true, 0.2), np.tile(features, (3, 1))
    copies += jitter * np.random.default_rng(3).standard_normal(copies.shape)
    plain, tripled = (fit(*data).issues.sort_index() for data in ((features, given), (copies, np.tile(given, 3))))
    assert f1_score(np.tile(given != true, 3), tripled.is_issue) > f1_score(given != true, plain.is_issue) - 0.03
    groups = tripled.duplicate_group.to_numpy(int).reshape(3, -1)
    assert (groups == groups[0]).all() and len(set(groups[0])) == 400 and plain.duplicate_group.isna().all()


@pytest.mark.parametrize(("sizes", "distance", "width"), [([5] * 20, 30, 64), ([200] * 2, 4, 2)], ids=["tight", "flat"])
def test_near_neighbours_are_not_copies(fit, sizes, distance, width):
    assert fit(*gaussians(sizes, distance, width=width)).issues.duplicate_group.notna().mean() <= 0.01


def test_small_classes_of_lookalikes_are_judged(fit):
    rng, true = np.random.default_rng(0), np.arange(400) // 10
    sittings = rng.standard_normal((80, 96))[np.arange(400) // 5]  # five photographs of a person at each
    features = rng.standard_normal((40, 96))[true] + 0.5 * sittings + 0.45 * rng.standard_normal((400, 96))
    given = flipped(true, 0.1)
    assert f1_score(given != true, fit(features, given).issues.is_issue.sort_index()) > 0.95


def test_resized_and_mirrored_copies_and_blanks_among_pictures(fit):
    rng, true = np.random.default_rng(0), np.arange(80) % 2
    fields = gaussian_filter(rng.standard_normal((82, 32, 32)), (0, 2, 2))
    fields += fields[:, :, ::-1] * 0.6  # as with a real backbone, a mirror image gets similar features
    images = [Image.fromarray(each) for each in (128 + 110 * (fields[:80] + fields[80 + true])).astype(np.uint8)]
    images += [images[0].resize((50, 50)), images[10].transpose(Image.Transpose.FLIP_LEFT_RIGHT)]
    images += [Image.new("L", (32, 32), grey) for grey in (0, 125, 255)]
    result = fit(images, listing([*true, 0, 0, 1, 1, 1], split=["test"] * 6 + ["train"] * 79), backbone="pixels")
    assert result.held_out_copies.original.to_dict() == {80: 0} and list(result.skipped.path) == ["80"]
    assert sorted(result.issues.duplicate_group.dropna().index) == [10, 81]
    assert result.issues.is_outlier[[82, 83, 84]].all() and result.issues.is_outlier.sum() <= 6


def test_samples_of_no_class_are_outliers_even_in_company(fit):
    features, true = gaussians([100, 100, 100, 12], 12, width=64)
    issues = fit(features, np.where(true == 3, np.arange(312) % 3, true)).issues.sort_index()
    assert issues.is_outlier[300:].all() and issues.is_outlier[:300].mean() < 0.03


def test_two_names_for_one_class(fit):
    features, true = gaussians([80] * 4, 4)
    names = np.array(["car", "cat", "dog", "ship"], object)[true]
    assert fit(features, names).similar_classes.empty
    names[:80:2] = "automobile"
    result = fit(features, names)
    assert result.similar_classes.to_numpy().tolist() == [["automobile", "car"]]
    assert "'automobile' and 'car' look like one class" in result.notices[-1] and result.issues.is_issue.sum() <= 3


def test_suspect_test_labels_are_listed_apart_and_still_count(fit, tmp_path):
    features, true = gaussians([100] * 4, 6)
    given, split = true.copy(), np.where(np.arange(400) % 4, "train", "test")
    given[[0, 120, 240, 360]] = 1, 2, 3, 0
    result = fit(features, listing(given, split=split))
    written = pd.read_csv(tmp_path / "out/held_out_issues.csv").sort_values("path")
    assert written[["path", "suggested_label"]].to_numpy().tolist() == [[0, 0], [120, 1], [240, 2], [360, 3]]
    assert set(written.split) == {"test"} and len(result.issues) == 300 and result.accuracy["test"] == 96
    assert all(true[rows].tolist() == [int(name)] * 4 for name, rows in result.typical.items())


def test_the_review_loop_converges(fit):
    features, true = gaussians([80] * 8, 3)
    given, reviewed = flipped(true, 0.2), np.zeros(640, bool)
    first = fit(features, given)
    suspects = first.issues.index[first.issues.is_issue]

    reviewed[suspects[: len(suspects) // 2]] = True
    given[reviewed] = true[reviewed]
    second = fit(features, listing(given, reviewed=reviewed))
    assert second.issues.is_issue[[row for row in suspects if given[row] != true[row]]].mean() >= 0.8
    assert second.reviewed == reviewed.sum() and f"Reviewed: {reviewed.sum()}." in second.summary
    assert second.remaining[0] <= (given != true).sum() <= second.remaining[1] < first.remaining[1]

    reviewed[second.issues.index[second.issues.is_issue]] = True
    given[reviewed] = true[reviewed]
    assert fit(features, listing(given, reviewed=reviewed)).issues.is_issue.sum() <= len(suspects) / 10


def test_after_a_review_any_disputed_label_may_be_wrong():
    features, true = gaussians([300] * 10, 2.2)
    logits, reviewed = 2.2 * torch.tensor(features[:, :10]), torch.arange(3000) % 100 == 0
    disputed = ((logits.argmax(1).numpy() != true) & ~reviewed.numpy()).mean()
    before, after = (
        judged(logits, Labelled(torch.tensor(true), each, 10), true) for each in (reviewed & False, reviewed)
    )
    assert before.wrong_shares[1] < disputed / 2 and after.wrong_shares[1] >= disputed


def test_open_suspects_keep_their_flags_while_the_model_disputes_them(fit):
    rng, true = np.random.default_rng(0), np.arange(600) % 6
    features = rng.normal(size=(600, 6)) + 2.5 * np.eye(6)[true]  # right labels that overlap, so it disputes some
    first = fit(features, true).issues.sort_index()
    is_disputed, was_issue = (first.given_label != first.suggested_label).to_numpy(), np.arange(600) % 2 == 0
    second = fit(features, listing(true, reviewed=np.arange(600) == 0, is_issue=was_issue)).issues.sort_index()
    assert first.is_issue[is_disputed].mean() < 0.3 and second.is_issue[is_disputed & was_issue].mean() > 0.8
    assert second.is_issue[~is_disputed].mean() < 0.02 and not second.is_issue[0]


def test_reviewed_labels_are_never_flagged_and_are_learned(fit):
    features, true = gaussians([100, 100, 100], 5)
    features[:8], marked = gaussians([0, 8], 5, seed=2)[0], np.arange(300) < 8  # of class 0, but like class 1
    given = np.where(marked, true, flipped(true, 0.1))
    before, after = fit(features, given), fit(features, listing(given, reviewed=marked))
    assert before.issues.is_issue.sort_index()[:8].sum() >= 4 and not after.issues.is_issue.sort_index()[:8].any()
    assert set(after.issues.index[-8:]) == set(range(8))
    assert after.model.predict_proba(features[:8])[:, 0].mean() > before.model.predict_proba(features[:8])[:, 0].mean()


def test_nothing_but_copies_is_refused(fit):
    with pytest.raises(ValueError, match="12 training samples are copies of only 2"):
        fit(np.ones((12, 3)), np.arange(12) % 2)


@pytest.mark.parametrize("features", [np.eye(4), np.arange(30.0)[:, None]], ids=["four", "1-D"])
def test_degenerate_features_give_finite_results(fit, features):
    result = fit(features, np.arange(len(features)) % 2)
    assert np.isfinite(result.issues.score).all() and np.isfinite(result.model.predict_proba(features)).all()
    assert not result.issues.is_issue.any()


def test_held_out_kernel_predictions_match_refits_without_the_kin():
    features, true = gaussians([14] * 3, 2, width=5)
    points, targets = torch.tensor(features) / 3, torch.eye(3)[true]
    kin = np.random.default_rng(0).integers(20, size=42)
    ridge, similarity = kernel.Ridge(points, points, kin), rbf_kernel(points, gamma=0.65) + 1
    for group in np.unique(kin):
        out = kin == group
        refit = KernelRidge(0.4, kernel="precomputed").fit(similarity[~out][:, ~out], targets[~out])
        np.testing.assert_allclose(ridge.held_out(targets)[out], refit.predict(similarity[out][:, ~out]), atol=5e-3)
    coefficients, intercept = ridge.fit(targets)
    whole = KernelRidge(0.4, kernel="precomputed").fit(similarity, targets).predict(similarity)
    np.testing.assert_allclose(kernel.similarities(points, points) @ coefficients + intercept, whole, atol=5e-3)


def test_classes_that_no_plane_separates(fit):
    features, corner = gaussians([100] * 4, 0, width=2)
    features += 6 * np.array([[0, 0], [1, 1], [0, 1], [1, 0]], np.float32)[corner]
    true = corner // 2
    result = fit(features, given := flipped(true, 0.1))
    assert f1_score(given != true, result.issues.is_issue.sort_index()) > 0.9
    assert (result.model.predict_proba(features).argmax(1) == true).mean() > 0.98


def test_a_model_holds_no_samples_features(fit):
    features, true = gaussians([20] * 3, 4)
    head = fit(features, true).model.networks[0].head
    assert torch.cdist(head.points(torch.tensor(features)), head.landmarks).min() > 0.3  # a typical length is 1


def test_two_clusters_with_nearly_half_the_labels_flipped(fit):
    features, true = gaussians([800] * 2, 4, width=8)
    given = flipped(true, 0.4)
    assert f1_score(given != true, fit(features, given).issues.is_issue.sort_index()) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_two_overlapping_classes_with_right_labels(fit, seed):
    assert fit(*gaussians([400] * 2, 0.6 + 0.3 * seed, seed, width=8)).issues.is_issue.mean() <= 0.02


def test_neighbours_exactly_and_by_cells(monkeypatch):
    points, _ = gaussians([300] * 8, 3, width=8)
    distances, rows = NearestNeighbors(n_neighbors=5).fit(points).kneighbors()
    np.testing.assert_allclose(neighbours.among_themselves(torch.tensor(points), 5)[0], distances, atol=1e-3)
    monkeypatch.setattr(neighbours, "MOST_FOR_EXACT_SEARCH", 0)
    monkeypatch.setattr(neighbours, "_CELL_SIZE", 60)
    assert (neighbours.among_themselves(torch.tensor(points), 5)[1][:, 0].numpy() == rows[:, 0]).mean() > 0.97
