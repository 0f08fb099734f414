"""The recipes against the supplement's section 2 and Table 1, typed here as they are printed."""

import pytest

from dss import recipes
from dss.train.learner import learning_rate

FIELDS = "backbone epochs warmup mda_momentum alpha sharpen mixup_beta consistency_weight lr batch_size weight_decay"
TABLE_1 = {
    "C10N": ("preact_resnet18", 300, 20, 0.99, 0.10, 2, 4.0, 2, 0.02, 128, 5e-4),
    "C100N": ("preact_resnet18", 300, 30, 0.99, 0.10, 2, 4.0, 1, 0.02, 128, 5e-4),
    "Clothing1M": ("timm:resnet50.tv_in1k", 50, 1, 0.99, 0.50, 2, 0.5, 1, 2e-3, 64, 5e-4),
    "WebVision": ("timm:inception_resnet_v2", 130, 30, 0.99, 0.10, 2, 0.5, 1, 0.02, 32, 1e-4),
}


def values(config, names):
    return tuple(getattr(config, name) for name in names.split())


@pytest.mark.parametrize("name", TABLE_1)
def test_dss_plus_is_table_1(name):
    config = recipes.at_profile(recipes.dss_plus(name), "paper")
    assert values(config, FIELDS) == TABLE_1[name]
    assert values(config, "networks cross_selection selector mda ccs momentum") == (2, True, "base", True, True, 0.9)
    assert config.consistency_selected_only == (name == "Clothing1M")
    assert config.contrastive_weight == 0


@pytest.mark.parametrize("name", ["C10N", "C100N"])
def test_dss_on_cifar(name):
    config = recipes.single_network(name)
    assert values(config, "backbone width epochs warmup batch_size") == ("preact_resnet18", 64, 150, 30, 128)
    assert values(config, "momentum weight_decay mda_momentum alpha") == (0.9, 0.001, 0.99, 0.10)
    assert values(config, "networks selector mda ccs consistency_weight") == (1, "base", True, True, 0)


def test_clip():
    config = recipes.clip()
    assert values(config, "backbone pretrained") == ("open_clip:ViT-B-16-quickgelu/openai", True)
    assert values(config, "epochs warmup momentum weight_decay batch_size") == (10, 1, 0.9, 5e-4, 64)


@pytest.mark.parametrize(
    ("config", "rate_after_epochs"),
    [
        (recipes.single_network("C10N"), {0: 0.02, 79: 0.02, 80: 0.002, 149: 0.002}),
        (recipes.dss_plus("C10N"), {0: 0.02, 150: 0.0102, 300: 4e-4}),
        (recipes.dss_plus("C100N"), {0: 0.02, 150: 0.0102, 300: 4e-4}),
        (recipes.dss_plus("Clothing1M"), {14: 2e-3, 15: 2e-4, 49: 2e-4}),
        (recipes.dss_plus("WebVision"), {49: 0.02, 50: 0.002, 99: 0.002, 100: 0.0002, 129: 0.0002}),
        (recipes.clip(), {0: 5e-4, 5: 3.5e-4, 10: 2e-4}),
    ],
)
def test_learning_rate_schedules(config, rate_after_epochs):
    assert {epoch: learning_rate(config, epoch) for epoch in rate_after_epochs} == pytest.approx(rate_after_epochs)


def test_table_4_is_the_cifar100_row_with_a_contrastive_term():
    config = recipes.dss_plus("C100 Sym92")
    assert values(config, FIELDS) == TABLE_1["C100N"]
    assert values(config, "noise_rate contrastive_weight contrastive_temperature") == (0.92, 0.025, 0.05)


@pytest.mark.parametrize(
    ("recipe", "warmup", "decay"), [(recipes.single_network, 6, 1e-3), (recipes.dss_plus, 3, 5e-4)]
)
def test_the_laptop_profile_changes_the_network_and_the_schedule_but_not_the_data(recipe, warmup, decay):
    paper = recipe("C100 IDN50")
    config = recipes.at_profile(paper, "laptop")
    assert values(config, "image_size depth width weak_noise strong_noise batch_size") == (84, 1, 256, 0.5, 1, 256)
    assert values(config, "epochs warmup weight_decay reported") == (30, warmup, decay, "last10")
    rates = [0.04, 0.04, 0.004, 0.004] if config.networks == 1 else [0.04, 0.0204, 0.018351, 0.0008]
    assert [learning_rate(config, epoch) for epoch in (0, 15, 16, 30)] == pytest.approx(rates, rel=1e-4)
    kept = "dataset noise noise_rate val_fraction train_size test_size sharpen alpha mda_momentum consistency_weight"
    assert values(config, kept) == values(paper, kept)


def test_clip_on_a_laptop_cuts_only_the_data_and_the_epochs():
    config = recipes.at_profile(recipes.clip("C10N"), "laptop")
    assert config.epochs >= 5
    assert (
        config.but(train_size=None, test_size=None, epochs=10, warmup=1, precision="auto").essence()
        == recipes.clip("C10N").essence()
    )
