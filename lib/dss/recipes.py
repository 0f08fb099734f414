"""The paper's settings, written once, and the profiles that shrink them."""

from typing import Any, Literal

from dss.config import SYNTHETIC_NOISE, Config
from dss.parameters import refuse_unknown

Profile = Literal["demo", "short", "paper"]

BENCHMARKS: dict[str, dict[str, Any]] = {
    "C10N": {"dataset": "cifar10", "noise": "worst"},
    "C100N": {"dataset": "cifar100", "noise": "human"},
    "C10N-LT": {"dataset": "cifar10", "noise": "worst", "imbalance": 10},
    "C100N-LT": {"dataset": "cifar100", "noise": "human", "imbalance": 10},
    **{
        f"C{classes} {name}": {"dataset": f"cifar{classes}", "noise": noise, "noise_rate": rate}
        for classes in (10, 100)
        for name, noise, rate in [
            ("Sym50", "symmetric", 0.5),
            ("Asym40", "asymmetric", 0.4),
            ("IDN50", "instance", 0.5),
        ]
    },
    # Table 4 compares with UNICON, so its flips may land on the true class.
    **{
        f"C100 Sym{rate}": {"dataset": "cifar100", "noise": "uniform", "noise_rate": rate / 100}
        for rate in (90, 92, 95)
    },
}

_SELECTORS: dict[str, dict[str, Any]] = {
    "CE": {"selector": "none"},
    "BASE": {"selector": "base"},
    "GMM": {"selector": "gmm"},
    "DIST": {"selector": "dist"},
    "CT": {"selector": "ct"},
    "DIST+CT": {"selector": "dist+ct", "dist_momentum": 0.9},
}
METHODS: dict[str, dict[str, Any]] = {
    name + suffix: selector | {"mda": "MDA" in suffix, "ccs": "CCS" in suffix}
    for name, selector in _SELECTORS.items()
    for suffix in ("", "+MDA", "+CCS", "+MDA+CCS")
}
METHODS["DSS"] = METHODS["BASE+MDA+CCS"]

ABLATIONS: dict[str, dict[str, Any]] = {"DSS+": {}, "DSS+ w/o MDA": {"mda": False}, "DSS+ w/o CCS": {"ccs": False}}


def single_network(benchmark: str, method: str = "DSS", **changes: Any) -> Config:
    """The 150-epoch CIFAR protocol. `method` is "DSS", or a selector with "+MDA" and "+CCS" as wanted."""
    refuse_unknown("benchmark", [benchmark], BENCHMARKS)
    refuse_unknown("method", [method], METHODS)
    return Config(**BENCHMARKS[benchmark], **METHODS[method]).but(**changes)


def dss_plus(benchmark: str, **changes: Any) -> Config:
    """DSS+ as in Table 1."""
    config = single_network(benchmark).but(
        networks=2,
        epochs=300,
        warmup=30,
        weight_decay=5e-4,
        schedule="cosine",
        lr_final=4e-4,
        consistency_weight=1,
        val_fraction=0,
        reported="last10",
    )
    if config.dataset == "cifar10":
        config = config.but(warmup=20, consistency_weight=2, tracked_samples=200)  # Figure 4 draws from these
    if config.noise == "uniform":
        config = config.but(contrastive_weight=0.025)  # Table 4 adds UNICON's term
    return config.but(**changes)


def at_profile(config: Config, profile: Profile) -> Config:
    """A paper config as the profile runs it."""
    if profile == "paper":
        return config
    if profile == "short":
        # On short schedules flat pseudo-labels train much better than sharp ones.
        return config.but(epochs=max(2, config.epochs // 5), sharpen=0.5)
    hundred = config.dataset == "cifar100"
    noise, rate = (config.noise, config.noise_rate) if config.noise in ("none", *SYNTHETIC_NOISE) else ("instance", 0.4)
    return config.but(
        dataset="digits100" if hundred else "digits10",
        noise=noise,
        noise_rate=round(rate - 0.2, 4) if rate > 0.8 else rate,  # 90% would leave five right labels per class
        backbone="mlp",
        width=128,
        epochs=30,
        warmup=5,
        lr=0.06 if hundred else 0.02,
        batch_size=128 if hundred else 64,
        sharpen=0.5,
    )


CPU_FIELDS = ("train_size", "test_size", "epochs", "width")


def for_cpu(config: Config) -> Config:
    """The `cpu` overrides: real images and real noise, cut down until a run takes a few minutes on two cores."""
    size, epochs = (2_500, 10) if config.networks == 2 else (10_000, 30)
    return config.but(width=8, train_size=size, test_size=2_000, epochs=epochs)
